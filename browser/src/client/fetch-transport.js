// The client's transport: it starts and reads a generation with `fetch`.

import { failAs } from "./errors.js";
import { isOffline } from "./waiting.js";

const SLOW_UPLOAD_BYTES_PER_SECOND = 20_000;

/** A transport, as generation.js describes it, for one request. */
export class FetchTransport {
  #api;
  #body;
  #timings;

  constructor(api, request, timings) {
    this.#api = api;
    this.#body = JSON.stringify(request);
    this.#timings = timings;
  }

  get uploadSeconds() {
    return this.#body.length / SLOW_UPLOAD_BYTES_PER_SECOND;
  }

  async prepare(signal) {
    await this.#api.refreshToken();
    // A request that may have been sent can be repeated only for so long, so none is sent into a
    // known outage. An offline browser may still reach a gateway on its own machine.
    if (isOffline()) await this.#api.callerId(signal);
  }

  start(query, signal) {
    return this.#open("/v1/stream", { method: "POST", query, body: this.#body, signal });
  }

  resume(id, lastEventId, signal) {
    return this.#open(`/v1/streams/${id}`, { query: { lastEventId }, signal });
  }

  stop(id, signal) {
    return this.#api.stop(id, signal);
  }

  async #open(path, options) {
    const { headers, body } = await this.#api.openStream(path, options);
    this.#timings.learn({
      heartbeat: headers.get("x-heartbeat-seconds"),
      grace: headers.get("x-grace-seconds"),
    });
    // With this id, Stop and resume work before the first event. A proxy may hide the header.
    return { id: headers.get("location")?.split("/").pop(), reads: recordsOf(body) };
  }
}

/** Yields the records that each read completes. A long line is scanned only once. */
async function* recordsOf(body) {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let unfinished = "";
  let id, data;
  for (;;) {
    const { done, value } = await reader.read().catch(failAs("the connection dropped"));
    if (done) return;
    const lines = decoder.decode(value, { stream: true }).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    const records = [];
    for (const line of lines) {
      if (line.startsWith(":")) records.push({});
      else if (line.startsWith("id: ")) id = line.slice(4);
      else if (line.startsWith("data: ")) data = line.slice(6);
      else if (line === "" && data) {
        records.push({ id, event: JSON.parse(data) });
        data = "";
      }
    }
    yield records;
  }
}
