// The gateway's routes as one caller uses them, and the token that it gets from the page.

import { connectionError, messageOf } from "./errors.js";
import { notTheGateway, send, sendStop } from "./http.js";
import { after, secondsSince, within } from "./waiting.js";

const FRESH_TOKEN_SECONDS = 3; // After this, a generation starts with the token before it.
const TOKEN_TIMEOUT_SECONDS = 15;

// What `fetch` and `json()` throw when the network or a proxy is down.
const NETWORK_ERRORS = new Set(["TypeError", "SyntaxError", "AbortError", "TimeoutError"]);

// Any other failure of the token function may mean that the user has signed out. These retries
// take about three seconds.
const TOKEN_RETRIES = 5;

/** Sends requests with the page's token, and asks for a new one when the gateway refuses it. */
export class Api {
  #base;
  #source;
  #token;
  #isTokenUnused = false;
  #tokenFailures = 0;
  #tokenCalls = new Set(); // These have not settled yet.
  #lastCallAt = 0;

  /** `source` is a token, or the page's function that gives one. */
  constructor(base, source) {
    this.#base = base;
    this.#source = source;
  }

  /** Gets the JSON at `path`, with one attempt. */
  static async get(base, source, path) {
    const api = new Api(base, source);
    await api.refreshToken();
    return api.json(path);
  }

  /** Gets a token for a new generation. In an outage, the one before it is better than none. */
  async refreshToken() {
    if (this.#isTokenUnused) return;
    const asking = this.#askForToken();
    if (!this.#token) return asking;
    const askingQuietly = asking.catch(() => {});
    await within(FRESH_TOKEN_SECONDS, askingQuietly);
  }

  /**
   * Resolves to a string that is the same for every token of one user, and that is no credential.
   * It is null if the gateway cannot tell this page's users apart.
   */
  async identify(signal) {
    await this.refreshToken();
    if (!this.#token && this.#source !== undefined) return null; // Nobody is signed in.
    return subjectOf(this.#token) ?? this.callerId(signal); // It may be a key, or a cookie.
  }

  /** Asks the gateway who this caller is. Throws only if the gateway cannot be reached. */
  async callerId(signal) {
    try {
      return (await this.json("/v1/caller", signal)).id;
    } catch (error) {
      if (error.retryable) throw error;
      return null;
    }
  }

  async json(path, signal) {
    const response = await this.#withToken((token) => send(this.#base + path, { token, signal }));
    return response.json().catch(() => Promise.reject(notTheGateway(response)));
  }

  async openStream(path, options) {
    const response = await this.#withToken((token) =>
      send(this.#base + path, { ...options, token }),
    );
    if (response.headers.get("content-type")?.startsWith("text/event-stream")) return response;
    throw notTheGateway(response);
  }

  stop(id, signal) {
    const address = `${this.#base}/v1/streams/${id}`;
    return this.#withToken((token) => sendStop(address, token, signal));
  }

  async #withToken(request) {
    const token = this.#token;
    this.#isTokenUnused = false;
    try {
      return await request(token);
    } catch (error) {
      if (error.code !== "unauthorized") throw error;
      await this.#askForToken();
      this.#isTokenUnused = false;
      if (this.#token === token) throw error;
      return request(this.#token);
    }
  }

  /**
   * Waits for a token, from a new call of the page's function or from one that is under way.
   *
   * A function that ignores its signal leaves a connection to the page's own site hanging for each
   * call in a stall, and a browser has only six. So each such call triples the wait for the next.
   */
  #askForToken() {
    const calls = this.#tokenCalls;
    if (calls.size === 0 || secondsSince(this.#lastCallAt) >= 2.5 * 3 ** (calls.size - 1)) {
      const timeout = new AbortController();
      const timer = after(TOKEN_TIMEOUT_SECONDS, () => timeout.abort());
      const call = this.#callTokenFunction(timeout.signal).finally(() => {
        clearTimeout(timer);
        calls.delete(call);
      });
      calls.add(call);
      this.#lastCallAt = Date.now();
    }
    return Promise.race(calls);
  }

  /** Calls for a token. The back end is behind the same network, so a failure is often an outage. */
  async #callTokenFunction(signal) {
    const source = this.#source;
    try {
      const token = typeof source === "function" ? await source({ signal }) : source;
      this.#token = token ? String(token).trim() : this.#token;
      this.#isTokenUnused = true;
      this.#tokenFailures = 0;
      this.#tokenCalls.clear(); // Those that still hang say nothing of the network now.
    } catch (error) {
      const isOutage = signal.aborted || NETWORK_ERRORS.has(error?.name);
      if (!isOutage && ++this.#tokenFailures > TOKEN_RETRIES) throw error;
      throw connectionError(`the page's token function failed: ${messageOf(error)}`, error);
    }
  }
}

/** The issuer and subject of a JSON Web Token, or null for any other credential. */
function subjectOf(token) {
  try {
    const payload = token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/");
    const { key, iss, sub } = JSON.parse(atob(payload));
    return sub === undefined ? null : JSON.stringify([key, iss, sub]);
  } catch {
    return null;
  }
}
