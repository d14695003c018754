// The gateway's browser client. Its types and their documentation are in client.d.ts.
//
// A Gateway makes Streams. A Stream runs a Loop of one or more Generations, and each of those is
// read over as many Connections as it takes.

import { GatewayError } from "./errors.js";
import { Http, parseAddress } from "./http.js";
import { newProgress, parseCheckpoint } from "./loop.js";
import { Stream } from "./stream.js";
import { Timings } from "./timings.js";

export { GatewayError };

export class Gateway {
  #settings;

  constructor({
    url = new URL(".", import.meta.url),
    token = undefined,
    idleTimeoutSeconds = undefined,
    maxReconnects = Infinity,
  } = {}) {
    const base = String(url).replace(/\/$/, "");
    this.#settings = { base, token, maxReconnects, timings: new Timings(idleTimeoutSeconds) };
  }

  stream(request, options = {}) {
    return new Stream(this.#settings, () => newProgress({ request }), options);
  }

  attach(idOrUrl, options = {}) {
    const begin = () => newProgress({ ticket: parseAddress(idOrUrl) });
    return new Stream(this.#settings, begin, options);
  }

  run(request, { maxRounds = 5, attach = undefined, ...options } = {}) {
    if (!(maxRounds >= 1)) throw new RangeError(`maxRounds should be 1 or more, not ${maxRounds}`);
    const begin = () =>
      newProgress({
        request,
        ticket: attach ? parseAddress(attach) : {},
        maxRounds: Math.min(maxRounds, Number.MAX_SAFE_INTEGER), // JSON has no Infinity
      });
    return new Stream(this.#settings, begin, { ...options, tools: request.tools });
  }

  resume(checkpoint, options = {}) {
    return new Stream(this.#settings, () => parseCheckpoint(checkpoint), options);
  }

  async state(idOrUrl) {
    const { id, capability } = parseAddress(idOrUrl);
    const { base, token } = this.#settings;
    return new Http(base, capability ?? token).json(`/v1/streams/${id}/state`);
  }

  async models() {
    return new Http(this.#settings.base, this.#settings.token).json("/v1/models");
  }
}
