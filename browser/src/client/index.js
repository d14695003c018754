// The gateway's browser client. Its types and their documentation are in client.d.ts.
//
// A Gateway makes Streams. A Stream runs a Loop of one or more Generations, and each of those is
// read over as many connections as it takes.

import { Api } from "./api.js";
import { newProgress, parseCheckpoint } from "./checkpoint.js";
import { GatewayError } from "./errors.js";
import { parseAddress } from "./http.js";
import { Stream } from "./stream.js";
import { Timings } from "./timings.js";

export { GatewayError };

/** The client of one gateway. */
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

  resume(checkpoint, { attach = undefined, ...options } = {}) {
    const begin = () => {
      const progress = parseCheckpoint(checkpoint);
      const address = attach && parseAddress(attach);
      if (address && address.id === progress.ticket.id) Object.assign(progress.ticket, address);
      return progress;
    };
    return new Stream(this.#settings, begin, { ...options, isResumed: true });
  }

  async state(idOrUrl) {
    const { id, capability } = parseAddress(idOrUrl);
    return this.#get(`/v1/streams/${id}/state`, capability);
  }

  async models() {
    return this.#get("/v1/models");
  }

  #get(path, capability) {
    return Api.get(this.#settings.base, capability ?? this.#settings.token, path);
  }
}
