// What a page holds: it records the events of a loop's generations, and hands them out.

import { GatewayError, messageOf } from "./errors.js";
import { Generation } from "./generation.js";
import { Http } from "./http.js";
import { Loop } from "./loop.js";
import { PartialInputs } from "./partial-input.js";
import { Transcript } from "./transcript.js";

const FAILURES = new Set(["error", "agent.error"]);

export class Stream {
  #events = [];
  #listeners = new Set();
  #stopping = new AbortController();
  #inputs = new PartialInputs();
  #transcript = new Transcript();
  #progress = { messages: [], usage: null };
  #settings;
  #http;
  #saveCheckpoint;
  id;

  /** `begin` gives the loop's progress. If it throws, the stream fails. */
  constructor(settings, begin, { signal, save, ...page }) {
    const stop = () => this.stop();
    const forget = () => signal?.removeEventListener("abort", stop);
    if (signal?.aborted) stop();
    signal?.addEventListener("abort", stop);
    this.#settings = settings;
    this.#http = new Http(settings.base, settings.token);
    this.#saveCheckpoint = save;
    this.result = this.#settle(begin, page);
    this.result.then(forget, forget); // also marks it handled, for pages that only use `on`
  }

  get messages() {
    return this.#progress.messages;
  }

  get text() {
    return this.#transcript.text;
  }

  on(handlers) {
    const listener = (event) => {
      const handler = handlers[event.type] ?? (FAILURES.has(event.type) && handlers.error);
      // In a microtask of its own, a handler that throws is reported and disturbs nothing else.
      for (const call of [handler, handlers["*"]]) if (call) queueMicrotask(() => call(event));
    };
    this.#events.forEach(listener);
    this.#listeners.add(listener);
    return this;
  }

  async *[Symbol.asyncIterator]() {
    let next = 0;
    let wake = () => {};
    let settled = false;
    const listener = () => wake();
    const finish = () => {
      settled = true;
      wake();
    };
    this.#listeners.add(listener);
    this.result.then(finish, finish);
    try {
      while (next < this.#events.length || !settled) {
        if (next < this.#events.length) yield this.#events[next++];
        else await new Promise((resolve) => (wake = () => resolve(null)));
      }
      await this.result;
    } finally {
      this.#listeners.delete(listener);
      if (!settled) this.stop(); // the page left its loop early
    }
  }

  stop() {
    this.#stopping.abort();
  }

  async #settle(begin, page) {
    let ending, cause;
    try {
      this.#progress = begin();
      await null; // so that the page has this stream before any of its callbacks runs
      ending = await new Loop(this.#progress, page, {
        signal: this.#stopping.signal,
        emit: (event) => this.#emit(event),
        save: () => this.#save(),
        generate: (ticket, request, onEvent) => this.#generate(ticket, request, onEvent),
      }).run();
    } catch (error) {
      // The page's own errors, such as a token function that throws, must reach `on` too.
      const fields = error instanceof GatewayError ? error : { code: "client", retryable: false };
      ending = { type: "error", ...fields, message: messageOf(error) };
      cause = error;
      this.#emit(ending);
    }
    const { usage, messages, produce } = this.#progress;
    const outcome = { ...ending, ...produce, usage, messages };
    if (FAILURES.has(ending.type)) throw new GatewayError(outcome, { cause });
    const text = messages.filter((turn) => turn.role === "assistant").at(-1)?.content ?? "";
    return { ...outcome, text };
  }

  #generate(ticket, request, onEvent) {
    const { base, timings, maxReconnects } = this.#settings;
    return new Generation(ticket, request, {
      http: ticket.capability ? new Http(base, ticket.capability) : this.#http,
      timings,
      maxReconnects,
      signal: this.#stopping.signal,
      save: () => this.#save(),
      emit: (event) => {
        onEvent(event);
        this.#emit(event);
      },
    }).read();
  }

  #emit(event) {
    if (event.type === "start") this.id = event.id;
    this.#inputs.add(event);
    this.#transcript.add(event);
    this.#events.push(event);
    for (const listener of this.#listeners) listener(event);
  }

  /** Like a handler, `save` runs in a microtask: after those of earlier events, and on its own. */
  #save() {
    const save = this.#saveCheckpoint;
    if (!save || this.#stopping.signal.aborted) return;
    const checkpoint = JSON.stringify(this.#progress);
    queueMicrotask(() => save(checkpoint));
  }
}
