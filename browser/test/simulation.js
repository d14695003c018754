// A page, a network and a model of the gateway on a simulated clock, so that the client can sit
// through hours of outages, on its default timings, in a few milliseconds.

import { fileURLToPath } from "node:url";
import { createContext, Script } from "node:vm";
import { buildSync } from "esbuild";

// These are the gateway's defaults. A test in tests/browser holds the client's to them.
const HEARTBEAT_SECONDS = 15;
const GRACE_SECONDS = 330;
const RETENTION_SECONDS = 330;
const TOKEN_SECONDS = 120;

const CLIENT = new Script(
  buildSync({
    entryPoints: [fileURLToPath(new URL("../src/client/index.js", import.meta.url))],
    bundle: true,
    globalName: "client",
    define: { "import.meta.url": '"https://gateway.test/client.js"' },
    write: false,
  }).outputFiles[0].text,
);

/** Gives a function like `Math.random` whose numbers follow from the seed. */
export function seededRandom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/** Time in seconds, which jumps to the next timer whenever nothing else can run. */
export class Clock {
  now = 0;
  #timers = new Set();

  after(seconds, callback) {
    const timer = { at: this.now + seconds, callback };
    this.#timers.add(timer);
    return timer;
  }

  cancel(timer) {
    this.#timers.delete(timer);
  }

  /** Runs timers until `isDone()`, and throws if that has not come by `deadline`. */
  async runUntil(isDone, deadline) {
    for (;;) {
      await new Promise(setImmediate);
      if (isDone()) return;
      const next = [...this.#timers].reduce((a, b) => (b.at < a.at ? b : a), { at: Infinity });
      if (next.at > deadline) throw new Error(`it hangs at ${this.now} s`);
      this.#timers.delete(next);
      this.now = next.at;
      next.callback();
    }
  }
}

/** The gateway's rules for starting, keeping and abandoning streams. Each round calls one tool. */
export class FakeGateway {
  streams = [];
  #clock;
  #script;

  /** `script` has the number of `rounds`, and the `words` of each, which take `wordSeconds`. */
  constructor(clock, script) {
    this.#clock = clock;
    this.#script = script;
  }

  mintToken() {
    const claims = { sub: "ada", exp: this.#clock.now + TOKEN_SECONDS };
    return `header.${btoa(JSON.stringify(claims))}.signature`;
  }

  /** Answers with `{status, json}`, or with a `stream` and the number of its first event to send. */
  handle(url, text) {
    if (url.pathname === "/api/token") return { status: 200, json: this.mintToken() };
    const [token, body] = text.split("\n");
    const query = Object.fromEntries(url.searchParams);
    if (JSON.parse(atob(token.split(".")[1])).exp < this.#clock.now) {
      return refusal(401, "unauthorized");
    }
    const kept = this.streams.filter(({ isForgotten }) => !isForgotten);
    if (url.pathname === "/v1/stream") {
      const earlier = kept.find(({ key }) => key === query.idempotencyKey);
      if (!earlier && query.repeatAfter > RETENTION_SECONDS) return refusal(404, "not_found");
      return { stream: earlier ?? this.#start(query.idempotencyKey, JSON.parse(body)), from: 0 };
    }
    const stream = kept.find(({ id }) => url.pathname === `/v1/streams/${id}`);
    if (!stream) return refusal(404, "not_found");
    if (query._method !== "DELETE") return { stream, from: Number(query.lastEventId ?? -1) + 1 };
    this.#finish(stream, "cancelled");
    return { status: 204 };
  }

  /** Sends a stream's events to `write`, which gets null last. Returns a function that leaves. */
  read(stream, from, write) {
    let next = from;
    let heartbeat;
    const flush = () => {
      const records = stream.events.slice(next).map((event) => {
        return `id: ${next++}\ndata: ${JSON.stringify(event)}\n\n`;
      });
      write(records.join("") || ":\n\n");
      this.#clock.cancel(heartbeat);
      if (stream.ending) write(null);
      else heartbeat = this.#clock.after(HEARTBEAT_SECONDS, flush);
    };
    stream.readers.add(flush);
    this.#clock.cancel(stream.grace);
    flush();
    return () => {
      this.#clock.cancel(heartbeat);
      if (stream.readers.delete(flush) && stream.readers.size === 0) this.#startGrace(stream);
    };
  }

  #start(key, { messages = [] }) {
    const { rounds, words, wordSeconds } = this.#script;
    const round = messages.filter(({ role }) => role === "tool").length + 1;
    const id = `s${this.streams.length}`;
    const stream = { id, key, round, text: "", events: [], readers: new Set() };
    this.streams.push(stream);
    this.#append(stream, { type: "start", id });
    this.#startGrace(stream);
    const write = (count) => {
      if (count === words) return this.#finish(stream, round < rounds ? "tool_calls" : "stop");
      if (stream.ending) return;
      stream.text += `${round}.${count} `;
      this.#append(stream, { type: "delta", content: `${round}.${count} ` });
      this.#clock.after(wordSeconds, () => write(count + 1));
    };
    write(0);
    return stream;
  }

  #startGrace(stream) {
    const abandoned = { type: "error", code: "abandoned", message: "abandoned", retryable: true };
    stream.grace = this.#clock.after(GRACE_SECONDS, () => this.#end(stream, abandoned));
  }

