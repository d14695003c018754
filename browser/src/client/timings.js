// When to reconnect. The gateway abandons an answer that has had no reader for its grace period,
// and at worst it notices an outage at once, while the page hears only silence. So with the default
// heartbeat of 15 s and grace of 30 s:
//
// - silence counts as an outage after 20 s, which leaves a third of the grace period;
// - from then on an attempt starts every second, even while earlier ones hang;
// - so an outage of up to 27 s ends with 2 s left to connect in.

import { connectionError } from "./errors.js";
import { aborted, onWake, within } from "./waiting.js";

const DEFAULT_HEARTBEAT_SECONDS = 15;
const DEFAULT_GRACE_SECONDS = 30;
const DEFAULT_RETENTION_SECONDS = 300;
const SLOW_PACE_SECONDS = 10;

/** The gateway's settings as it last stated them, and what follows from them. All in seconds. */
export class Timings {
  heartbeat = DEFAULT_HEARTBEAT_SECONDS;
  grace = DEFAULT_GRACE_SECONDS;
  #idleTimeout;

  constructor(idleTimeout) {
    this.#idleTimeout = idleTimeout;
  }

  learn(headers) {
    this.heartbeat = Number(headers.get("x-heartbeat-seconds") ?? this.heartbeat);
    this.grace = Number(headers.get("x-grace-seconds") ?? this.grace);
  }

  /** How long a live connection can be silent. */
  get silence() {
    return this.#idleTimeout ?? this.heartbeat + Math.max(this.heartbeat / 3, 0.5);
  }

  /** The longest time between two attempts, while the answer can still be saved. */
  get pace() {
    return Math.min(Math.max(this.grace / 30, 0.1), SLOW_PACE_SECONDS);
  }
}

/** The waits between failed attempts, and the decision to give up. */
export class Backoff {
  attempt = 0; // failures in a row, with nothing heard between them
  #failingSince = null;
  #disconnectedSince = null;
  #timings;
  #maxAttempts;

  constructor(timings, maxAttempts) {
    this.#timings = timings;
    this.#maxAttempts = maxAttempts;
  }

  /** The gateway has a reader again, so the next outage gets a whole grace period. */
  connected() {
    this.#disconnectedSince = null;
  }

  heard() {
    this.attempt = 0;
    this.#failingSince = null;
  }

  /** Throws if it is time to give up: by then even a finished answer is no longer kept. */
  failed(cause) {
    this.#failingSince ??= Date.now();
    this.#disconnectedSince ??= Date.now();
    const limit = Math.max(DEFAULT_RETENTION_SECONDS, this.#timings.grace);
    if (this.attempt >= this.#maxAttempts || secondsSince(this.#failingSince) > limit) {
      const message = `gave up after ${this.attempt} attempts to reconnect: ${cause.message}`;
      throw connectionError(message, cause);
    }
    this.attempt++;
  }

  async wait(signal) {
    const { grace, pace } = this.#timings;
    const longest = secondsSince(this.#disconnectedSince) < grace ? pace : SLOW_PACE_SECONDS;
    const seconds = Math.min(0.05 * 2 ** this.attempt, longest) * (1 - Math.random() / 4);
    let stopListening;
    const woken = new Promise((resolve) => (stopListening = onWake(resolve)));
    if (await within(seconds, Promise.race([woken, aborted(signal)]))) {
      // A phone's network needs a moment after it wakes, however long the phone has slept.
      this.#failingSince = this.#disconnectedSince = null;
    }
    stopListening();
  }
}

export function secondsSince(time) {
  return (Date.now() - time) / 1000;
}
