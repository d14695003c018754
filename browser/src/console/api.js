// The gateway's routes, as one view of the console uses them.

import { Api } from "../client/api.js";
import { failAs } from "../client/errors.js";
import { FetchTransport } from "../client/fetch-transport.js";
import { Generation } from "../client/generation.js";
import { send } from "../client/http.js";
import { PartialValues } from "../client/partial-json.js";
import { Timings } from "../client/timings.js";
import { GATEWAY_URL } from "../page/access.js";

const TIMEOUT_MILLISECONDS = 30_000;

/** Sends a view's requests with the console's key, until `signal` says that the view has gone. */
export class ConsoleApi {
  #token;

  /** `caller` is what `/v1/caller` says of the key. */
  constructor(token, caller, signal) {
    this.#token = token;
    this.isAdmin = caller.admin;
    this.signal = signal;
  }

  async get(path, query) {
    const response = await this.send("GET", path, query);
    return response.json().catch(failAs("the connection dropped"));
  }

  send(method, path, query) {
    const signal = AbortSignal.any([this.signal, AbortSignal.timeout(TIMEOUT_MILLISECONDS)]);
    return send(GATEWAY_URL + path, { method, query, token: this.#token, signal });
  }

  /** Gives `onEvent` a stream's events from its start, and resolves to its ending. */
  watch(id, onEvent) {
    const timings = new Timings();
    const transport = new FetchTransport(new WatchingApi(GATEWAY_URL, this.#token), null, timings);
    const partialValues = new PartialValues();
    const emit = (event) => {
      partialValues.add(event);
      onEvent(event);
    };
    const settings = { timings, maxReconnects: Infinity };
    return new Generation(transport, settings, { id }, { signal: this.signal, emit }).read();
  }
}

/** Reads without counting as a reader, and leaves without stopping the stream. */
class WatchingApi extends Api {
  openStream(path, options) {
    return super.openStream(path, { ...options, query: { ...options.query, watch: true } });
  }

  async stop() {}
}