  #finish(stream, finishReason) {
    const message = { role: "assistant", content: stream.text };
    if (finishReason === "tool_calls") {
      message.toolCalls = [{ id: `c${stream.round}`, name: "pay", input: {} }];
    }
    this.#end(stream, { type: "done", finishReason, message, usage: null });
  }

  #end(stream, ending) {
    if (stream.ending) return;
    stream.ending = ending;
    this.#append(stream, ending);
    this.#clock.after(RETENTION_SECONDS, () => (stream.isForgotten = true));
  }

  #append(stream, event) {
    stream.events.push(event);
    for (const flush of stream.readers) flush();
  }
}

function refusal(status, code) {
  return { status, json: { error: { code, message: code, retryable: false } } };
}

/**
 * Carries requests to the gateway and the page's back end, with `latency` each way.
 *
 * In a `drop` both sides notice at once, in a `stall` neither does, and in a `half-open` outage only
 * the gateway does. A connection that an outage has touched never works again.
 */
export class Network {
  mostConnections = 0;
  #clock;
  #gateway;
  #latency;
  #outages = new Set();
  #connections = new Set();

  constructor(clock, gateway, latency) {
    this.#clock = clock;
    this.#gateway = gateway;
    this.#latency = latency;
  }

  fail(kind, seconds) {
    const outage = { kind };
    this.#outages.add(outage);
    for (const connection of this.#connections) connection.sever(kind);
    this.#clock.after(seconds, () => this.#outages.delete(outage));
  }

  closeAll() {
    for (const connection of this.#connections) connection.close();
  }

  async fetch(request) {
    const text = await request.text();
    request.signal.throwIfAborted();
    const { promise, resolve, reject } = deferred();
    let body, leave;
    let isSevered = false;
    const travel = (action) => this.#clock.after(this.#latency, () => isSevered || action());
    const fail = (error) => {
      this.#connections.delete(connection);
      isSevered = true;
      reject(error);
      body?.error(error);
    };
    const connection = {
      request, // Node's Request stops following its signal once it has been collected.
      close: () => {
        if (!isSevered) leave?.();
        isSevered = true;
        this.#connections.delete(connection);
      },
      sever: (kind) => {
        isSevered = true;
        this.#clock.after(kind === "stall" ? 600 : 0, () => leave?.());
        if (kind === "drop") fail(new TypeError("Failed to fetch"));
      },
    };
    request.signal.addEventListener("abort", () => {
      connection.close();
      fail(request.signal.reason);
    });
    this.#connections.add(connection);
    const { host } = new URL(request.url);
    const toHost = [...this.#connections].filter((other) => other.request.url.includes(host));
    this.mostConnections = Math.max(this.mostConnections, toHost.length);
    for (const { kind } of this.#outages) connection.sever(kind);

    const answer = () => {
      const { status, json, stream, from } = this.#gateway.handle(new URL(request.url), text);
      if (!stream) {
        return travel(() => {
          connection.close();
          resolve(new Response(json && JSON.stringify(json), { status }));
        });
      }
      const events = new ReadableStream({ start: (controller) => void (body = controller) });
      const headers = { "content-type": "text/event-stream" };
      travel(() => resolve(new Response(events, { headers })));
      leave = this.#gateway.read(stream, from, (chunk) =>
        travel(() => (chunk ? body.enqueue(new TextEncoder().encode(chunk)) : body.close())),
      );
    };
    // TCP and TLS take two round trips before the request leaves.
    this.#clock.after(4 * this.#latency, () => travel(answer));
    return promise;
  }
}

function deferred() {
  const result = {};
  result.promise = new Promise((resolve, reject) => Object.assign(result, { resolve, reject }));
  return result;
}

/** One load of a page on another origin. After `close` none of its timers or requests go on. */
export class Page {
  isOpen = true;
  #events = new EventTarget();
  #network;

  /** `stored` is a Map that stands for `localStorage`. */
  constructor(clock, network, random, stored) {
    this.#network = network;
    const context = createContext({
      ...{ AbortController, Request, TextDecoder, URL, URLSearchParams },
      ...{ atob, queueMicrotask, structuredClone },
      origin: "https://site.test",
      location: new URL("https://site.test/"),
      Date: { now: () => clock.now * 1000 },
      Math: Object.create(Math, { random: { value: random } }),
      crypto: { getRandomValues: (array) => array.map(() => random() * 2 ** 32) },
      setTimeout: (callback, ms) => clock.after(ms / 1000, () => this.isOpen && callback()),
      clearTimeout: (timer) => clock.cancel(timer),
      fetch: (request) => this.fetch(request),
      localStorage: { getItem: (k) => stored.get(k) ?? null, setItem: (k, v) => stored.set(k, v) },
      addEventListener: (...args) => this.#events.addEventListener(...args),
      removeEventListener: (...args) => this.#events.removeEventListener(...args),
    });
    CLIENT.runInContext(context);
    this.Gateway = context.client.Gateway;
  }

  fetch(request) {
    return this.isOpen ? this.#network.fetch(request) : new Promise(() => {});
  }

  async close() {
    this.#events.dispatchEvent(new Event("pagehide"));
    await Promise.resolve();
    this.isOpen = false;
    this.#network.closeAll();
  }
}
