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

// src/client/waiting.js
var LONGEST_TIMEOUT = 2 ** 31 - 1;
function after(seconds, callback) {
  return setTimeout(callback, Math.min(seconds * 1e3, LONGEST_TIMEOUT));
}
function aborted(signal) {
  return new Promise((resolve) => {
    if (signal.aborted) resolve(void 0);
    signal.addEventListener("abort", () => resolve(void 0));
  });
}
function within(seconds, promise) {
  let timer;
  const timeout = new Promise((resolve) => timer = after(seconds, resolve));
  return Promise.race([promise, timeout]).finally(() => clearTimeout(timer));
}
function onWake(callback) {
  const { document } = globalThis;
  const ifVisible = (event) => document.hidden || callback(event);
  globalThis.addEventListener?.("online", callback);
  document?.addEventListener("visibilitychange", ifVisible);
  return () => {
    globalThis.removeEventListener?.("online", callback);
    document?.removeEventListener("visibilitychange", ifVisible);
  };
}

// src/client/http.js
var TOKEN_TIMEOUT_SECONDS = 5;
var Http = class {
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
      this.#token = await within(
        TOKEN_TIMEOUT_SECONDS,
        asking.catch(() => {
        })
      ) ?? earlier;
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
    throw connectionError(notTheGateway(response));
  }
  async json(path) {
    await this.refreshToken();
    return (await this.send(path)).json();
  }
  async #askForToken() {
    const source = this.#source;
    return typeof source === "function" ? source() : source;
  }
};
function parseAddress(idOrUrl) {
  const [path, query] = String(idOrUrl).split("?");
  const id = path.split("/").pop();
  if (!idOrUrl || !/^[\w-][\w.-]*$/.test(id)) throw new Error("expected a stream's id or url");
  return { id, capability: new URLSearchParams(query).get("token") };
}
async function fetchOk(url, token, options) {
  const headers = { ...options.headers, ...token && { authorization: `Bearer ${token}` } };
  const request = new Request(url, { ...options, headers, cache: "no-store" });
  const response = await fetch(request).catch(
    failAs("cannot reach the gateway, or this page's origin is not in its server.cors_origins")
  );
  if (response.ok) return response;
  const refusal = (await response.json().catch(() => null))?.error;
  if (typeof refusal?.retryable === "boolean") throw new GatewayError(refusal);
  const { status } = response;
  throw new GatewayError({
    code: "connection",
    message: notTheGateway(response),
    retryable: status >= 500 || status === 408 || status === 429
  });
}
function notTheGateway({ status }) {
  return `something other than the gateway answered with HTTP ${status}`;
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
  /** The turn that is being written, as a list of one or none. */
  get unfinished() {
    return this.#isWriting && this.text ? [{ role: "assistant", content: this.text }] : [];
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
    const messages = [...this.turns, ...this.unfinished];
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

// src/client/loop.js
var CHECKPOINT_VERSION = 1;
function newProgress({ request = null, ticket = {}, maxRounds = null }) {
  return {
    version: CHECKPOINT_VERSION,
    request: JSON.parse(JSON.stringify(request)),
    // the page may go on to change its own
    maxRounds,
    round: 1,
    messages: [],
    // the turns finished so far
    usage: null,
    produce: noArtifacts(),
    approvals: [],
    // what this round's request answers
    ticket,
    // this round's generation
    interlude: null
    // once that has ended: what it waits for, and the answers so far
  };
}
function parseCheckpoint(checkpoint) {
  if (String(checkpoint).startsWith(`{"version":${CHECKPOINT_VERSION},`))
    return JSON.parse(checkpoint);
  throw new Error("resume takes the string that `save` was given, unchanged");
}
var Loop = class {
  #progress;
  #page;
  #stream;
  /** `page` has `tools` and `approve`. `stream` has `signal`, `emit`, `save` and `generate`. */
  constructor(progress, page, stream) {
    this.#progress = progress;
    this.#page = page;
    this.#stream = stream;
  }
  /** Returns the last round's ending. */
  async run() {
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
      this.#stream.save();
      await null;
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
    const asked = [];
    const note = (event) => event.type === "agent.tool.approval" && asked.push(event);
    const request = progress.round === 1 ? progress.request : continued(progress);
    this.#stream.save();
    try {
      const ending = await this.#stream.generate(progress.ticket, request, note);
      progress.messages.push(...turnsOf(ending));
      progress.usage = addUsage(progress.usage, ending.usage);
      progress.produce = addArtifacts(progress.produce, ending, turnsOf(ending));
      const { files, ...rest } = ending;
      return { ending: rest, asked, results: [], approvals: [] };
    } catch (error) {
      this.#closeCalls();
      throw error;
    }
  }
  #wantsAnother({ finishReason }) {
    if (finishReason === "tool_calls") return this.#openCalls().length > 0;
    return finishReason === "pause" || finishReason === "approval";
  }
  #checkRounds() {
    const { round, maxRounds } = this.#progress;
    if (round < maxRounds || this.#stream.signal.aborted) return;
    this.#closeCalls();
    const message = `the model still wanted to go on after ${round} rounds; raise maxRounds`;
    throw new GatewayError({ code: "max_rounds", message, retryable: false });
  }
  #openCalls() {
    const calls = /* @__PURE__ */ new Map();
    for (const message of this.#progress.messages) {
      for (const call of message.toolCalls ?? []) calls.set(call.id, call);
      if (message.role === "tool") calls.delete(message.callId);
    }
    return [...calls.values()];
  }
  /** Every call gets a result, run or not, so that `messages` can always be sent back. */
  #closeCalls() {
    const { messages, approvals, ticket } = this.#progress;
    for (const call of this.#openCalls()) {
      const mayHaveRun = ticket.key && approvals.some((a) => a.callId === call.id && a.approved);
      const content = mayHaveRun ? "approved, but its result never came" : "not run: the loop ended first";
      messages.push(this.#report(call, { content, isError: true }));
    }
  }
  /** The calls run together, and their results join the history in the order of the calls. */
  async #answerCalls() {
    const { messages, interlude } = this.#progress;
    const { asked, results, approvals } = interlude;
    const find = (list, call) => list.find(({ callId }) => callId === call.id);
    const calls = this.#openCalls().filter((call) => !find(asked, call));
    const running = calls.map(async (call) => {
      if (find(results, call)) return;
      results.push(this.#report(call, await this.#runTool(call)));
      this.#stream.save();
    });
    const deciding = (this.#page.approve ? asked : []).map(async (question) => {
      if (find(approvals, { id: question.callId })) return;
      approvals.push(await this.#decide(question));
      this.#stream.save();
    });
    await Promise.all([...running, ...deciding]);
    messages.push(...calls.map((call) => find(results, call)));
  }
  async #runTool({ id, name, input }) {
    const { signal } = this.#stream;
    try {
      if (signal.aborted) throw new Error("not run: the loop ended first");
      const tool = this.#page.tools?.find((tool2) => tool2.name === name);
      if (!tool?.run) throw new Error(`this page has no tool named ${name} to run`);
      const output = await this.#unlessStopped(
        tool.run(structuredClone(input), { callId: id, signal })
      );
      return { content: typeof output === "string" ? output : JSON.stringify(output) ?? "" };
    } catch (error) {
      return { content: messageOf(error), isError: true };
    }
  }
  /** Anything but a clear yes is a denial, a throw included. */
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

