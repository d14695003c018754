// Types for the gateway's EventSource helper. Keep this file beside follow.js and client.d.ts.

import type { StreamEvent } from "./client.js";

/**
 * Reads a stream with an `EventSource`, through drops and stalls, until its ending.
 *
 * `address` is a `/v1/stream` URL with a request in its query, or the `url` of a stream. `onEvent`
 * gets the gateway's events, and `reconnecting` and `reconnected`. The last is always an ending.
 */
export function follow(address: string | URL, onEvent: (event: StreamEvent) => void): Answer;

export interface Answer {
  /** The text of the latest turn so far, from a model or an agent. */
  readonly text: string;
  /** Ends the answer in the page at once, and tells the gateway as soon as it can. */
  stop(): void;
}
