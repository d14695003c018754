// One generation, read over as many connections as it takes, and stopped whatever the network does.
//
// It reaches the gateway through a transport, which has:
//
// - `prepare(signal)`, which gets whatever the first request needs, such as a token;
// - `start(query, signal)` and `resume(id, lastEventId, signal)`, which open the stream. They
//   resolve to `{id, reads}`, where `reads` yields a list of records whenever anything arrives. A
//   record is `{id, event}`, or `{}` for a heartbeat;
// - `stop(id, signal)`;
// - `uploadSeconds`, the time that a slow link needs to send the request.

import { connectionError } from "./errors.js";
import { Retrier } from "./retrier.js";
import { Transcript } from "./transcript.js";
import { aborted, onWake, secondsSince, within } from "./waiting.js";

const ENDINGS = new Set(["done", "error", "agent.completed", "agent.error"]);
const CONTENT = new Set([
  "delta",
  "reasoning",
  "tool-args",
  "tool-call",
  "source",
  "citation",
  "provider-tool",
  "file",
  "agent.trip.streaming",
  "agent.trip.reasoning",
  "agent.trip.source",
  "agent.trip.citation",
  "agent.trip.provider-tool",
  "agent.trip.file",
  "agent.tool.streaming",
]);

// After Stop, the gateway's own ending is worth a moment: it has the usage and the signed turns.
const STOP_TIMEOUT_SECONDS = 0.5;

export function randomId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** Starts or finds one stream of the gateway's, and reads it to its ending. */
export class Generation {
  #transport;
  #settings;
  #ticket;
  #host;
  #retrier;
  #transcript = new Transcript();
  #leaving = new AbortController(); // The reading may outlast Stop, to learn the id.
  #identified = new AbortController(); // It is aborted once the gateway can be told to stop.
  #startsSent = 0;
  #silentConnections = 0;
  #lastEventId;
  #isConnected = false;
  #hasWithheld = false;
  #hasEnded = false;

  /**
   * `ticket` is how to find the generation again: its `id`, or until that is known, the idempotency
   * `key` of its request and the time `sentAt`. `host` has the `signal` for Stop, `emit(event)`,
   * `issueTicket()`, which fills in the key and the time, and `onId()`.
   */
  constructor(transport, settings, ticket, host) {
    this.#transport = transport;
    this.#settings = settings;
    this.#ticket = ticket;
    this.#host = host;
    this.#retrier = new Retrier(settings, this.#leaving.signal, (event) => this.#emit(event));
    if (ticket.key) this.#startsSent++; // An earlier page may have sent it.
  }

  /** Emits every event, and returns the last. */
  async read() {
    const following = this.#follow();
    const ending =
      (await Promise.race([following, aborted(this.#host.signal)])) ??
      (await this.#stop(following.catch(() => null)));
    this.#hasEnded = true;
    this.#host.emit(ending);
    return ending;
  }

  async #follow() {
    const ticket = this.#ticket;
    await this.#retrier.request((signal) => this.#transport.prepare(signal));
    if (ticket.id) this.#identified.abort();
    else if (!ticket.key && !this.#host.signal.aborted) await this.#host.issueTicket();
    // Whether to repeat a request that the gateway has refused is for the page to decide.
    const isRefusal = (error) => !ticket.id && error.code !== "connection";
    try {
      return await this.#retrier.repeat(() => this.#connect(), isRefusal);
    } catch (error) {
      // An invalid request has started nothing, however often it was sent.
      const isCertain = this.#startsSent === 1 || error.code === "invalid_request";
      if (isRefusal(error) && isCertain) delete ticket.key;
      throw error;
    }
  }

  async #connect() {
    const { id } = this.#ticket;
    const attempt = await (id
      ? this.#retrier.race((signal) => this.#transport.resume(id, this.#lastEventId, signal))
      : this.#retrier.race((signal) => this.#start(signal), this.#transport.uploadSeconds));
    this.#identify(attempt.result.id);
    this.#retrier.connected();
    this.#isConnected = true;
    const stopListening = onWake((event) => this.#checkAfterWaking(attempt, event));
    try {
      return await this.#readFrom(attempt);
    } finally {
      this.#isConnected = false;
      stopListening();
      attempt.close();
    }
  }

  /**
   * Sends the request. With the ticket's key, a repeat finds the stream that an earlier one started.
   * The gateway starts nothing for a repeat that is so old that it could have forgotten the stream,
   * so after Stop a repeat claims to be that old.
   */
  #start(signal) {
    const { key, sentAt } = this.#ticket;
    const age = this.#host.signal.aborted ? Number.MAX_SAFE_INTEGER : secondsSince(sentAt);
    const repeatAfter = this.#startsSent++ > 0 ? Math.max(Math.ceil(age), 0) : undefined;
    return this.#transport.start({ idempotencyKey: key, repeatAfter }, signal);
  }

  async #readFrom(attempt) {
    // An EventSource shows nothing of a large event until all of it has come. So each connection
    // that gives nothing makes the next wait longer.
    const extraSeconds = this.#settings.timings.silence * this.#silentConnections++;
    attempt.expectWithin(this.#settings.timings.silence + extraSeconds);
    for await (const records of attempt.result.reads) {
      this.#silentConnections = 0;
      attempt.expectWithin(this.#settings.timings.silence);
      if (records.length > 0) this.#retrier.heard();
      for (const { id, event } of records) {
        if (!event) continue;
        this.#lastEventId = id;
        if (event.type === "start") this.#identify(event.id);
        if (ENDINGS.has(event.type)) return event;
        this.#emit(event);
      }
    }
    throw connectionError("the response ended before the stream did");
  }

  /** A connection rarely outlives a change of network, and a hidden tab's watchdog runs late. */
  #checkAfterWaking(attempt, { type }) {
    if (type === "online") attempt.close("the network changed");
    else if (secondsSince(attempt.heardAt) > this.#settings.timings.heartbeat) {
      attempt.close("nothing came while the tab was hidden");
    }
  }

  #identify(id) {
    if (!id || this.#ticket.id) return;
    this.#ticket.id = id;
    this.#host.onId?.();
    this.#identified.abort();
  }

  #emit(event) {
    if (this.#hasEnded) return;
    if (this.#host.signal.aborted && CONTENT.has(event.type)) {
      this.#hasWithheld = true;
    } else {
      this.#transcript.add(event);
      this.#host.emit(event);
    }
  }

  /** Gives the page its ending, and goes on telling the gateway in the background. */
  async #stop(following) {
    if (!this.#ticket.id && this.#startsSent === 0) this.#leaving.abort();
    const identified = Promise.race([aborted(this.#identified.signal), following]);
    // If this fails, the page has had its ending, and the gateway abandons what nobody reads.
    identified.then(() => this.#ticket.id && this.#cancel()).catch(() => {});
    const ending = this.#isConnected && (await within(STOP_TIMEOUT_SECONDS, following));
    // Over HTTP/1.1, six streams take all of a browser's connections, and the Stop needs one.
    identified.then(() => this.#leaving.abort());
    if (!ending) return this.#transcript.stopped();
    return this.#hasWithheld ? this.#transcript.trim(ending) : ending;
  }

  #cancel() {
    const send = (signal) => this.#transport.stop(this.#ticket.id, signal);
    return new Retrier(this.#settings).request(send);
  }
}
