// A helper for pages that read a stream with EventSource. Its types are in follow.d.ts.
//
// By itself an EventSource resumes after a drop, but it gives up at a proxy's 502, waits for ever on
// a silent connection, and cannot say why it failed. Here it is the transport of a Generation, so
// it reconnects and stops as the client does.

import { connectionError, errorEvent } from "./errors.js";
import { Generation, randomId } from "./generation.js";
import { fetchOk, sendStop, withQuery } from "./http.js";
import { Timings } from "./timings.js";
import { Transcript } from "./transcript.js";

// An EventSource delivers only the types of event that it is asked for by name.
const ANSWER_TYPES = ["reasoning", "usage", "source", "citation", "provider-tool", "file"];
const EVENT_TYPES = [
  ...["start", "delta", "tool-args", "tool-call", "reset", "recovered", "done", "error"],
  ...ANSWER_TYPES,
  ...["starting", "completed", "error"].map((name) => `agent.${name}`),
  ...["started", "streaming", "reset", "recovered", "completed", ...ANSWER_TYPES].map(
    (name) => `agent.trip.${name}`,
  ),
  ...["streaming", "calling", "approval", "called", "failed"].map((name) => `agent.tool.${name}`),
];

const STREAM_ROUTE = /\/v1\/stream(?:s\/([^/]+))?$/;

export function follow(address, onEvent) {
  const url = withQuery(address, { ping: true });
  const timings = new Timings();
  const stopping = new AbortController();
  const transcript = new Transcript();
  const ticket = { id: url.pathname.match(STREAM_ROUTE)?.[1] };
  const key = url.searchParams.get("idempotencyKey") ?? randomId();
  // In a microtask of its own, a handler that throws is reported and disturbs nothing else.
  const emit = (event) =>
    queueMicrotask(() => {
      transcript.add(event);
      onEvent(event);
    });
  const transport = new EventSourceTransport(url, timings);
  new Generation(transport, { timings, maxReconnects: Infinity }, ticket, {
    signal: stopping.signal,
    emit,
    issueTicket: () => Object.assign(ticket, { key, sentAt: Date.now() }),
  })
    .read()
    .catch((error) => emit(errorEvent(error)));
  return {
    get text() {
      return transcript.text;
    },
    stop: () => stopping.abort(),
  };
}

/** A transport, as generation.js describes it, for one URL. */
class EventSourceTransport {
  uploadSeconds = 0;
  #url;
  #timings;

  constructor(url, timings) {
    this.#url = url;
    this.#timings = timings;
  }

  async prepare() {}

  start(query, signal) {
    return this.#open(withQuery(this.#url, query), signal);
  }

  resume(id, lastEventId, signal) {
    return this.#open(withQuery(this.#url, { lastEventId }), signal);
  }

  stop(id, signal) {
    const path = this.#url.pathname.replace(STREAM_ROUTE, `/v1/streams/${id}`);
    return sendStop(new URL(path, this.#url), this.#url.searchParams.get("token"), signal);
  }

  async #open(url, signal) {
    const source = new EventSource(url);
    signal.addEventListener("abort", () => source.close());
    const reads = this.#recordsOf(source, signal);
    const { type } = await new Promise((resolve) => (source.onopen = source.onerror = resolve));
    if (type === "open") return { reads };
    const wasAnswered = source.readyState === EventSource.CLOSED;
    source.close();
    // An EventSource hides the status. HEAD gets the same one, and starts nothing.
    if (wasAnswered) await fetchOk(new Request(url, { method: "HEAD", signal }));
    throw connectionError("cannot reach the gateway, or this page's origin is not allowed");
  }

  #recordsOf(source, signal) {
    const records = [];
    let hasDropped = false;
    let wake = () => {};
    const receive = ({ data, lastEventId }) => {
      const event = data && JSON.parse(data);
      if (!event)
        hasDropped = true; // The browser's own `error` has no data.
      else if (event.type !== "ping") records.push({ id: lastEventId, event });
      else {
        this.#timings.learn({ heartbeat: event.heartbeatSeconds });
        records.push({});
      }
      wake();
    };
    for (const type of ["ping", ...EVENT_TYPES]) source.addEventListener(type, receive);
    signal.addEventListener("abort", () => wake());
    return (async function* () {
      while (records.length > 0 || !hasDropped) {
        signal.throwIfAborted();
        if (records.length > 0) yield records.splice(0);
        else await new Promise((resolve) => (wake = resolve));
      }
    })();
  }
}
