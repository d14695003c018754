// One HTTP request to the gateway.

import { connectionError, failAs, finalError, GatewayError } from "./errors.js";

/**
 * Sends a request, and resolves to its response if that is a success. Throws a `GatewayError`.
 *
 * On another origin the method goes in the query and the token on the body's first line, so that
 * the browser sends no preflight. Chromium does not close a preflight when its request is aborted,
 * and six that hang in a stall would leave the page with no connection to the gateway.
 */
export async function send(address, { method = "GET", query = {}, token, body, ...options }) {
  const url = withQuery(address, query);
  let init;
  if (globalThis.location && url.origin !== globalThis.origin) {
    url.searchParams.set("_method", method);
    init = { method: "POST", body: `${token ?? ""}\n${body ?? ""}` };
  } else {
    const headers = {
      ...(token && { authorization: `Bearer ${token}` }),
      ...(body && { "content-type": "application/json" }),
    };
    init = { method, headers, body };
  }
  return fetchOk(new Request(url, { ...init, ...options, cache: "no-store" }));
}

/** Asks the gateway to stop the stream at `address`. */
export async function sendStop(address, token, signal) {
  // With `keepalive`, it is still sent if the user goes on to close the tab.
  const response = await send(address, { method: "DELETE", token, signal, keepalive: true });
  if (response.status !== 204) throw notTheGateway(response);
}

export async function fetchOk(request) {
  const response = await fetch(request).catch(
    failAs("cannot reach the gateway, or this page's origin is not in its server.cors_origins"),
  );
  if (response.ok) return response;
  const refusal = (await response.json().catch(() => null))?.error;
  if (typeof refusal?.retryable === "boolean") throw new GatewayError(refusal);
  const { status } = response;
  if (request.method === "HEAD" && (status === 401 || status === 403)) {
    const code = status === 401 ? "unauthorized" : "forbidden";
    throw finalError(code, "the gateway does not accept this token for this stream");
  }
  const retryable = status >= 500 || status === 408 || status === 429;
  throw Object.assign(notTheGateway(response), { retryable });
}

/** The error for an answer from a proxy, or from a network's sign-in page. */
export function notTheGateway({ status }) {
  return connectionError(`something other than the gateway answered with HTTP ${status}`);
}

/** The address as a URL, with those of the parameters that have a value. */
export function withQuery(address, parameters) {
  const url = new URL(address, globalThis.location?.href);
  for (const [name, value] of Object.entries(parameters)) {
    if (value !== undefined) url.searchParams.set(name, value);
  }
  return url;
}

/** Takes only the id and the capability from a URL, so that no token goes to another host. */
export function parseAddress(idOrUrl) {
  const [path, query] = String(idOrUrl).split("?");
  const id = path.split("/").pop();
  if (!idOrUrl || !/^[\w-][\w.-]*$/.test(id)) throw new Error("expected a stream's id or url");
  return { id, capability: new URLSearchParams(query).get("token") };
}
