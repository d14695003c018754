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

// src/client/artifacts.js
function shifted({ start, end, ...citation }, offset) {
  return { ...citation, start: start + offset, end: end + offset };
}
function textLength(turns) {
  const answers = turns.filter(({ role }) => role === "assistant");
  return answers.reduce((sum, { content }) => sum + content.length, 0);
}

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

// src/client/follow.js
var ANSWER_TYPES = ["reasoning", "usage", "source", "citation", "provider-tool", "file"];
var EVENT_TYPES = [
  ...["start", "delta", "tool-args", "tool-call", "reset", "recovered", "done", "error"],
  ...ANSWER_TYPES,
  ...["starting", "completed", "error"].map((name) => `agent.${name}`),
  ...["started", "streaming", "reset", "recovered", "completed", ...ANSWER_TYPES].map(
    (name) => `agent.trip.${name}`
  ),
  ...["streaming", "calling", "approval", "called", "failed"].map((name) => `agent.tool.${name}`)
];
var STREAM_ROUTE = /\/v1\/stream(?:s\/([^/]+))?$/;
function follow(address, onEvent) {
  const url = withQuery(address, { ping: true });
  const timings = new Timings();
  const stopping = new AbortController();
  const transcript = new Transcript();
  const ticket = { id: url.pathname.match(STREAM_ROUTE)?.[1] };
  const key = url.searchParams.get("idempotencyKey") ?? randomId();
  const emit = (event) => queueMicrotask(() => {
    transcript.add(event);
    onEvent(event);
  });
  const transport = new EventSourceTransport(url, timings);
  new Generation(transport, { timings, maxReconnects: Infinity }, ticket, {
    signal: stopping.signal,
    emit,
    issueTicket: () => Object.assign(ticket, { key, sentAt: Date.now() })
  }).read().catch((error) => emit(errorEvent(error)));
  return {
    get text() {
      return transcript.text;
    },
    stop: () => stopping.abort()
  };
}
var EventSourceTransport = class {
  uploadSeconds = 0;
  #url;
  #timings;
  constructor(url, timings) {
    this.#url = url;
    this.#timings = timings;
  }
  async prepare() {
  }
  start(query, signal) {
    return this.#open(withQuery(this.#url, query), signal);
  }
  resume(id, lastEventId, signal) {
    return this.#open(withQuery(this.#url, { lastEventId }), signal);
  }
  stop(id, signal) {
    const path = this.#url.pathname.replace(STREAM_ROUTE, `/v1/streams/${id}`);
    return sendStop(new URL(path, this.#url), this.#url.searchParams.get("token"), signal);
  }
  async #open(url, signal) {
    const source = new EventSource(url);
    signal.addEventListener("abort", () => source.close());
    const reads = this.#recordsOf(source, signal);
    const { type } = await new Promise((resolve) => source.onopen = source.onerror = resolve);
    if (type === "open") return { reads };
    const wasAnswered = source.readyState === EventSource.CLOSED;
    source.close();
    if (wasAnswered) await fetchOk(new Request(url, { method: "HEAD", signal }));
    throw connectionError("cannot reach the gateway, or this page's origin is not allowed");
  }
  #recordsOf(source, signal) {
    const records = [];
    let hasDropped = false;
    let wake = () => {
    };
    const receive = ({ data, lastEventId }) => {
      const event = data && JSON.parse(data);
      if (!event)
        hasDropped = true;
      else if (event.type !== "ping") records.push({ id: lastEventId, event });
      else {
        this.#timings.learn({ heartbeat: event.heartbeatSeconds });
        records.push({});
      }
      wake();
    };
    for (const type of ["ping", ...EVENT_TYPES]) source.addEventListener(type, receive);
    signal.addEventListener("abort", () => wake());
    return (async function* () {
      while (records.length > 0 || !hasDropped) {
        signal.throwIfAborted();
        if (records.length > 0) yield records.splice(0);
        else await new Promise((resolve) => wake = resolve);
      }
    })();
  }
};
export {
  follow
};
