// What a page has been shown of a generation. The gateway's ending normally says that, but after
// Stop or a lost connection there may be none.

import { shifted, textLength } from "./artifacts.js";

/** Follows a generation's events, and can make an ending from them. */
export class Transcript {
  text = ""; // of the latest turn
  #isWriting = false;
  #finished = []; // an agent's earlier turns, and its tools' results
  #turn = null; // the last assistant turn among them
  #results = new Map();
  #usages = new Map(); // the latest count of each model call
  #artifacts = []; // pairs of an ending's field, such as "sources", and an entry of it
  #artifactsBeforeTurn = 0;
  #run = null;

  /** The finished turns that no ending has reported. */
  get turns() {
    return this.#finished.filter((turn) => turn.role === "tool" || turn.content || turn.toolCalls);
  }

  /** The text of the turn that is being written, if one is. */
  get unfinishedText() {
    return this.#isWriting ? this.text : "";
  }

  add(event) {
    const { type, runId, rootRunId, tripIndex, usage } = event;
    if (usage) this.#usages.set(`${runId} ${tripIndex}`, usage);
    if (runId !== rootRunId) return; // a nested run is only a tool's result here
    switch (type) {
      case "start":
        this.#usages.clear();
        this.#artifacts = [];
        this.#forgetTurns();
        return this.#startTurn();
      case "agent.starting":
        this.#run = { runId, rootRunId };
        return;
      case "reset":
      case "agent.trip.reset":
        this.#artifacts.length = this.#artifactsBeforeTurn;
        return this.#startTurn();
      case "agent.trip.started":
        return this.#startTurn();
      case "delta":
      case "agent.trip.streaming":
        this.text += event.content ?? event.delta;
        return;
      case "source":
      case "agent.trip.source":
        return this.#addArtifact("sources", event);
      case "citation":
      case "agent.trip.citation":
        return this.#addArtifact("citations", shifted(event, textLength(this.#finished)));
      case "file":
      case "agent.trip.file":
        return this.#addArtifact("files", event);
      case "agent.trip.completed":
        return this.#finishTurn();
      case "agent.tool.calling":
        return this.#addCall(event);
      case "agent.tool.called":
        return this.#addResult(event.callId, { content: event.output, isError: false });
      case "agent.tool.failed":
        return this.#addResult(event.callId, { content: event.error, isError: true });
      case "done":
      case "agent.completed":
        if (turnsOf(event).length === 0) return;
        this.#isWriting = false;
        return this.#forgetTurns();
      case "agent.error":
        if (event.messages?.length) this.#forgetTurns();
    }
  }

  /** The ending of a generation that was stopped here. */
  stopped() {
    const usage = [...this.#usages.values()].reduce(addUsage, null);
    const fields = { finishReason: "cancelled", usage, ...this.#artifactLists() };
    if (!this.#run) return { type: "done", ...fields, message: this.#partialMessage() };
    const messages = [...this.turns, ...(this.unfinishedText ? [this.#partialMessage()] : [])];
    return { type: "agent.completed", ...this.#run, ...fields, messages };
  }

  /** The gateway's ending of a stopped generation, without what the page was not shown. */
  trim({ sources, citations, files, ...rest }) {
    const ending = { ...rest, ...this.#artifactLists() };
    const finishReason = "cancelled";
    if (ending.type === "done") return { ...ending, finishReason, message: this.#partialMessage() };
    if (ending.type !== "agent.completed" || ending.messages.at(-1)?.role !== "assistant") {
      return ending;
    }
    const shown = this.text ? [this.#partialMessage()] : [];
    return { ...ending, finishReason, messages: [...ending.messages.slice(0, -1), ...shown] };
  }

  #partialMessage() {
    return { role: "assistant", content: this.text };
  }

  #startTurn() {
    this.text = "";
    this.#isWriting = true;
    this.#artifactsBeforeTurn = this.#artifacts.length;
  }

  #addArtifact(field, { type, runId, rootRunId, tripIndex, ...entry }) {
    this.#artifacts.push([field, entry]);
  }

  /** The artifacts as an ending lists them, which leaves out an empty list. */
  #artifactLists() {
    const lists = {};
    for (const [field, entry] of this.#artifacts) (lists[field] ??= []).push(entry);
    return lists;
  }

  #finishTurn() {
    this.#turn = this.#partialMessage();
    this.#finished.push(this.#turn);
    this.#results.clear();
    this.#isWriting = false;
  }

  #forgetTurns() {
    this.#finished = [];
    this.#turn = null;
    this.#results.clear();
  }

  #addCall({ callId, name, input }) {
    if (this.#turn) (this.#turn.toolCalls ??= []).push({ id: callId, name, input });
    this.#expectResult(callId);
  }

  #addResult(callId, outcome) {
    // Before the first turn come the results of the calls that the request approved or denied.
    if (!this.#turn && !this.#results.has(callId)) this.#expectResult(callId);
    Object.assign(this.#results.get(callId) ?? {}, outcome);
  }

  #expectResult(callId) {
    const result = { role: "tool", callId, content: "stopped before it finished", isError: true };
    this.#results.set(callId, result);
    this.#finished.push(result);
  }
}

/** What an ending adds to the history. */
export function turnsOf({ type, message, messages = [] }) {
  if (type !== "done") return messages;
  return message.content || message.toolCalls || message.blocks ? [message] : [];
}

/** Adds two counts of usage, either of which may be null. */
export function addUsage(sum, usage) {
  if (!usage) return sum;
  const added = Object.entries(usage).map(([kind, count]) => [kind, addCount(sum?.[kind], count)]);
  return { ...sum, ...Object.fromEntries(added) };
}

function addCount(sum, count) {
  if (typeof count === "number") return count + (sum ?? 0);
  return typeof count === "object" ? addUsage(sum, count) : count; // such as `providerToolUses`
}
