// Requests to the gateway, and the token that they carry.

import { connectionError, failAs, GatewayError } from "./errors.js";
import { within } from "./waiting.js";

const TOKEN_TIMEOUT_SECONDS = 5;

export class Http {
  #base;
  #source;
  #token;

  /** `source` is a token, or the page's function that gives one. */
  constructor(base, source) {
    this.#base = base;
    this.#source = source;
  }

  /** In an outage the page's function fails too, so an earlier token is better than none. */
  async refreshToken() {
    const earlier = this.#token;
    const asking = this.#askForToken();
    if (earlier)
      this.#token =
        (await within(
          TOKEN_TIMEOUT_SECONDS,
          asking.catch(() => {}),
        )) ?? earlier;
    else this.#token = await asking;
  }

  /** A successful response. Anything else throws a `GatewayError`. */
  async send(path, options = {}) {
    const token = this.#token;
    try {
      return await fetchOk(this.#base + path, token, options);
    } catch (error) {
      if (error.code !== "unauthorized") throw error;
      this.#token = await this.#askForToken();
      if (this.#token === token) throw error;
      return fetchOk(this.#base + path, this.#token, options);
    }
  }

  async openStream(path, options) {
    const response = await this.send(path, options);
    if (response.headers.get("content-type")?.startsWith("text/event-stream")) return response;
    throw connectionError(notTheGateway(response)); // such as a network's sign-in page
  }

  async json(path) {
    await this.refreshToken();
    return (await this.send(path)).json();
  }

  async #askForToken() {
    const source = this.#source;
    return typeof source === "function" ? source() : source;
  }
}

/** Takes only the id and the capability from a URL, so that no token goes to another host. */
export function parseAddress(idOrUrl) {
  const [path, query] = String(idOrUrl).split("?");
  const id = path.split("/").pop();
  if (!idOrUrl || !/^[\w-][\w.-]*$/.test(id)) throw new Error("expected a stream's id or url");
  return { id, capability: new URLSearchParams(query).get("token") };
}

async function fetchOk(url, token, options) {
  const headers = { ...options.headers, ...(token && { authorization: `Bearer ${token}` }) };
  const request = new Request(url, { ...options, headers, cache: "no-store" });
  const response = await fetch(request).catch(
    failAs("cannot reach the gateway, or this page's origin is not in its server.cors_origins"),
  );
  if (response.ok) return response;
  const refusal = (await response.json().catch(() => null))?.error;
  if (typeof refusal?.retryable === "boolean") throw new GatewayError(refusal);
  const { status } = response;
  throw new GatewayError({
    code: "connection",
    message: notTheGateway(response),
    retryable: status >= 500 || status === 408 || status === 429,
  });
}

function notTheGateway({ status }) {
  return `something other than the gateway answered with HTTP ${status}`;
}
