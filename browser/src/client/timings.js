// The gateway's timings, and the client's own that follow from them.
//
// The gateway abandons an answer that has had no reader for its grace period. At worst it notices
// an outage at once, while the page hears only silence. With the default heartbeat of 15 s, silence
// counts as an outage after 20 s, and from then on an attempt starts at least every 3 s. An outage
// of five minutes thus leaves most of the last 30 s of the grace period to connect in.

const DEFAULT_HEARTBEAT_SECONDS = 15;
const DEFAULT_GRACE_SECONDS = 330;
const DEFAULT_RETENTION_SECONDS = 330;

/** The gateway's settings as it last stated them, and what follows from them. All in seconds. */
export class Timings {
  heartbeat = DEFAULT_HEARTBEAT_SECONDS;
  grace = DEFAULT_GRACE_SECONDS;
  #idleTimeout;

  constructor(idleTimeout) {
    this.#idleTimeout = idleTimeout;
  }

  learn({ heartbeat, grace }) {
    this.heartbeat = Number(heartbeat ?? this.heartbeat);
    this.grace = Number(grace ?? this.grace);
  }

  /** How long a live connection can be silent. */
  get silence() {
    return this.#idleTimeout ?? this.heartbeat + Math.max(this.heartbeat / 3, 0.5);
  }

  /** The longest time between two attempts. */
  get retryInterval() {
    return Math.min(Math.max(this.grace / 30, 0.1), 3);
  }

  /** How long to keep trying. After this, even a finished answer is no longer kept. */
  get retryLimit() {
    return Math.max(DEFAULT_RETENTION_SECONDS, this.grace);
  }
}
