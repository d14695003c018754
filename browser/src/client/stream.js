// What a page holds: it records the events of a loop's generations, and hands them out.

import { Api } from "./api.js";
import { Checkpoints, newProgress } from "./checkpoint.js";
import { errorEvent, finalError, GatewayError } from "./errors.js";
import { FetchTransport } from "./fetch-transport.js";
import { Generation } from "./generation.js";
import { Loop } from "./loop.js";
import { PartialValues } from "./partial-json.js";
import { Retrier } from "./retrier.js";
import { Transcript } from "./transcript.js";

const FAILURES = new Set(["error", "agent.error"]);

// These say nothing about the run itself, so its checkpoint may work later.
const RESUMABLE_CODES = new Set(["connection", "client", "unauthorized"]);

/** A run as the page sees it. Its members are documented in client.d.ts. */
export class Stream {
  #events = [];
  #listeners = new Set();
  #stopping = new AbortController();
  #partialValues = new PartialValues();
  #transcript = new Transcript();
  #progress = newProgress({});
  #settings;
  #api;
  id;

  /** `begin` gives the loop's progress. If it throws, the stream fails. */
  constructor(settings, begin, { signal, ...options }) {
    const stop = () => this.stop();
    const forget = () => signal?.removeEventListener("abort", stop);
    if (signal?.aborted) stop();
    signal?.addEventListener("abort", stop);
    this.#settings = settings;
    this.#api = new Api(settings.base, settings.token);
    this.result = this.#settle(begin, options);
    this.result.then(forget, forget); // This also marks it handled, for pages that only use `on`.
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

  async #settle(begin, options) {
    let progress, ending, cause;
    try {
      progress = begin();
      ending = await this.#run(progress, options);
    } catch (error) {
      cause = error;
      ending = errorEvent(error);
      this.#emit(ending);
    }
    const { usage, totalUsage, messages, artifacts, shown } = this.#progress;
    const outcome = { ...ending, ...artifacts, usage, ...(totalUsage && { totalUsage }), messages };
    if (FAILURES.has(ending.type)) {
      const resumable = Boolean(progress && cause && RESUMABLE_CODES.has(ending.code));
      throw new GatewayError({ ...outcome, text: shown.text, resumable }, { cause });
    }
    const text = messages.filter((turn) => turn.role === "assistant").at(-1)?.content ?? "";
    return { ...outcome, text };
  }

  async #run(progress, { save, isResumed, ...page }) {
    if (!progress.owner) this.#progress = progress;
    await null; // The page has this stream before any of its callbacks runs.
    // Without a request, a checkpoint has only an id, and the gateway decides who may read that.
    if (progress.owner || (save && progress.request)) await this.#checkOwner(progress);
    if (isResumed) this.#emit({ type: "resumed", messages: [...this.messages] });
    this.#partialValues = new PartialValues(progress.request?.responseSchema);
    const checkpoints = (save || isResumed) && new Checkpoints(this.#progress, save);
    try {
      return await new Loop(this.#progress, page, {
        signal: this.#stopping.signal,
        checkpoints,
        emit: (event) => this.#emit(event),
        generate: (...args) => this.#generate(...args),
      }).run();
    } finally {
      if (checkpoints) checkpoints.release();
    }
  }

  /** Binds a run to the page's user. Nothing of a run that is bound is shown to anyone else. */
  async #checkOwner(progress) {
    const { signal } = this.#stopping;
    const retrier = new Retrier(this.#settings, signal, (event) => this.#emit(event));
    let user;
    try {
      user = await retrier.request((signal) => this.#api.identify(signal));
    } catch (error) {
      if (!signal.aborted) throw error;
      this.#progress.ticket.id = progress.ticket.id; // The gateway knows who may stop it.
      return;
    }
    retrier.connected();
    if (progress.owner && !user) throw finalError("unauthorized", "sign in to resume this run");
    if (progress.owner && progress.owner !== user) {
      throw finalError("forbidden", "this checkpoint belongs to another user");
    }
    this.#progress = Object.assign(progress, { owner: user });
  }

  #generate(request, ticket, { onEvent, ...host }) {
    const settings = this.#settings;
    const api = ticket.capability ? new Api(settings.base, ticket.capability) : this.#api;
    return new Generation(new FetchTransport(api, request, settings.timings), settings, ticket, {
      ...host,
      signal: this.#stopping.signal,
      emit: (event) => {
        onEvent(event);
        this.#emit(event);
      },
    }).read();
  }

  #emit(event) {
    if (event.type === "start") this.id = event.id;
    this.#partialValues.add(event);
    this.#transcript.add(event);
    this.#events.push(event);
    for (const listener of this.#listeners) listener(event);
  }
}
