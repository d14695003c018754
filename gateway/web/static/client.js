// Built from browser/src in the gateway's repository. Make changes there.

// src/client/errors.js
var GatewayError = class extends Error {
  static {
    this.prototype.name = "GatewayError";
  }
  constructor({ type = "error", message, ...fields }, options) {
    super(message, options);
    Object.assign(this, fields);
  }
};
function finalError(code, message) {
  return new GatewayError({ code, message, retryable: false });
}
function connectionError(message, cause) {
  return new GatewayError({ code: "connection", message, retryable: true }, { cause });
}
function failAs(message) {
  return (error) => {
    throw error instanceof GatewayError ? error : connectionError(message, error);
  };
}
function messageOf(error) {
  return String(error?.message ?? error);
}
function errorEvent(error) {
  const fields = error instanceof GatewayError ? error : { code: "client", retryable: false };
  return { type: "error", ...fields, message: messageOf(error) };
}

// src/client/http.js
async function send(address, { method = "GET", query = {}, token, body, ...options }) {
  const url = withQuery(address, query);
  let init;
  if (globalThis.location && url.origin !== globalThis.origin) {
    url.searchParams.set("_method", method);
    init = { method: "POST", body: `${token ?? ""}
${body ?? ""}` };
  } else {
    const headers = {
      ...token && { authorization: `Bearer ${token}` },
      ...body && { "content-type": "application/json" }
    };
    init = { method, headers, body };
  }
  return fetchOk(new Request(url, { ...init, ...options, cache: "no-store" }));
}
async function sendStop(address, token, signal) {
  const response = await send(address, { method: "DELETE", token, signal, keepalive: true });
  if (response.status !== 204) throw notTheGateway(response);
}
async function fetchOk(request) {
  const response = await fetch(request).catch(
    failAs("cannot reach the gateway, or this page's origin is not in its server.cors_origins")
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
function notTheGateway({ status }) {
  return connectionError(`something other than the gateway answered with HTTP ${status}`);
}
function withQuery(address, parameters) {
  const url = new URL(address, globalThis.location?.href);
  for (const [name, value] of Object.entries(parameters)) {
    if (value !== void 0) url.searchParams.set(name, value);
  }
  return url;
}
function parseAddress(idOrUrl) {
  const [path, query] = String(idOrUrl).split("?");
  const id = path.split("/").pop();
  if (!idOrUrl || !/^[\w-][\w.-]*$/.test(id)) throw new Error("expected a stream's id or url");
  return { id, capability: new URLSearchParams(query).get("token") };
}

// src/client/waiting.js
var LONGEST_TIMEOUT = 2 ** 31 - 1;
var abortions = /* @__PURE__ */ new WeakMap();
function after(seconds, callback) {
  return setTimeout(callback, Math.min(seconds * 1e3, LONGEST_TIMEOUT));
}
function secondsSince(time) {
  return (Date.now() - time) / 1e3;
}
function aborted(signal) {
  if (signal.aborted) return Promise.resolve();
  if (!abortions.has(signal)) {
    const listen2 = (resolve) => signal.addEventListener("abort", () => resolve());
    abortions.set(signal, new Promise(listen2));
  }
  return abortions.get(signal);
}
function within(seconds, promise) {
  let timer;
  const timeout = new Promise((resolve) => timer = after(seconds, resolve));
  return Promise.race([promise, timeout]).finally(() => clearTimeout(timer));
}
function isOffline() {
  return globalThis.navigator?.onLine === false;
}
function onWake(callback) {
  return listen("online", "visible", callback);
}
function onHide(callback) {
  return listen("pagehide", "hidden", callback);
}
function listen(type, visibility, callback) {
  const { document } = globalThis;
  const onChange = (event) => document.visibilityState === visibility && callback(event);
  globalThis.addEventListener?.(type, callback);
  document?.addEventListener("visibilitychange", onChange);
  return () => {
    globalThis.removeEventListener?.(type, callback);
    document?.removeEventListener("visibilitychange", onChange);
  };
}

// src/client/api.js
var FRESH_TOKEN_SECONDS = 3;
var TOKEN_TIMEOUT_SECONDS = 15;
var NETWORK_ERRORS = /* @__PURE__ */ new Set(["TypeError", "SyntaxError", "AbortError", "TimeoutError"]);
var TOKEN_RETRIES = 5;
var Api = class _Api {
  #base;
  #source;
  #token;
  #isTokenUnused = false;
  #tokenFailures = 0;
  #tokenCalls = /* @__PURE__ */ new Set();
  // These have not settled yet.
  #lastCallAt = 0;
  /** `source` is a token, or the page's function that gives one. */
  constructor(base, source) {
    this.#base = base;
    this.#source = source;
  }
  /** Gets the JSON at `path`, with one attempt. */
  static async get(base, source, path) {
    const api = new _Api(base, source);
    await api.refreshToken();
    return api.json(path);
  }
  /** Gets a token for a new generation. In an outage, the one before it is better than none. */
  async refreshToken() {
    if (this.#isTokenUnused) return;
    const asking = this.#askForToken();
    if (!this.#token) return asking;
    const askingQuietly = asking.catch(() => {
    });
    await within(FRESH_TOKEN_SECONDS, askingQuietly);
  }
  /**
   * Resolves to a string that is the same for every token of one user, and that is no credential.
   * It is null if the gateway cannot tell this page's users apart.
   */
  async identify(signal) {
    await this.refreshToken();
    if (!this.#token && this.#source !== void 0) return null;
    return subjectOf(this.#token) ?? this.callerId(signal);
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
    const response = await this.#withToken(
      (token) => send(this.#base + path, { ...options, token })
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
      this.#tokenCalls.clear();
    } catch (error) {
      const isOutage = signal.aborted || NETWORK_ERRORS.has(error?.name);
      if (!isOutage && ++this.#tokenFailures > TOKEN_RETRIES) throw error;
      throw connectionError(`the page's token function failed: ${messageOf(error)}`, error);
    }
  }
};
function subjectOf(token) {
  try {
    const payload = token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/");
    const { key, iss, sub } = JSON.parse(atob(payload));
    return sub === void 0 ? null : JSON.stringify([key, iss, sub]);
  } catch {
    return null;
  }
}

// src/client/artifacts.js
function noArtifacts() {
  return { sources: [], citations: [], files: [] };
}
function addArtifacts(earlier, { sources = [], citations = [], files = [] }, turns) {
  const answers = turns.filter(({ role }) => role === "assistant");
  const offset = textLength(answers.slice(0, -1));
  const ofLastTurn = citations.filter(({ start }) => start >= offset).map((citation) => shifted(citation, -offset));
  return {
    sources: uniqueById([...earlier.sources, ...sources]),
    citations: answers.length > 0 ? ofLastTurn : earlier.citations,
    files: [...earlier.files, ...files]
  };
}
function shifted({ start, end, ...citation }, offset) {
  return { ...citation, start: start + offset, end: end + offset };
}
function textLength(turns) {
  const answers = turns.filter(({ role }) => role === "assistant");
  return answers.reduce((sum, { content }) => sum + content.length, 0);
}
function uniqueById(sources) {
  return [...new Map(sources.map((source) => [source.id, source])).values()];
}

// src/client/retrier.js
var SPARE_TIMEOUT_SECONDS = 10;
var MAX_SPARES = 3;
var LONGEST_ATTEMPT_SECONDS = 60;
var Retrier = class {
  #timings;
  #maxFailures;
  #signal;
  #emit;
  #failures = 0;
  // These are in a row, with nothing heard between them.
  #failingSeconds = 0;
  #failedAt = null;
  #isReconnecting = false;
  /** `signal` ends all attempts. `emit` is given the `reconnecting` and `reconnected` events. */
  constructor({ timings, maxReconnects }, signal = new AbortController().signal, emit = () => {
  }) {
    this.#timings = timings;
    this.#maxFailures = maxReconnects;
    this.#signal = signal;
    this.#emit = emit;
  }
  /** Resolves to the first result of `send(signal)`, however many attempts that takes. */
  async request(send2) {
    const attempt = await this.repeat(() => this.race(send2));
    attempt.close();
    return attempt.result;
  }
  /** Calls `operation` again after each retryable failure that `isFinal` does not pick out. */
  async repeat(operation, isFinal = () => false) {
    for (; ; ) {
      try {
        return await operation();
      } catch (error) {
        if (!error?.retryable || isFinal(error) || this.#signal.aborted) throw error;
        this.#countFailure(error);
        this.#announce(error.message);
        await this.#backOff();
      }
    }
  }
  /**
   * Resolves to the first `Attempt` for which `send(signal)` gives a result. The caller closes it.
   *
   * A request that is sent during a stall hangs even after the stall has ended, and looks just like
   * one on a slow network. So the first attempt is given a long time, and spare ones are sent beside
   * it. When there are too many the newest makes room, so that older ones have time to finish.
   */
  async race(send2, uploadSeconds = 0) {
    const { retryInterval, silence } = this.#timings;
    const interval = retryInterval + uploadSeconds;
    const first = new Attempt(this.#signal);
    let spares = [];
    let timer, stopListening, winner;
    try {
      winner = await new Promise((resolve, reject) => {
        const sendSpare = () => {
          if (!this.#isReconnecting) this.#announce("the request has had no answer");
          spares = spares.filter((spare2) => spare2.isOpen);
          if (spares.length === MAX_SPARES) spares.pop().close();
          const spare = new Attempt(this.#signal);
          spares.push(spare);
          spare.run(send2, SPARE_TIMEOUT_SECONDS + uploadSeconds).then(resolve, (error) => error?.code === "connection" || reject(error));
          clearTimeout(timer);
          timer = after(interval, sendSpare);
        };
        first.run(send2, interval + Math.max(2 * silence, SPARE_TIMEOUT_SECONDS)).then(resolve, reject);
        timer = after(interval, sendSpare);
        stopListening = onWake(({ type }) => (type === "online" || spares.length) && sendSpare());
      });
      return winner;
    } finally {
      clearTimeout(timer);
      stopListening();
      for (const attempt of [first, ...spares]) if (attempt !== winner) attempt.close();
    }
  }
  /** Records that the gateway has answered. */
  connected() {
    if (this.#isReconnecting) this.#emit({ type: "reconnected" });
    this.#isReconnecting = false;
  }
  /** Records that an event or a heartbeat has come, so that the next outage is counted afresh. */
  heard() {
    this.#failures = this.#failingSeconds = 0;
    this.#failedAt = null;
  }
  /** Throws if it is time to give up. Time that the page spent offline or asleep is not counted. */
  #countFailure(cause) {
    if (this.#failedAt !== null && !isOffline()) {
      this.#failingSeconds += Math.min(secondsSince(this.#failedAt), LONGEST_ATTEMPT_SECONDS);
    }
    this.#failedAt = Date.now();
    if (this.#failures >= this.#maxFailures || this.#failingSeconds > this.#timings.retryLimit) {
      const message = `gave up after ${this.#failures} attempts to reconnect: ${cause.message}`;
      throw connectionError(message, cause);
    }
    this.#failures++;
  }
  #announce(reason) {
    this.#isReconnecting = true;
    this.#emit({ type: "reconnecting", attempt: this.#failures || 1, reason });
  }
  async #backOff() {
    const longest = Math.min(0.05 * 2 ** this.#failures, this.#timings.retryInterval);
    let stopListening;
    const woken = new Promise((resolve) => stopListening = onWake(resolve));
    await within(longest * (1 - Math.random() / 4), Promise.race([woken, aborted(this.#signal)]));
    stopListening();
  }
};
var Attempt = class {
  result;
  heardAt;
  #controller = new AbortController();
  #watchdog;
  constructor(parent) {
    parent.addEventListener("abort", () => this.close(), { signal: this.#controller.signal });
    if (parent.aborted) this.close();
  }
  get isOpen() {
    return !this.#controller.signal.aborted;
  }
  /** Resolves to this attempt once `send` has given its result. */
  async run(send2, seconds) {
    const { signal } = this.#controller;
    signal.throwIfAborted();
    this.expectWithin(seconds);
    try {
      this.result = await new Promise((resolve, reject) => {
        signal.addEventListener("abort", () => reject(signal.reason));
        send2(signal).then(resolve, reject);
      });
    } catch (error) {
      this.close();
      throw error;
    }
    return this;
  }
  /** Closes the attempt unless this is called again within `seconds`. */
  expectWithin(seconds) {
    this.heardAt = Date.now();
    clearTimeout(this.#watchdog);
    this.#watchdog = after(seconds, () => this.close(`nothing came for ${seconds} s`));
  }
  close(reason = "the connection was closed") {
    clearTimeout(this.#watchdog);
    this.#controller.abort(connectionError(reason));
  }
};

// src/client/transcript.js
var Transcript = class {
  text = "";
  // of the latest turn
  #isWriting = false;
  #finished = [];
  // an agent's earlier turns, and its tools' results
  #turn = null;
  // the last assistant turn among them
  #results = /* @__PURE__ */ new Map();
  #usages = /* @__PURE__ */ new Map();
  // the latest count of each model call
  #artifacts = [];
  // pairs of an ending's field, such as "sources", and an entry of it
  #artifactsBeforeTurn = 0;
  #run = null;
  /** The finished turns that no ending has reported. */
  get turns() {
    return this.#finished.filter((turn) => turn.role === "tool" || turn.content || turn.toolCalls);
  }
  /** The text of the turn that is being written, if one is. */
  get unfinishedText() {
    return this.#isWriting ? this.text : "";
  }
  add(event) {
    const { type, runId, rootRunId, tripIndex, usage } = event;
    if (usage) this.#usages.set(`${runId} ${tripIndex}`, usage);
    if (runId !== rootRunId) return;
    switch (type) {
      case "start":
        this.#usages.clear();
        this.#artifacts = [];
        this.#forgetTurns();
        return this.#startTurn();
      case "agent.starting":
        this.#run = { runId, rootRunId };
        return;
      case "reset":
      case "agent.trip.reset":
        this.#artifacts.length = this.#artifactsBeforeTurn;
        return this.#startTurn();
      case "agent.trip.started":
        return this.#startTurn();
      case "delta":
      case "agent.trip.streaming":
        this.text += event.content ?? event.delta;
        return;
      case "source":
      case "agent.trip.source":
        return this.#addArtifact("sources", event);
      case "citation":
      case "agent.trip.citation":
        return this.#addArtifact("citations", shifted(event, textLength(this.#finished)));
      case "file":
      case "agent.trip.file":
        return this.#addArtifact("files", event);
      case "agent.trip.completed":
        return this.#finishTurn();
      case "agent.tool.calling":
        return this.#addCall(event);
      case "agent.tool.called":
        return this.#addResult(event.callId, { content: event.output, isError: false });
      case "agent.tool.failed":
        return this.#addResult(event.callId, { content: event.error, isError: true });
      case "done":
      case "agent.completed":
        if (turnsOf(event).length === 0) return;
        this.#isWriting = false;
        return this.#forgetTurns();
      case "agent.error":
        if (event.messages?.length) this.#forgetTurns();
    }
  }
  /** The ending of a generation that was stopped here. */
  stopped() {
    const usage = [...this.#usages.values()].reduce(addUsage, null);
    const fields = { finishReason: "cancelled", usage, ...this.#artifactLists() };
    if (!this.#run) return { type: "done", ...fields, message: this.#partialMessage() };
    const messages = [...this.turns, ...this.unfinishedText ? [this.#partialMessage()] : []];
    return { type: "agent.completed", ...this.#run, ...fields, messages };
  }
  /** The gateway's ending of a stopped generation, without what the page was not shown. */
  trim({ sources, citations, files, ...rest }) {
    const ending = { ...rest, ...this.#artifactLists() };
    const finishReason = "cancelled";
    if (ending.type === "done") return { ...ending, finishReason, message: this.#partialMessage() };
    if (ending.type !== "agent.completed" || ending.messages.at(-1)?.role !== "assistant") {
      return ending;
    }
    const shown = this.text ? [this.#partialMessage()] : [];
    return { ...ending, finishReason, messages: [...ending.messages.slice(0, -1), ...shown] };
  }
  #partialMessage() {
    return { role: "assistant", content: this.text };
  }
  #startTurn() {
    this.text = "";
    this.#isWriting = true;
    this.#artifactsBeforeTurn = this.#artifacts.length;
  }
  #addArtifact(field, { type, runId, rootRunId, tripIndex, ...entry }) {
    this.#artifacts.push([field, entry]);
  }
  /** The artifacts as an ending lists them, which leaves out an empty list. */
  #artifactLists() {
    const lists = {};
    for (const [field, entry] of this.#artifacts) (lists[field] ??= []).push(entry);
    return lists;
  }
  #finishTurn() {
    this.#turn = this.#partialMessage();
    this.#finished.push(this.#turn);
    this.#results.clear();
    this.#isWriting = false;
  }
  #forgetTurns() {
    this.#finished = [];
    this.#turn = null;
    this.#results.clear();
  }
  #addCall({ callId, name, input }) {
    if (this.#turn) (this.#turn.toolCalls ??= []).push({ id: callId, name, input });
    this.#expectResult(callId);
  }
  #addResult(callId, outcome) {
    if (!this.#turn && !this.#results.has(callId)) this.#expectResult(callId);
    Object.assign(this.#results.get(callId) ?? {}, outcome);
  }
  #expectResult(callId) {
    const result = { role: "tool", callId, content: "stopped before it finished", isError: true };
    this.#results.set(callId, result);
    this.#finished.push(result);
  }
};
function turnsOf({ type, message, messages = [] }) {
  if (type !== "done") return messages;
  return message.content || message.toolCalls || message.blocks ? [message] : [];
}
function addUsage(sum, usage) {
  if (!usage) return sum;
  const added = Object.entries(usage).map(([kind, count]) => [kind, addCount(sum?.[kind], count)]);
  return { ...sum, ...Object.fromEntries(added) };
}
function addCount(sum, count) {
  if (typeof count === "number") return count + (sum ?? 0);
  return typeof count === "object" ? addUsage(sum, count) : count;
}

// src/client/generation.js
var ENDINGS = /* @__PURE__ */ new Set(["done", "error", "agent.completed", "agent.error"]);
var CONTENT = /* @__PURE__ */ new Set([
  "delta",
  "reasoning",
  "tool-args",
  "tool-call",
  "source",
  "citation",
  "provider-tool",
  "file",
  "agent.trip.streaming",
  "agent.trip.reasoning",
  "agent.trip.source",
  "agent.trip.citation",
  "agent.trip.provider-tool",
  "agent.trip.file",
  "agent.tool.streaming"
]);
var STOP_TIMEOUT_SECONDS = 0.5;
function randomId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
var Generation = class {
  #transport;
  #settings;
  #ticket;
  #host;
  #retrier;
  #transcript = new Transcript();
  #leaving = new AbortController();
  // The reading may outlast Stop, to learn the id.
  #identified = new AbortController();
  // It is aborted once the gateway can be told to stop.
  #startsSent = 0;
  #silentConnections = 0;
  #lastEventId;
  #isConnected = false;
  #hasWithheld = false;
  #hasEnded = false;
  /**
   * `ticket` is how to find the generation again: its `id`, or until that is known, the idempotency
   * `key` of its request and the time `sentAt`. `host` has the `signal` for Stop, `emit(event)`,
   * `issueTicket()`, which fills in the key and the time, and `onId()`.
   */
  constructor(transport, settings, ticket, host) {
    this.#transport = transport;
    this.#settings = settings;
    this.#ticket = ticket;
    this.#host = host;
    this.#retrier = new Retrier(settings, this.#leaving.signal, (event) => this.#emit(event));
    if (ticket.key) this.#startsSent++;
  }
  /** Emits every event, and returns the last. */
  async read() {
    const following = this.#follow();
    const ending = await Promise.race([following, aborted(this.#host.signal)]) ?? await this.#stop(following.catch(() => null));
    this.#hasEnded = true;
    this.#host.emit(ending);
    return ending;
  }
  async #follow() {
    const ticket = this.#ticket;
    await this.#retrier.request((signal) => this.#transport.prepare(signal));
    if (ticket.id) this.#identified.abort();
    else if (!ticket.key && !this.#host.signal.aborted) await this.#host.issueTicket();
    const isRefusal = (error) => !ticket.id && error.code !== "connection";
    try {
      return await this.#retrier.repeat(() => this.#connect(), isRefusal);
    } catch (error) {
      const isCertain = this.#startsSent === 1 || error.code === "invalid_request";
      if (isRefusal(error) && isCertain) delete ticket.key;
      throw error;
    }
  }
  async #connect() {
    const { id } = this.#ticket;
    const attempt = await (id ? this.#retrier.race((signal) => this.#transport.resume(id, this.#lastEventId, signal)) : this.#retrier.race((signal) => this.#start(signal), this.#transport.uploadSeconds));
    this.#identify(attempt.result.id);
    this.#retrier.connected();
    this.#isConnected = true;
    const stopListening = onWake((event) => this.#checkAfterWaking(attempt, event));
    try {
      return await this.#readFrom(attempt);
    } finally {
      this.#isConnected = false;
      stopListening();
      attempt.close();
    }
  }
  /**
   * Sends the request. With the ticket's key, a repeat finds the stream that an earlier one started.
   * The gateway starts nothing for a repeat that is so old that it could have forgotten the stream,
   * so after Stop a repeat claims to be that old.
   */
  #start(signal) {
    const { key, sentAt } = this.#ticket;
    const age = this.#host.signal.aborted ? Number.MAX_SAFE_INTEGER : secondsSince(sentAt);
    const repeatAfter = this.#startsSent++ > 0 ? Math.max(Math.ceil(age), 0) : void 0;
    return this.#transport.start({ idempotencyKey: key, repeatAfter }, signal);
  }
  async #readFrom(attempt) {
    const extraSeconds = this.#settings.timings.silence * this.#silentConnections++;
    attempt.expectWithin(this.#settings.timings.silence + extraSeconds);
    for await (const records of attempt.result.reads) {
      this.#silentConnections = 0;
      attempt.expectWithin(this.#settings.timings.silence);
      if (records.length > 0) this.#retrier.heard();
      for (const { id, event } of records) {
        if (!event) continue;
        this.#lastEventId = id;
        if (event.type === "start") this.#identify(event.id);
        if (ENDINGS.has(event.type)) return event;
        this.#emit(event);
      }
    }
    throw connectionError("the response ended before the stream did");
  }
  /** A connection rarely outlives a change of network, and a hidden tab's watchdog runs late. */
  #checkAfterWaking(attempt, { type }) {
    if (type === "online") attempt.close("the network changed");
    else if (secondsSince(attempt.heardAt) > this.#settings.timings.heartbeat) {
      attempt.close("nothing came while the tab was hidden");
    }
  }
  #identify(id) {
    if (!id || this.#ticket.id) return;
    this.#ticket.id = id;
    this.#host.onId?.();
    this.#identified.abort();
  }
  #emit(event) {
    if (this.#hasEnded) return;
    if (this.#host.signal.aborted && CONTENT.has(event.type)) {
      this.#hasWithheld = true;
    } else {
      this.#transcript.add(event);
      this.#host.emit(event);
    }
  }
  /** Gives the page its ending, and goes on telling the gateway in the background. */
  async #stop(following) {
    if (!this.#ticket.id && this.#startsSent === 0) this.#leaving.abort();
    const identified = Promise.race([aborted(this.#identified.signal), following]);
    identified.then(() => this.#ticket.id && this.#cancel()).catch(() => {
    });
    const ending = this.#isConnected && await within(STOP_TIMEOUT_SECONDS, following);
    identified.then(() => this.#leaving.abort());
    if (!ending) return this.#transcript.stopped();
    return this.#hasWithheld ? this.#transcript.trim(ending) : ending;
  }
  #cancel() {
    const send2 = (signal) => this.#transport.stop(this.#ticket.id, signal);
    return new Retrier(this.#settings).request(send2);
  }
};

// src/client/checkpoint.js
var VERSION = 2;
var STEPS_KEY = "gateway client steps";
var MAX_REMEMBERED_RUNS = 200;
var LOCK_TIMEOUT_SECONDS = 2;
var SAVE_TIMEOUT_SECONDS = 5;
function newProgress({ request = null, ticket = {}, maxRounds = null }) {
  return {
    version: VERSION,
    id: randomId(),
    owner: null,
    // who began it, as `Api.identify` gives it
    step: 0,
    // how many requests, starts of tools, results and approvals there have been
    request: JSON.parse(JSON.stringify(request && asSent(request))),
    // The page may change its own.
    maxRounds,
    round: 1,
    messages: [],
    // the turns finished so far
    usage: null,
    artifacts: noArtifacts(),
    approvals: [],
    // what this round's request answers
    ticket,
    // this round's generation
    shown: { turns: [], text: "" },
    // what the page has had of it
    interlude: null
    // once it has ended: what the loop waits for, and the answers so far
  };
}
function asSent(request) {
  if (!Array.isArray(request.tools)) return request;
  return { ...request, tools: request.tools.map((tool) => ({ ...tool, idempotent: void 0 })) };
}
function parseCheckpoint(checkpoint) {
  const version = Number(String(checkpoint).match(/^\{"version":(\d+),/)?.[1]);
  if (version === VERSION) return JSON.parse(checkpoint);
  if (version === 1) return fromVersion1(JSON.parse(checkpoint));
  throw new Error("resume takes the string that `save` was given, unchanged");
}
function fromVersion1({ version, produce, ...saved }) {
  const id = saved.ticket.key ?? saved.ticket.id ?? randomId();
  if (saved.interlude) {
    saved.interlude.started = (saved.messages.findLast((turn) => turn.toolCalls)?.toolCalls ?? []).map((call) => call.id).filter((id2) => !saved.interlude.asked.some(({ callId }) => callId === id2));
  }
  return { ...newProgress({}), ...saved, id, artifacts: produce ?? noArtifacts() };
}
var Checkpoints = class {
  #progress;
  #save;
  #locked;
  #released = new AbortController();
  /** `save` is the page's function, if it has one. */
  constructor(progress, save) {
    this.#progress = progress;
    this.#save = save;
    this.#locked = holdLock(this.#lockName, this.#released.signal);
  }
  /** Throws unless this copy of the run may send a request or run a tool. */
  async claim() {
    if (!await this.#hasLock() || this.#isBehind) {
      const message = "this run has gone on in another tab, or further than this checkpoint";
      throw finalError("superseded", message);
    }
  }
  /** Never throws: a `save` that fails is reported like a handler that does. */
  async save() {
    if (this.#isBehind) return;
    const { id, step, ticket } = this.#progress;
    const { capability, ...withoutCredential } = ticket;
    const checkpoint = JSON.stringify({ ...this.#progress, ticket: withoutCredential });
    const saving = Promise.resolve().then(() => this.#save?.(checkpoint));
    await within(SAVE_TIMEOUT_SECONDS, saving.catch(report));
    recordStep(id, step);
  }
  release() {
    this.#released.abort();
  }
  async #hasLock() {
    if (await within(LOCK_TIMEOUT_SECONDS, this.#locked)) return true;
    const { pending } = await navigator.locks.query();
    return !pending.some(({ name }) => name === this.#lockName) && this.#locked;
  }
  get #lockName() {
    return `gateway client ${this.#progress.id}`;
  }
  get #isBehind() {
    return loadSteps().get(this.#progress.id) > this.#progress.step;
  }
};
function holdLock(name, signal) {
  return new Promise((resolve) => {
    const hold = () => {
      resolve(true);
      return aborted(signal);
    };
    const locks = globalThis.navigator?.locks;
    if (locks) locks.request(name, { signal }, hold).catch(() => resolve(true));
    else resolve(true);
  });
}
function loadSteps() {
  try {
    return new Map(JSON.parse(localStorage.getItem(STEPS_KEY)));
  } catch {
    return /* @__PURE__ */ new Map();
  }
}
function recordStep(id, step) {
  const steps = loadSteps();
  if (step <= (steps.get(id) ?? 0)) return;
  steps.delete(id);
  try {
    const latest = [...steps, [id, step]].slice(-MAX_REMEMBERED_RUNS);
    localStorage.setItem(STEPS_KEY, JSON.stringify(latest));
  } catch {
  }
}
function report(error) {
  queueMicrotask(() => {
    throw error;
  });
}

// src/client/fetch-transport.js
var SLOW_UPLOAD_BYTES_PER_SECOND = 2e4;
var FetchTransport = class {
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
      grace: headers.get("x-grace-seconds")
    });
    return { id: headers.get("location")?.split("/").pop(), reads: recordsOf(body) };
  }
};
async function* recordsOf(body) {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let unfinished = "";
  let id, data;
  for (; ; ) {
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

// src/client/loop.js
var NOT_RUN = "not run: the loop ended first";
var INTERRUPTED = "the tool was interrupted, and its outcome is not known; it was not run again";
var RESETS = /* @__PURE__ */ new Set(["reset", "agent.trip.reset"]);
var Loop = class {
  #progress;
  #page;
  #stream;
  /**
   * `page` has `tools` and `approve`. `stream` has the `signal` for Stop, `emit`, `generate`, and
   * `checkpoints` if the run is saved.
   */
  constructor(progress, page, stream) {
    this.#progress = progress;
    this.#page = page;
    this.#stream = stream;
  }
  /** Returns the last round's ending. */
  async run() {
    try {
      return await this.#runRounds();
    } catch (error) {
      this.#closeCalls(error?.code === "superseded");
      throw error;
    }
  }
  async #runRounds() {
    const progress = this.#progress;
    for (; ; ) {
      progress.interlude ??= await this.#generate();
      const { ending } = progress.interlude;
      if (progress.maxRounds === null) return ending;
      if (ending.finishReason === "approval" && !this.#page.approve) {
        await this.#answerCalls();
        return ending;
      }
      if (!this.#wantsAnother(ending)) {
        this.#closeCalls();
        return ending;
      }
      this.#checkRounds();
      await this.#save();
      await this.#answerCalls();
      const { approvals } = progress.interlude;
      Object.assign(progress, {
        round: progress.round + 1,
        ticket: {},
        interlude: null,
        approvals
      });
    }
  }
  async #generate() {
    const progress = this.#progress;
    const request = progress.round === 1 ? progress.request : continued(progress);
    const transcript = new Transcript();
    const asked = [];
    this.#save();
    const stopListening = onHide(() => this.#recordShown(transcript) && this.#save());
    try {
      const ending = await this.#stream.generate(request, progress.ticket, {
        issueTicket: () => this.#issueTicket(),
        onId: () => this.#save(),
        onEvent: (event) => {
          transcript.add(event);
          if (event.type === "agent.tool.approval") asked.push(event);
          if (RESETS.has(event.type)) progress.shown = { turns: [], text: "" };
        }
      });
      this.#addEnding(ending, transcript);
      const { files, ...rest } = ending;
      return { ending: rest, asked, started: [], results: [], approvals: [] };
    } catch (error) {
      if (this.#recordShown(transcript)) await this.#save();
      this.#keepShown();
      throw error;
    } finally {
      stopListening();
    }
  }
  /** Every copy of a run gives a round the same key, so the gateway answers it only once. */
  async #issueTicket() {
    const { id, round, ticket } = this.#progress;
    await this.#claim();
    if (this.#stream.signal.aborted) return;
    Object.assign(ticket, { key: `${id}-${round}`, sentAt: Date.now() });
    await this.#saveStep();
  }
  #addEnding(ending, transcript) {
    const progress = this.#progress;
    const { usage, totalUsage } = ending;
    progress.messages.push(...turnsOf(ending));
    progress.artifacts = addArtifacts(progress.artifacts, ending, turnsOf(ending));
    if (totalUsage || progress.totalUsage) {
      progress.totalUsage = addUsage(progress.totalUsage ?? progress.usage, totalUsage ?? usage);
    }
    progress.usage = addUsage(progress.usage, usage);
    progress.shown = { turns: [], text: ending.code ? transcript.unfinishedText : "" };
    if (ending.code === "invalid_request") progress.approvals = [];
    if (ending.code === "abandoned") this.#keepShown();
  }
  /** Records what the page has had of this round, unless it had more before a reload. */
  #recordShown({ turns, unfinishedText: text }) {
    const size = (shown) => shown.turns.length + textLength(shown.turns) + shown.text.length;
    const isMore = size({ turns, text }) > size(this.#progress.shown);
    if (isMore) this.#progress.shown = { turns, text };
    return isMore;
  }
  /** Adds a round that an absence has cut short to the history, so that the page can go on. */
  #keepShown() {
    const { messages, shown } = this.#progress;
    messages.push(...shown.turns);
    if (shown.text) messages.push({ role: "assistant", content: shown.text });
  }
  async #claim() {
    const { checkpoints, signal } = this.#stream;
    if (checkpoints && !signal.aborted) await Promise.race([checkpoints.claim(), aborted(signal)]);
  }
  async #save() {
    const { checkpoints, signal } = this.#stream;
    if (checkpoints && !signal.aborted) await Promise.race([checkpoints.save(), aborted(signal)]);
  }
  /** Saves a step that no other copy of the run may take again. */
  #saveStep() {
    this.#progress.step++;
    return this.#save();
  }
  #wantsAnother({ finishReason }) {
    if (finishReason === "tool_calls") return this.#openCalls().length > 0;
    return finishReason === "pause" || finishReason === "approval";
  }
  #checkRounds() {
    const { round, maxRounds } = this.#progress;
    if (round < maxRounds || this.#stream.signal.aborted) return;
    const message = `the model still wanted to go on after ${round} rounds; raise maxRounds`;
    throw finalError("max_rounds", message);
  }
  #openCalls() {
    const calls = /* @__PURE__ */ new Map();
    for (const message of this.#progress.messages) {
      for (const call of message.toolCalls ?? []) calls.set(call.id, call);
      if (message.role === "tool") calls.delete(message.callId);
    }
    return [...calls.values()];
  }
  /**
   * Gives every call a result, run or not, so that `messages` can always be sent back. If this copy
   * of the run is superseded, another may have run any of them.
   */
  #closeCalls(isSuperseded = false) {
    const { messages, approvals, ticket, interlude } = this.#progress;
    for (const call of this.#openCalls()) {
      const result = interlude?.results.find(({ callId }) => callId === call.id);
      const mayHaveRun = ticket.key && approvals.some((a) => a.callId === call.id && a.approved);
      let content = mayHaveRun ? "approved, but its result never came" : NOT_RUN;
      if (isSuperseded || interlude?.started.includes(call.id)) content = INTERRUPTED;
      messages.push(result ?? this.#report(call, { content, isError: true }));
    }
  }
  /** Runs the calls together. Their results join the history in the order of the calls. */
  async #answerCalls() {
    await this.#claim();
    const { messages, interlude } = this.#progress;
    const { asked, results, approvals } = interlude;
    const find = (list, call) => list.find(({ callId }) => callId === call.id);
    const calls = this.#openCalls().filter((call) => !find(asked, call));
    const unanswered = calls.filter((call) => !find(results, call));
    const interrupted = new Set(interlude.started);
    if (unanswered.some(({ id }) => !interrupted.has(id))) {
      interlude.started = calls.map(({ id }) => id);
      await this.#saveStep();
    }
    const running = unanswered.map(async (call) => {
      results.push(this.#report(call, await this.#runTool(call, interrupted.has(call.id))));
      await this.#saveStep();
    });
    const deciding = (this.#page.approve ? asked : []).map(async (question) => {
      if (find(approvals, { id: question.callId })) return;
      approvals.push(await this.#decide(question));
      await this.#saveStep();
    });
    await Promise.all([...running, ...deciding]);
    messages.push(...calls.map((call) => find(results, call)));
  }
  async #runTool({ id, name, input }, wasInterrupted) {
    const { signal } = this.#stream;
    try {
      const tool = this.#page.tools?.find((tool2) => tool2.name === name);
      if (wasInterrupted && (signal.aborted || !tool?.idempotent)) throw new Error(INTERRUPTED);
      if (signal.aborted) throw new Error(NOT_RUN);
      if (!tool?.run) throw new Error(`this page has no tool named ${name} to run`);
      const output = await this.#unlessStopped(
        tool.run(structuredClone(input), { callId: id, signal })
      );
      return { content: typeof output === "string" ? output : JSON.stringify(output) ?? "" };
    } catch (error) {
      return { content: messageOf(error), isError: true };
    }
  }
  /** Asks the page about a call. Anything but a clear yes is a denial, a throw included. */
  async #decide({ callId, name, input }) {
    const { signal } = this.#stream;
    try {
      signal.throwIfAborted();
      const call = { callId, name, input: structuredClone(input) };
      const answer = await this.#unlessStopped(this.#page.approve(call, { signal }));
      return { callId, approved: (answer?.approved ?? answer) === true, reason: answer?.reason };
    } catch (error) {
      return { callId, approved: false, reason: messageOf(error) };
    }
  }
  #unlessStopped(promise) {
    const abandon = () => Promise.reject(new Error("stopped before it finished"));
    return Promise.race([promise, aborted(this.#stream.signal).then(abandon)]);
  }
  #report({ id: callId, name, input }, outcome) {
    this.#stream.emit({ type: "tool-result", callId, name, input, ...outcome });
    return { role: "tool", callId, ...outcome };
  }
};
function continued({ request, messages: turns, approvals }) {
  const { prompt, messages, toolChoice, approvals: answered, ...rest } = request;
  const history = [...prompt ? [{ role: "user", content: prompt }] : [], ...messages ?? []];
  return {
    ...rest,
    messages: [...history, ...turns],
    // A forced choice is for the first round only, or the model could never answer.
    ...toolChoice === "none" && { toolChoice },
    ...approvals.length > 0 && { approvals }
  };
}

// src/client/partial-json.js
var IN_STRING = /[^"\\]+|"|\\[^u]|\\u(?!d[89ab]).{4}|\\u.{4}(?:\\u.{4}|(?=[^\\]|\\[^u]))/isy;
var OUTSIDE_STRING = /([^\s,:"[\]{}]+)|[\s,:]+|./sy;
var PartialJson = class {
  #root;
  #isInIntro;
  #open = [];
  // the objects and arrays not yet closed
  #key = null;
  // where the next value goes in the innermost of them
  #string = null;
  // the string being read
  #literal = "";
  // the number, true, false or null being read
  #unread = "";
  // an escape that the last fragment cut in two
  #finished = false;
  /** `root` is an empty object or array. With `skipsIntro`, a code fence may come before it. */
  constructor(root, { skipsIntro = false } = {}) {
    this.#root = root;
    this.#isInIntro = skipsIntro;
  }
  /** Reads the next piece of the JSON, and returns the value so far. */
  feed(fragment) {
    const text = this.#unread + fragment;
    let at = this.#isInIntro ? text.indexOf(this.#opener) : 0;
    if (at < 0) return this.#root;
    this.#isInIntro = false;
    try {
      while (!this.#finished) {
        const pattern = this.#string === null ? OUTSIDE_STRING : IN_STRING;
        pattern.lastIndex = at;
        const [token, literal] = pattern.exec(text) ?? [];
        if (!token) break;
        at += token.length;
        if (this.#string !== null) this.#inString(token);
        else if (literal) this.#literal += literal;
        else this.#punctuation(token);
      }
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      this.#finished = true;
    }
    this.#unread = this.#finished ? "" : text.slice(at);
    return this.#root;
  }
  get #opener() {
    return Array.isArray(this.#root) ? "[" : "{";
  }
  #inString(token) {
    if (token !== '"') this.#string += token[0] === "\\" ? JSON.parse(`"${token}"`) : token;
    const isKey = this.#key === null;
    if (!isKey) this.#put(this.#string);
    if (token !== '"') return;
    if (isKey) this.#key = this.#string;
    else this.#advance();
    this.#string = null;
  }
  #punctuation(token) {
    if (this.#literal) {
      this.#put(JSON.parse(this.#literal));
      this.#literal = "";
      this.#advance();
    }
    if (token === '"') {
      if (this.#open.length === 0) throw new SyntaxError("a string outside the object");
      this.#string = "";
      this.#inString("");
    } else if (token === "{" || token === "[") {
      const isRoot = token === this.#opener && this.#open.length === 0;
      const container = isRoot ? this.#root : token === "{" ? {} : [];
      if (!isRoot) this.#put(container);
      this.#open.push(container);
      this.#advance();
    } else if (token === "}" || token === "]") {
      this.#open.pop();
      this.#finished = this.#open.length === 0;
      this.#advance();
    }
  }
  #put(value) {
    if (this.#key === null) throw new SyntaxError("a value with no key");
    const property = { value, writable: true, enumerable: true, configurable: true };
    Object.defineProperty(this.#open.at(-1), this.#key, property);
  }
  #advance() {
    const container = this.#open.at(-1);
    this.#key = Array.isArray(container) ? container.length : null;
  }
};
var ARGUMENTS = /* @__PURE__ */ new Set(["tool-args", "agent.tool.streaming"]);
var TEXTS = /* @__PURE__ */ new Set(["delta", "agent.trip.streaming"]);
var FRESH_STARTS = /* @__PURE__ */ new Set(["start", "reset", "agent.trip.started", "agent.trip.reset"]);
var RECOVERIES = /* @__PURE__ */ new Set(["recovered", "agent.trip.recovered"]);
var PartialValues = class {
  #schema;
  #answer = null;
  #callsByRun = /* @__PURE__ */ new Map();
  /** `schema` is the request's `responseSchema`, if it has one. */
  constructor(schema) {
    this.#schema = schema;
  }
  add(event) {
    const { type, runId, rootRunId, callId } = event;
    if (FRESH_STARTS.has(type) || RECOVERIES.has(type)) this.#callsByRun.delete(runId);
    if (ARGUMENTS.has(type)) {
      if (!this.#callsByRun.has(runId)) this.#callsByRun.set(runId, /* @__PURE__ */ new Map());
      const calls = this.#callsByRun.get(runId);
      if (!calls.has(callId)) calls.set(callId, new PartialJson({}));
      event.partialInput = calls.get(callId).feed(event.delta);
    } else if (this.#schema && runId === rootRunId) {
      if (FRESH_STARTS.has(type)) this.#answer = null;
      if (!TEXTS.has(type)) return;
      this.#answer ??= new PartialJson(this.#schema.type === "array" ? [] : {}, {
        skipsIntro: true
      });
      event.partialObject = this.#answer.feed(event.content ?? event.delta);
    }
  }
};

// src/client/stream.js
var FAILURES = /* @__PURE__ */ new Set(["error", "agent.error"]);
var RESUMABLE_CODES = /* @__PURE__ */ new Set(["connection", "client", "unauthorized"]);
var Stream = class {
  #events = [];
  #listeners = /* @__PURE__ */ new Set();
  #stopping = new AbortController();
  #partialValues = new PartialValues();
  #transcript = new Transcript();
  #progress = newProgress({});
  #settings;
  #api;
  id;
  /** `begin` gives the loop's progress. If it throws, the stream fails. */
  constructor(settings, begin, { signal, ...options }) {
    const stop = () => this.stop();
    const forget = () => signal?.removeEventListener("abort", stop);
    if (signal?.aborted) stop();
    signal?.addEventListener("abort", stop);
    this.#settings = settings;
    this.#api = new Api(settings.base, settings.token);
    this.result = this.#settle(begin, options);
    this.result.then(forget, forget);
  }
  get messages() {
    return this.#progress.messages;
  }
  get text() {
    return this.#transcript.text;
  }
  on(handlers) {
    const listener = (event) => {
      const handler = handlers[event.type] ?? (FAILURES.has(event.type) && handlers.error);
      for (const call of [handler, handlers["*"]]) if (call) queueMicrotask(() => call(event));
    };
    this.#events.forEach(listener);
    this.#listeners.add(listener);
    return this;
  }
  async *[Symbol.asyncIterator]() {
    let next = 0;
    let wake = () => {
    };
    let settled = false;
    const listener = () => wake();
    const finish = () => {
      settled = true;
      wake();
    };
    this.#listeners.add(listener);
    this.result.then(finish, finish);
    try {
      while (next < this.#events.length || !settled) {
        if (next < this.#events.length) yield this.#events[next++];
        else await new Promise((resolve) => wake = () => resolve(null));
      }
      await this.result;
    } finally {
      this.#listeners.delete(listener);
      if (!settled) this.stop();
    }
  }
  stop() {
    this.#stopping.abort();
  }
  async #settle(begin, options) {
    let progress, ending, cause;
    try {
      progress = begin();
      ending = await this.#run(progress, options);
    } catch (error) {
      cause = error;
      ending = errorEvent(error);
      this.#emit(ending);
    }
    const { usage, totalUsage, messages, artifacts, shown } = this.#progress;
    const outcome = { ...ending, ...artifacts, usage, ...totalUsage && { totalUsage }, messages };
    if (FAILURES.has(ending.type)) {
      const resumable = Boolean(progress && cause && RESUMABLE_CODES.has(ending.code));
      throw new GatewayError({ ...outcome, text: shown.text, resumable }, { cause });
    }
    const text = messages.filter((turn) => turn.role === "assistant").at(-1)?.content ?? "";
    return { ...outcome, text };
  }
  async #run(progress, { save, isResumed, ...page }) {
    if (!progress.owner) this.#progress = progress;
    await null;
    if (progress.owner || save && progress.request) await this.#checkOwner(progress);
    if (isResumed) this.#emit({ type: "resumed", messages: [...this.messages] });
    this.#partialValues = new PartialValues(progress.request?.responseSchema);
    const checkpoints = (save || isResumed) && new Checkpoints(this.#progress, save);
    try {
      return await new Loop(this.#progress, page, {
        signal: this.#stopping.signal,
        checkpoints,
        emit: (event) => this.#emit(event),
        generate: (...args) => this.#generate(...args)
      }).run();
    } finally {
      if (checkpoints) checkpoints.release();
    }
  }
  /** Binds a run to the page's user. Nothing of a run that is bound is shown to anyone else. */
  async #checkOwner(progress) {
    const { signal } = this.#stopping;
    const retrier = new Retrier(this.#settings, signal, (event) => this.#emit(event));
    let user;
    try {
      user = await retrier.request((signal2) => this.#api.identify(signal2));
    } catch (error) {
      if (!signal.aborted) throw error;
      this.#progress.ticket.id = progress.ticket.id;
      return;
    }
    retrier.connected();
    if (progress.owner && !user) throw finalError("unauthorized", "sign in to resume this run");
    if (progress.owner && progress.owner !== user) {
      throw finalError("forbidden", "this checkpoint belongs to another user");
    }
    this.#progress = Object.assign(progress, { owner: user });
  }
  #generate(request, ticket, { onEvent, ...host }) {
    const settings = this.#settings;
    const api = ticket.capability ? new Api(settings.base, ticket.capability) : this.#api;
    return new Generation(new FetchTransport(api, request, settings.timings), settings, ticket, {
      ...host,
      signal: this.#stopping.signal,
      emit: (event) => {
        onEvent(event);
        this.#emit(event);
      }
    }).read();
  }
  #emit(event) {
    if (event.type === "start") this.id = event.id;
    this.#partialValues.add(event);
    this.#transcript.add(event);
    this.#events.push(event);
    for (const listener of this.#listeners) listener(event);
  }
};

// src/client/timings.js
var DEFAULT_HEARTBEAT_SECONDS = 15;
var DEFAULT_GRACE_SECONDS = 330;
var DEFAULT_RETENTION_SECONDS = 330;
var Timings = class {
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
};

// src/client/index.js
var Gateway = class {
  #settings;
  constructor({
    url = new URL(".", import.meta.url),
    token = void 0,
    idleTimeoutSeconds = void 0,
    maxReconnects = Infinity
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
  run(request, { maxRounds = 5, attach = void 0, ...options } = {}) {
    if (!(maxRounds >= 1)) throw new RangeError(`maxRounds should be 1 or more, not ${maxRounds}`);
    const begin = () => newProgress({
      request,
      ticket: attach ? parseAddress(attach) : {},
      maxRounds: Math.min(maxRounds, Number.MAX_SAFE_INTEGER)
      // JSON has no Infinity
    });
    return new Stream(this.#settings, begin, { ...options, tools: request.tools });
  }
  resume(checkpoint, { attach = void 0, ...options } = {}) {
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
};
export {
  Gateway,
  GatewayError
};
