// Getting an answer over a network that may refuse requests, swallow them, or only be slow.

import { connectionError } from "./errors.js";
import { aborted, after, isOffline, onWake, secondsSince, within } from "./waiting.js";

// A new TLS connection takes three round trips, and on a poor link each takes over a second.
const SPARE_TIMEOUT_SECONDS = 10;
// With the first attempt, these take four of a browser's six connections to a host.
const MAX_SPARES = 3;
// No attempt takes this long, so any more time between two failures was spent asleep.
const LONGEST_ATTEMPT_SECONDS = 60;

/** Repeats an operation until the gateway answers, and tells the page while it does. */
export class Retrier {
  #timings;
  #maxFailures;
  #signal;
  #emit;
  #failures = 0; // These are in a row, with nothing heard between them.
  #failingSeconds = 0;
  #failedAt = null;
  #isReconnecting = false;

  /** `signal` ends all attempts. `emit` is given the `reconnecting` and `reconnected` events. */
  constructor({ timings, maxReconnects }, signal = new AbortController().signal, emit = () => {}) {
    this.#timings = timings;
    this.#maxFailures = maxReconnects;
    this.#signal = signal;
    this.#emit = emit;
  }

  /** Resolves to the first result of `send(signal)`, however many attempts that takes. */
  async request(send) {
    const attempt = await this.repeat(() => this.race(send));
    attempt.close();
    return attempt.result;
  }

  /** Calls `operation` again after each retryable failure that `isFinal` does not pick out. */
  async repeat(operation, isFinal = () => false) {
    for (;;) {
      try {
        return await operation();
      } catch (error) {
        if (!error?.retryable || isFinal(error) || this.#signal.aborted) throw error;
        this.#countFailure(error);
        this.#announce(error.message);
        await this.#backOff();
      }
    }
  }

  /**
   * Resolves to the first `Attempt` for which `send(signal)` gives a result. The caller closes it.
   *
   * A request that is sent during a stall hangs even after the stall has ended, and looks just like
   * one on a slow network. So the first attempt is given a long time, and spare ones are sent beside
   * it. When there are too many the newest makes room, so that older ones have time to finish.
   */
  async race(send, uploadSeconds = 0) {
    const { retryInterval, silence } = this.#timings;
    const interval = retryInterval + uploadSeconds;
    const first = new Attempt(this.#signal);
    let spares = [];
    let timer, stopListening, winner;
    try {
      winner = await new Promise((resolve, reject) => {
        const sendSpare = () => {
          if (!this.#isReconnecting) this.#announce("the request has had no answer");
          spares = spares.filter((spare) => spare.isOpen);
          if (spares.length === MAX_SPARES) spares.pop().close();
          const spare = new Attempt(this.#signal);
          spares.push(spare);
          spare
            .run(send, SPARE_TIMEOUT_SECONDS + uploadSeconds)
            .then(resolve, (error) => error?.code === "connection" || reject(error));
          clearTimeout(timer);
          timer = after(interval, sendSpare);
        };
        first
          .run(send, interval + Math.max(2 * silence, SPARE_TIMEOUT_SECONDS))
          .then(resolve, reject);
        timer = after(interval, sendSpare);
        stopListening = onWake(({ type }) => (type === "online" || spares.length) && sendSpare());
      });
      return winner;
    } finally {
      clearTimeout(timer);
      stopListening();
      for (const attempt of [first, ...spares]) if (attempt !== winner) attempt.close();
    }
  }

  /** Records that the gateway has answered. */
  connected() {
    if (this.#isReconnecting) this.#emit({ type: "reconnected" });
    this.#isReconnecting = false;
  }

  /** Records that an event or a heartbeat has come, so that the next outage is counted afresh. */
  heard() {
    this.#failures = this.#failingSeconds = 0;
    this.#failedAt = null;
  }

  /** Throws if it is time to give up. Time that the page spent offline or asleep is not counted. */
  #countFailure(cause) {
    if (this.#failedAt !== null && !isOffline()) {
      this.#failingSeconds += Math.min(secondsSince(this.#failedAt), LONGEST_ATTEMPT_SECONDS);
    }
    this.#failedAt = Date.now();
    if (this.#failures >= this.#maxFailures || this.#failingSeconds > this.#timings.retryLimit) {
      const message = `gave up after ${this.#failures} attempts to reconnect: ${cause.message}`;
      throw connectionError(message, cause);
    }
    this.#failures++;
  }

  #announce(reason) {
    this.#isReconnecting = true;
    this.#emit({ type: "reconnecting", attempt: this.#failures || 1, reason });
  }

  async #backOff() {
    const longest = Math.min(0.05 * 2 ** this.#failures, this.#timings.retryInterval);
    let stopListening;
    const woken = new Promise((resolve) => (stopListening = onWake(resolve)));
    await within(longest * (1 - Math.random() / 4), Promise.race([woken, aborted(this.#signal)]));
    stopListening();
  }
}

/** One request and its response, which are closed if they are silent for too long. */
class Attempt {
  result;
  heardAt;
  #controller = new AbortController();
  #watchdog;

  constructor(parent) {
    parent.addEventListener("abort", () => this.close(), { signal: this.#controller.signal });
    if (parent.aborted) this.close();
  }

  get isOpen() {
    return !this.#controller.signal.aborted;
  }

  /** Resolves to this attempt once `send` has given its result. */
  async run(send, seconds) {
    const { signal } = this.#controller;
    signal.throwIfAborted();
    this.expectWithin(seconds);
    try {
      // `send` may be waiting for the page's token function, which need not heed the signal.
      this.result = await new Promise((resolve, reject) => {
        signal.addEventListener("abort", () => reject(signal.reason));
        send(signal).then(resolve, reject);
      });
    } catch (error) {
      this.close();
      throw error;
    }
    return this;
  }

  /** Closes the attempt unless this is called again within `seconds`. */
  expectWithin(seconds) {
    this.heardAt = Date.now();
    clearTimeout(this.#watchdog);
    this.#watchdog = after(seconds, () => this.close(`nothing came for ${seconds} s`));
  }

  close(reason = "the connection was closed") {
    clearTimeout(this.#watchdog);
    this.#controller.abort(connectionError(reason));
  }
}