// src/client/timings.js
var DEFAULT_HEARTBEAT_SECONDS = 15;
var DEFAULT_GRACE_SECONDS = 30;
var DEFAULT_RETENTION_SECONDS = 300;
var SLOW_PACE_SECONDS = 10;
var Timings = class {
  heartbeat = DEFAULT_HEARTBEAT_SECONDS;
  grace = DEFAULT_GRACE_SECONDS;
  #idleTimeout;
  constructor(idleTimeout) {
    this.#idleTimeout = idleTimeout;
  }
  learn(headers) {
    this.heartbeat = Number(headers.get("x-heartbeat-seconds") ?? this.heartbeat);
    this.grace = Number(headers.get("x-grace-seconds") ?? this.grace);
  }
  /** How long a live connection can be silent. */
  get silence() {
    return this.#idleTimeout ?? this.heartbeat + Math.max(this.heartbeat / 3, 0.5);
  }
  /** The longest time between two attempts, while the answer can still be saved. */
  get pace() {
    return Math.min(Math.max(this.grace / 30, 0.1), SLOW_PACE_SECONDS);
  }
};
var Backoff = class {
  attempt = 0;
  // failures in a row, with nothing heard between them
  #failingSince = null;
  #disconnectedSince = null;
  #timings;
  #maxAttempts;
  constructor(timings, maxAttempts) {
    this.#timings = timings;
    this.#maxAttempts = maxAttempts;
  }
  /** The gateway has a reader again, so the next outage gets a whole grace period. */
  connected() {
    this.#disconnectedSince = null;
  }
  heard() {
    this.attempt = 0;
    this.#failingSince = null;
  }
  /** Throws if it is time to give up: by then even a finished answer is no longer kept. */
  failed(cause) {
    this.#failingSince ??= Date.now();
    this.#disconnectedSince ??= Date.now();
    const limit = Math.max(DEFAULT_RETENTION_SECONDS, this.#timings.grace);
    if (this.attempt >= this.#maxAttempts || secondsSince(this.#failingSince) > limit) {
      const message = `gave up after ${this.attempt} attempts to reconnect: ${cause.message}`;
      throw connectionError(message, cause);
    }
    this.attempt++;
  }
  async wait(signal) {
    const { grace, pace } = this.#timings;
    const longest = secondsSince(this.#disconnectedSince) < grace ? pace : SLOW_PACE_SECONDS;
    const seconds = Math.min(0.05 * 2 ** this.attempt, longest) * (1 - Math.random() / 4);
    let stopListening;
    const woken = new Promise((resolve) => stopListening = onWake(resolve));
    if (await within(seconds, Promise.race([woken, aborted(signal)]))) {
      this.#failingSince = this.#disconnectedSince = null;
    }
    stopListening();
  }
};
function secondsSince(time) {
  return (Date.now() - time) / 1e3;
}

// src/client/connection.js
async function connect(send, { timings, signal, headStart, onSlow = () => {
} }) {
  const attempts = /* @__PURE__ */ new Set();
  let timer, stopListening, winner;
  try {
    winner = await new Promise((resolve, reject) => {
      const attempt = (seconds) => {
        const connection = new Connection(timings, signal);
        attempts.add(connection);
        return connection.open(send, seconds).then(() => resolve(connection));
      };
      const sendSpare = () => {
        if (attempts.size === 1) onSlow();
        attempt(2 * timings.pace).catch((error) => error.code === "connection" || reject(error));
        clearTimeout(timer);
        timer = after(timings.pace, sendSpare);
      };
      attempt(headStart + 2 * timings.silence).catch(reject);
      timer = after(headStart, sendSpare);
      stopListening = onWake(({ type }) => (type === "online" || attempts.size > 1) && sendSpare());
    });
    return winner;
  } finally {
    clearTimeout(timer);
    stopListening();
    for (const connection of attempts) if (connection !== winner) connection.close();
  }
}
var Connection = class {
  response;
  #controller = new AbortController();
  #timings;
  #leaving;
  #watchdog;
  #heardAt;
  constructor(timings, leaving) {
    this.#timings = timings;
    this.#leaving = leaving;
    leaving.addEventListener("abort", () => this.close(), { signal: this.#controller.signal });
  }
  async open(send, seconds) {
    const { signal } = this.#controller;
    this.#leaving.throwIfAborted();
    this.#expectWithin(seconds);
    this.response = await new Promise((resolve, reject) => {
      signal.addEventListener("abort", () => reject(signal.reason));
      send(signal).then(resolve, reject);
    });
  }
  /** Calls `onRecord(id, event)` until that returns a value, and `onHeartbeat` in between. */
  async read(onRecord, onHeartbeat) {
    const stopListening = onWake((event) => this.#checkAfter(event));
    let id, data;
    try {
      this.#expectWithin(this.#timings.silence);
      for await (const lines of linesOf(this.response)) {
        this.#expectWithin(this.#timings.silence);
        for (const line of lines) {
          if (line.startsWith(":")) onHeartbeat();
          else if (line.startsWith("id: ")) id = line.slice(4);
          else if (line.startsWith("data: ")) data = line.slice(6);
          else if (line === "" && data) {
            const value = onRecord(id, JSON.parse(data));
            if (value) return value;
            data = "";
          }
        }
      }
      throw connectionError("the response ended before the stream did");
    } finally {
      stopListening();
      this.close();
    }
  }
  close(reason = "the connection was closed") {
    clearTimeout(this.#watchdog);
    this.#controller.abort(connectionError(reason));
  }
  #expectWithin(seconds) {
    this.#heardAt = Date.now();
    clearTimeout(this.#watchdog);
    this.#watchdog = after(seconds, () => this.close(`nothing came for ${seconds} s`));
  }
  /** A connection rarely outlives a change of network, and a hidden tab's watchdog runs late. */
  #checkAfter({ type }) {
    if (type === "online") this.close("the network changed");
    else if (secondsSince(this.#heardAt) > this.#timings.heartbeat) {
      this.close("nothing came while the tab was hidden");
    }
  }
};
async function* linesOf(response) {
  const reader = response.body.getReader();
  const decoder = new TextDecoder();
  let unfinished = "";
  for (; ; ) {
    const { done, value } = await reader.read().catch(failAs("the connection dropped"));
    if (done) return;
    const lines = decoder.decode(value, { stream: true }).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    yield lines;
  }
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
var REPEAT_WINDOW_SECONDS = 60;
var STOP_TIMEOUT_SECONDS = 0.5;
var Generation = class {
  #ticket;
  #body;
  #context;
  #backoff;
  #transcript = new Transcript();
  #leaving = new AbortController();
  // of the reading, which may outlast Stop to learn the id
  #identified = new AbortController();
  // once the gateway can be told to stop
  #postsOut = 0;
  // how many may have reached the gateway
  #lastEventId;
  #isConnected = false;
  #isReconnecting = false;
  #hasWithheld = false;
  #hasEnded = false;
  /**
   * `ticket` is how to find the generation again: its `id`, or until that is known, the `key` and
   * `sentAt` of its POST. It is filled in here, and `context.save` is called at each change.
   */
  constructor(ticket, request, context) {
    this.#ticket = ticket;
    this.#body = JSON.stringify(request);
    this.#context = context;
    this.#backoff = new Backoff(context.timings, context.maxReconnects);
    if (ticket.key) this.#postsOut++;
  }
  /** Emits every event, and returns the last. */
  async read() {
    const following = this.#follow();
    const ending = await Promise.race([following, aborted(this.#context.signal)]) ?? await this.#stop(following.catch(() => null));
    this.#hasEnded = true;
    this.#context.emit(ending);
    return ending;
  }
  async #follow() {
    const { http, signal, save } = this.#context;
    await http.refreshToken();
    if (this.#ticket.id) this.#identified.abort();
    else if (!this.#ticket.key) {
      if (signal.aborted) return null;
      const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
      Object.assign(this.#ticket, { key, sentAt: Date.now() });
      save();
    }
    for (; ; ) {
      try {
        return await this.#listen();
      } catch (error) {
        const isRefusal = !this.#ticket.id && error.code !== "connection";
        if (isRefusal || !error.retryable || this.#leaving.signal.aborted) throw error;
        this.#backoff.failed(error);
        this.#announce(error.message);
        await this.#backoff.wait(this.#leaving.signal);
        if (!this.#ticket.id && this.#isTooLateToPost) throw error;
      }
    }
  }
  async #listen() {
    const { timings } = this.#context;
    const connection = await (this.#ticket.id ? this.#resume() : this.#start());
    const { headers } = connection.response;
    timings.learn(headers);
    this.#identify(headers.get("location")?.split("/").pop());
    this.#backoff.connected();
    if (this.#isReconnecting) this.#emit({ type: "reconnected" });
    this.#isReconnecting = false;
    this.#isConnected = true;
    const onRecord = (id, event) => this.#receive(id, event);
    return connection.read(onRecord, () => this.#backoff.heard()).finally(() => this.#isConnected = false);
  }
  #start() {
    const { timings } = this.#context;
    return connect((signal) => this.#post(signal), {
      timings,
      signal: this.#leaving.signal,
      headStart: timings.silence,
      // a large request takes a while to upload
      onSlow: () => this.#isReconnecting || this.#announce("the request has had no answer")
    });
  }
  /** With the ticket's key, a repeat finds the stream that an earlier POST started. */
  async #post(signal) {
    if (this.#isTooLateToPost) {
      throw connectionError("the request got no answer, and it is too late to repeat it safely");
    }
    const headers = { "content-type": "application/json", "idempotency-key": this.#ticket.key };
    const options = { method: "POST", headers, body: this.#body, signal };
    const wasOffline = globalThis.navigator?.onLine === false;
    this.#postsOut++;
    try {
      return await this.#context.http.openStream("/v1/stream", options);
    } catch (error) {
      if (wasOffline) this.#postsOut--;
      throw error;
    }
  }
  get #isTooLateToPost() {
    return secondsSince(this.#ticket.sentAt) > REPEAT_WINDOW_SECONDS;
  }
  #resume() {
    const { http, timings } = this.#context;
    const headers = this.#lastEventId ? { "last-event-id": this.#lastEventId } : {};
    const get = (signal) => http.openStream(this.#path, { headers, signal });
    return connect(get, { timings, signal: this.#leaving.signal, headStart: timings.pace });
  }
  get #path() {
    return `/v1/streams/${this.#ticket.id}`;
  }
  #identify(id) {
    if (!id || this.#ticket.id) return;
    this.#ticket.id = id;
    this.#context.save();
    this.#identified.abort();
  }
  /** Returns the event if it is the ending. */
  #receive(id, event) {
    this.#lastEventId = id;
    this.#backoff.heard();
    if (event.type === "start") this.#identify(event.id);
    if (ENDINGS.has(event.type)) return event;
    this.#emit(event);
  }
  #announce(reason) {
    this.#isReconnecting = true;
    this.#emit({ type: "reconnecting", attempt: this.#backoff.attempt || 1, reason });
  }
  #emit(event) {
    if (this.#hasEnded) return;
    if (this.#context.signal.aborted && CONTENT.has(event.type)) {
      this.#hasWithheld = true;
    } else {
      this.#transcript.add(event);
      this.#context.emit(event);
    }
  }
  /** Gives the page its ending, and leaves telling the gateway to go on behind it. */
  async #stop(following) {
    if (!this.#ticket.id && this.#postsOut === 0) this.#leaving.abort();
    const identified = Promise.race([aborted(this.#identified.signal), following]);
    identified.then(() => this.#ticket.id && this.#cancel()).catch(() => {
    });
    const ending = this.#isConnected && await within(STOP_TIMEOUT_SECONDS, following);
    identified.then(() => this.#leaving.abort());
    if (!ending) return this.#transcript.stopped();
    return this.#hasWithheld ? this.#transcript.trim(ending) : ending;
  }
  async #cancel() {
    const { http, timings, maxReconnects } = this.#context;
    const backoff = new Backoff(timings, maxReconnects);
    const never = new AbortController().signal;
    const send = (signal) => http.send(this.#path, { method: "DELETE", keepalive: true, signal });
    for (; ; ) {
      try {
        const connection = await connect(send, { timings, signal: never, headStart: timings.pace });
        connection.close();
        if (connection.response.status === 204) return;
        throw connectionError("something other than the gateway answered Stop");
      } catch (error) {
        if (!error.retryable) throw error;
        backoff.failed(error);
        await backoff.wait(never);
      }
    }
  }
};

// src/client/partial-input.js
var IN_STRING = /[^"\\]+|"|\\[^u]|\\u(?!d[89ab]).{4}|\\u.{4}(?:\\u.{4}|(?=[^\\]|\\[^u]))/isy;
var OUTSIDE_STRING = /([^\s,:"[\]{}]+)|[\s,:]+|./sy;
var PartialJson = class {
  #input = {};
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
  feed(fragment) {
    const text = this.#unread + fragment;
    let at = 0;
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
    return this.#input;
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
      const isRoot = token === "{" && this.#open.length === 0;
      const container = isRoot ? this.#input : token === "{" ? {} : [];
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
var FRAGMENTS = /* @__PURE__ */ new Set(["tool-args", "agent.tool.streaming"]);
var FRESH_STARTS = /* @__PURE__ */ new Set(["start", "reset", "agent.trip.started", "agent.trip.reset"]);
var PartialInputs = class {
  #callsByRun = /* @__PURE__ */ new Map();
  add(event) {
    const { type, runId, callId } = event;
    if (FRESH_STARTS.has(type)) this.#callsByRun.delete(runId);
    if (!FRAGMENTS.has(type)) return;
    if (!this.#callsByRun.has(runId)) this.#callsByRun.set(runId, /* @__PURE__ */ new Map());
    const calls = this.#callsByRun.get(runId);
    if (!calls.has(callId)) calls.set(callId, new PartialJson());
    event.partialInput = calls.get(callId).feed(event.delta);
  }
};

// src/client/stream.js
var FAILURES = /* @__PURE__ */ new Set(["error", "agent.error"]);
var Stream = class {
  #events = [];
  #listeners = /* @__PURE__ */ new Set();
  #stopping = new AbortController();
  #inputs = new PartialInputs();
  #transcript = new Transcript();
  #progress = { messages: [], usage: null };
  #settings;
  #http;
  #saveCheckpoint;
  id;
  /** `begin` gives the loop's progress. If it throws, the stream fails. */
  constructor(settings, begin, { signal, save, ...page }) {
    const stop = () => this.stop();
    const forget = () => signal?.removeEventListener("abort", stop);
    if (signal?.aborted) stop();
    signal?.addEventListener("abort", stop);
    this.#settings = settings;
    this.#http = new Http(settings.base, settings.token);
    this.#saveCheckpoint = save;
    this.result = this.#settle(begin, page);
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
  async #settle(begin, page) {
    let ending, cause;
    try {
      this.#progress = begin();
      await null;
      ending = await new Loop(this.#progress, page, {
        signal: this.#stopping.signal,
        emit: (event) => this.#emit(event),
        save: () => this.#save(),
        generate: (ticket, request, onEvent) => this.#generate(ticket, request, onEvent)
      }).run();
    } catch (error) {
      const fields = error instanceof GatewayError ? error : { code: "client", retryable: false };
      ending = { type: "error", ...fields, message: messageOf(error) };
      cause = error;
      this.#emit(ending);
    }
    const { usage, messages, produce } = this.#progress;
    const outcome = { ...ending, ...produce, usage, messages };
    if (FAILURES.has(ending.type)) throw new GatewayError(outcome, { cause });
    const text = messages.filter((turn) => turn.role === "assistant").at(-1)?.content ?? "";
    return { ...outcome, text };
  }
  #generate(ticket, request, onEvent) {
    const { base, timings, maxReconnects } = this.#settings;
    return new Generation(ticket, request, {
      http: ticket.capability ? new Http(base, ticket.capability) : this.#http,
      timings,
      maxReconnects,
      signal: this.#stopping.signal,
      save: () => this.#save(),
      emit: (event) => {
        onEvent(event);
        this.#emit(event);
      }
    }).read();
  }
  #emit(event) {
    if (event.type === "start") this.id = event.id;
    this.#inputs.add(event);
    this.#transcript.add(event);
    this.#events.push(event);
    for (const listener of this.#listeners) listener(event);
  }
  /** Like a handler, `save` runs in a microtask: after those of earlier events, and on its own. */
  #save() {
    const save = this.#saveCheckpoint;
    if (!save || this.#stopping.signal.aborted) return;
    const checkpoint = JSON.stringify(this.#progress);
    queueMicrotask(() => save(checkpoint));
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
};
export {
  Gateway,
  GatewayError
};
