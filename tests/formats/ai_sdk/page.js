// Pages that use the AI SDK's own `Chat`, the class inside `useChat`. A test drives them by
// writing one JSON command a line, and reads one JSON answer a line.
import { createInterface } from "node:readline";
import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithToolCalls,
  validateUIMessages,
} from "ai";

class Page {
  toolCalls = [];
  #work = Promise.resolve();

  /** With `outputs`, by tool name, it answers calls and carries on by itself. */
  constructor({ id, messages, outputs, ...transport }) {
    this.chat = new Chat({
      id,
      messages,
      transport: new DefaultChatTransport({ ...transport, fetch: this.#fetch }),
      sendAutomaticallyWhen: outputs && lastAssistantMessageIsCompleteWithToolCalls,
      onToolCall: ({ toolCall: { toolCallId, toolName } }) => {
        this.toolCalls.push(toolCallId);
        if (outputs) this.chat.addToolOutput({ toolCallId, output: outputs[toolName] });
      },
    });
  }

  begin(method, ...args) {
    this.#work = this.chat[method](...args);
  }

  async finish() {
    await this.#work;
    const { messages, status, error } = this.chat;
    await validateUIMessages({ messages });
    return { messages, status, error: error?.message ?? null, toolCalls: this.toolCalls };
  }

  until(text) {
    return new Promise((resolve) => {
      const check = () => JSON.stringify(this.chat.lastMessage?.parts)?.includes(text) && resolve();
      this.chat["~registerMessagesCallback"](check);
      check();
    });
  }

  /** Closes the connection, and fails its body with the error that Chromium gives. */
  drop() {
    this.connection.abort(new TypeError("network error"));
  }

  #fetch = (url, options) => {
    this.connection = new AbortController();
    const signal = AbortSignal.any([options.signal, this.connection.signal]);
    return fetch(url, { ...options, signal });
  };
}

const pages = [];
for await (const line of createInterface({ input: process.stdin })) {
  const [page, command, ...args] = JSON.parse(line);
  const answer =
    command === "open" ? pages.push(new Page(...args)) - 1 : await pages[page][command](...args);
  console.log(JSON.stringify(answer ?? null));
}
process.exit();
