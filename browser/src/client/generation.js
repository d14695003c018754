// One generation, read over as many connections as it takes, and stopped however the network is.

import { connect } from "./connection.js";
import { connectionError } from "./errors.js";
import { Backoff, secondsSince } from "./timings.js";
import { Transcript } from "./transcript.js";
import { aborted, within } from "./waiting.js";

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

// The gateway knows a repeated POST only while it keeps the stream, so repeats are soon or never.
const REPEAT_WINDOW_SECONDS = 60;

// After Stop, the gateway's own ending is worth a moment: it has the usage and the signed turns.
const STOP_TIMEOUT_SECONDS = 0.5;

export class Generation {
  #ticket;
  #body;
  #context;
  #backoff;
  #transcript = new Transcript();
  #leaving = new AbortController(); // of the reading, which may outlast Stop to learn the id
  #identified = new AbortController(); // once the gateway can be told to stop
  #postsOut = 0; // how many may have reached the gateway
  #lastEventId;
  #isConnected = false;
  #isReconnecting = false;
  #hasWithheld = false;
  #hasEnded = false;

  /**
   * `ticket` is how to find the generation again: its `id`, or until that is known, the `key` and
   * `sentAt` of its POST. It is filled in here, and `context.save` is called at each change.
   */
  constructor(ticket, request, context) {
    this.#ticket = ticket;
    this.#body = JSON.stringify(request);
    this.#context = context;
    this.#backoff = new Backoff(context.timings, context.maxReconnects);
    if (ticket.key) this.#postsOut++; // before a reload
  }

  /** Emits every event, and returns the last. */
  async read() {
    const following = this.#follow();
    const ending =
      (await Promise.race([following, aborted(this.#context.signal)])) ??
      (await this.#stop(following.catch(() => null)));
    this.#hasEnded = true;
    this.#context.emit(ending);
    return ending;
  }

  async #follow() {
    const { http, signal, save } = this.#context;
    await http.refreshToken();
    if (this.#ticket.id) this.#identified.abort();
    else if (!this.#ticket.key) {
      if (signal.aborted) return null;
      const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
      Object.assign(this.#ticket, { key, sentAt: Date.now() });
      save();
    }
    for (;;) {
      try {
        return await this.#listen();
      } catch (error) {
        const isRefusal = !this.#ticket.id && error.code !== "connection"; // for the page to retry
        if (isRefusal || !error.retryable || this.#leaving.signal.aborted) throw error;
        this.#backoff.failed(error);
        this.#announce(error.message);
        await this.#backoff.wait(this.#leaving.signal);
        if (!this.#ticket.id && this.#isTooLateToPost) throw error;
      }
    }
  }

  async #listen() {
    const { timings } = this.#context;
    const connection = await (this.#ticket.id ? this.#resume() : this.#start());
    const { headers } = connection.response;
    timings.learn(headers);
    // So that Stop and resume work before the first event. A proxy may hide the header.
    this.#identify(headers.get("location")?.split("/").pop());
    this.#backoff.connected();
    if (this.#isReconnecting) this.#emit({ type: "reconnected" });
    this.#isReconnecting = false;
    this.#isConnected = true;
    const onRecord = (id, event) => this.#receive(id, event);
    return connection
      .read(onRecord, () => this.#backoff.heard())
      .finally(() => (this.#isConnected = false));
  }

  #start() {
    const { timings } = this.#context;
    return connect((signal) => this.#post(signal), {
      timings,
      signal: this.#leaving.signal,
      headStart: timings.silence, // a large request takes a while to upload
      onSlow: () => this.#isReconnecting || this.#announce("the request has had no answer"),
    });
  }

  /** With the ticket's key, a repeat finds the stream that an earlier POST started. */
  async #post(signal) {
    if (this.#isTooLateToPost) {
      throw connectionError("the request got no answer, and it is too late to repeat it safely");
    }
    const headers = { "content-type": "application/json", "idempotency-key": this.#ticket.key };
    const options = { method: "POST", headers, body: this.#body, signal };
    const wasOffline = globalThis.navigator?.onLine === false;
    this.#postsOut++;
    try {
      return await this.#context.http.openStream("/v1/stream", options);
    } catch (error) {
      if (wasOffline) this.#postsOut--;
      throw error;
    }
  }

  get #isTooLateToPost() {
    return secondsSince(this.#ticket.sentAt) > REPEAT_WINDOW_SECONDS;
  }

  #resume() {
    const { http, timings } = this.#context;
    const headers = this.#lastEventId ? { "last-event-id": this.#lastEventId } : {};
    const get = (signal) => http.openStream(this.#path, { headers, signal });
    return connect(get, { timings, signal: this.#leaving.signal, headStart: timings.pace });
  }

  get #path() {
    return `/v1/streams/${this.#ticket.id}`;
  }

  #identify(id) {
    if (!id || this.#ticket.id) return;
    this.#ticket.id = id;
    this.#context.save();
    this.#identified.abort();
  }

  /** Returns the event if it is the ending. */
  #receive(id, event) {
    this.#lastEventId = id;
    this.#backoff.heard();
    if (event.type === "start") this.#identify(event.id);
    if (ENDINGS.has(event.type)) return event;
    this.#emit(event);
  }

  #announce(reason) {
    this.#isReconnecting = true;
    this.#emit({ type: "reconnecting", attempt: this.#backoff.attempt || 1, reason });
  }

  #emit(event) {
    if (this.#hasEnded) return;
    if (this.#context.signal.aborted && CONTENT.has(event.type)) {
      this.#hasWithheld = true;
    } else {
      this.#transcript.add(event);
      this.#context.emit(event);
    }
  }

  /** Gives the page its ending, and leaves telling the gateway to go on behind it. */
  async #stop(following) {
    // A repeat would learn the id of a generation that has started, but start one that has not.
    if (!this.#ticket.id && this.#postsOut === 0) this.#leaving.abort();
    const identified = Promise.race([aborted(this.#identified.signal), following]);
    // If this fails, the page has had its ending, and the gateway abandons what nobody reads.
    identified.then(() => this.#ticket.id && this.#cancel()).catch(() => {});
    const ending = this.#isConnected && (await within(STOP_TIMEOUT_SECONDS, following));
    // Over HTTP/1.1, six streams take all of a browser's connections, and the DELETE needs one.
    identified.then(() => this.#leaving.abort());
    if (!ending) return this.#transcript.stopped();
    return this.#hasWithheld ? this.#transcript.trim(ending) : ending;
  }

  async #cancel() {
    const { http, timings, maxReconnects } = this.#context;
    const backoff = new Backoff(timings, maxReconnects);
    const never = new AbortController().signal;
    // With `keepalive`, it is still sent if the user goes on to close the tab.
    const send = (signal) => http.send(this.#path, { method: "DELETE", keepalive: true, signal });
    for (;;) {
      try {
        const connection = await connect(send, { timings, signal: never, headStart: timings.pace });
        connection.close();
        if (connection.response.status === 204) return;
        throw connectionError("something other than the gateway answered Stop");
      } catch (error) {
        if (!error.retryable) throw error;
        backoff.failed(error);
        await backoff.wait(never);
      }
    }
  }
}
