// One connection to the gateway: getting it while the network may swallow requests, and reading it.

import { connectionError, failAs } from "./errors.js";
import { secondsSince } from "./timings.js";
import { after, onWake } from "./waiting.js";

/**
 * The first connection on which `send(signal)` gets an answer.
 *
 * A request that is sent during a stall hangs even after the stall has ended, and looks just like
 * one on a slow network. So the first request is given a long time, and after `headStart` seconds
 * short-lived spare ones are sent beside it.
 */
export async function connect(send, { timings, signal, headStart, onSlow = () => {} }) {
  const attempts = new Set();
  let timer, stopListening, winner;
  try {
    winner = await new Promise((resolve, reject) => {
      const attempt = (seconds) => {
        const connection = new Connection(timings, signal);
        attempts.add(connection);
        return connection.open(send, seconds).then(() => resolve(connection));
      };
      const sendSpare = () => {
        if (attempts.size === 1) onSlow();
        attempt(2 * timings.pace).catch((error) => error.code === "connection" || reject(error));
        clearTimeout(timer);
        timer = after(timings.pace, sendSpare);
      };
      attempt(headStart + 2 * timings.silence).catch(reject);
      timer = after(headStart, sendSpare);
      stopListening = onWake(({ type }) => (type === "online" || attempts.size > 1) && sendSpare());
    });
    return winner;
  } finally {
    clearTimeout(timer);
    stopListening();
    for (const connection of attempts) if (connection !== winner) connection.close();
  }
}

class Connection {
  response;
  #controller = new AbortController();
  #timings;
  #leaving;
  #watchdog;
  #heardAt;

  constructor(timings, leaving) {
    this.#timings = timings;
    this.#leaving = leaving;
    leaving.addEventListener("abort", () => this.close(), { signal: this.#controller.signal });
  }

  async open(send, seconds) {
    const { signal } = this.#controller;
    this.#leaving.throwIfAborted();
    this.#expectWithin(seconds);
    // `send` may be waiting for the page's token, which the signal does not interrupt.
    this.response = await new Promise((resolve, reject) => {
      signal.addEventListener("abort", () => reject(signal.reason));
      send(signal).then(resolve, reject);
    });
  }

  /** Calls `onRecord(id, event)` until that returns a value, and `onHeartbeat` in between. */
  async read(onRecord, onHeartbeat) {
    const stopListening = onWake((event) => this.#checkAfter(event));
    let id, data;
    try {
      this.#expectWithin(this.#timings.silence);
      for await (const lines of linesOf(this.response)) {
        this.#expectWithin(this.#timings.silence);
        for (const line of lines) {
          if (line.startsWith(":")) onHeartbeat();
          else if (line.startsWith("id: ")) id = line.slice(4);
          else if (line.startsWith("data: ")) data = line.slice(6);
          else if (line === "" && data) {
            const value = onRecord(id, JSON.parse(data));
            if (value) return value;
            data = "";
          }
        }
      }
      throw connectionError("the response ended before the stream did");
    } finally {
      stopListening();
      this.close();
    }
  }

  close(reason = "the connection was closed") {
    clearTimeout(this.#watchdog);
    this.#controller.abort(connectionError(reason));
  }

  #expectWithin(seconds) {
    this.#heardAt = Date.now();
    clearTimeout(this.#watchdog);
    this.#watchdog = after(seconds, () => this.close(`nothing came for ${seconds} s`));
  }

  /** A connection rarely outlives a change of network, and a hidden tab's watchdog runs late. */
  #checkAfter({ type }) {
    if (type === "online") this.close("the network changed");
    else if (secondsSince(this.#heardAt) > this.#timings.heartbeat) {
      this.close("nothing came while the tab was hidden");
    }
  }
}

/** The whole lines of each read. A long line is scanned once, however many reads it takes. */
async function* linesOf(response) {
  const reader = response.body.getReader();
  const decoder = new TextDecoder();
  let unfinished = "";
  for (;;) {
    const { done, value } = await reader.read().catch(failAs("the connection dropped"));
    if (done) return;
    const lines = decoder.decode(value, { stream: true }).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    yield lines;
  }
}
