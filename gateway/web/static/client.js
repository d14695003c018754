// The gateway's browser client. Its types and their documentation are in client.d.ts.
//
// A Gateway makes Streams. A Stream is what a page holds: it records the events of one generation,
// or of a tool loop's several, and hands them out. A Generation does the HTTP for one of them.

const ENDINGS = new Set(["done", "error", "agent.completed", "agent.error"]);
const FAILURES = new Set(["error", "agent.error"]);
const LONGEST_TIMEOUT = 2 ** 31 - 1; // any longer, and setTimeout fires at once
const STOP_PATIENCE_SECONDS = 2;

// The gateway knows a repeated POST only while it keeps the stream, so repeats are soon or never.
// They are few, because an origin that is not allowed fails just as a dropped connection does.
const REPEAT_WINDOW_SECONDS = 60;
const MAX_REPEATS = 5;

export class GatewayError extends Error {
  static {
    this.prototype.name = "GatewayError";
  }

  constructor({ type = "error", message, ...fields }, options) {
    super(message, options);
    Object.assign(this, fields);
  }
}

export class Gateway {
  #settings;

  constructor({
    url = new URL(".", import.meta.url),
    token = undefined,
    idleTimeoutSeconds = 45,
    maxReconnects = 12,
  } = {}) {
    const base = String(url).replace(/\/$/, "");
    this.#settings = { base, token, idleTimeoutSeconds, maxReconnects };
  }

  stream(request, { signal = undefined } = {}) {
    return new Stream(this.#settings, signal, (run) => run.generate({ request }));
  }

  attach(idOrUrl, { signal = undefined } = {}) {
    return new Stream(this.#settings, signal, (run) => run.generate({ idOrUrl }));
  }

  run(request, { signal = undefined, maxRounds = 5, attach = undefined } = {}) {
    if (!(maxRounds >= 1)) throw new RangeError(`maxRounds should be 1 or more, not ${maxRounds}`);
    const first = snapshot(request);
    return new Stream(this.#settings, signal, (run) => toolLoop(run, first, maxRounds, attach));
  }

  async models() {
    const token = await currentToken(this.#settings);
    return (await send(`${this.#settings.base}/v1/models`, token)).json();
  }
}

class Stream {
  #events = [];
  #listeners = new Set();
  #stopping = new AbortController();
  #usage = null;
  #settings;
  id;
  messages = [];

  constructor(settings, signal, work) {
    const stop = () => this.stop();
    const forget = () => signal?.removeEventListener("abort", stop);
    if (signal?.aborted) stop();
    signal?.addEventListener("abort", stop);
    this.#settings = settings;
    this.result = this.#settle(work);
    this.result.then(forget, forget); // also marks it handled, for pages that only use `on`
  }

  on(handlers) {
    const listener = (event) => {
      const handler = handlers[event.type] ?? (FAILURES.has(event.type) && handlers.error);
      // In a microtask of its own, a handler that throws is reported and disturbs nothing else.
      if (handler) queueMicrotask(() => handler(event));
    };
    this.#events.forEach(listener);
    this.#listeners.add(listener);
    return this;
  }

  async *[Symbol.asyncIterator]() {
    let next = 0;
    let wake = () => {};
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
        else await new Promise((resolve) => (wake = () => resolve(null)));
      }
      await this.result;
    } finally {
      this.#listeners.delete(listener);
      if (!settled) this.stop(); // the page left its loop early
    }
  }

  stop() {
    this.#stopping.abort();
  }

  async #settle(work) {
    let ending, cause;
    try {
      ending = await work({
        signal: this.#stopping.signal,
        messages: this.messages,
        emit: (event) => this.#emit(event),
        generate: (source) => this.#generate(source),
      });
    } catch (error) {
      // The page's own faults, such as a token getter that throws, must reach `on` too.
      const fields = error instanceof GatewayError ? error : { code: "client", retryable: false };
      ending = { type: "error", ...fields, message: messageOf(error) };
      cause = error;
      this.#emit(ending);
    }
    const outcome = { ...ending, usage: this.#usage, messages: this.messages };
    if (FAILURES.has(ending.type)) throw new GatewayError(outcome, { cause });
    const text = this.messages.filter((turn) => turn.role === "assistant").at(-1)?.content ?? "";
    return { ...outcome, text };
  }

  async #generate(source) {
    const inputs = new Map();
    const generation = new Generation(this.#settings, this.#stopping.signal, (event) => {
      if (event.type === "start") this.id = event.id;
      if (event.type === "tool-args" || event.type === "agent.tool.streaming") {
        const call = `${event.runId} ${event.tripIndex} ${event.callId}`;
        if (!inputs.has(call)) inputs.set(call, new PartialJson());
        event.partialInput = inputs.get(call).feed(event.delta);
      }
      this.#emit(event);
    });
    const ending = await generation.read(source);
    this.messages.push(...turnsOf(ending));
    this.#usage = addUsage(this.#usage, ending.usage);
    return ending;
  }

  #emit(event) {
    this.#events.push(event);
    for (const listener of this.#listeners) listener(event);
  }
}

function turnsOf({ type, message, messages = [] }) {
  if (type !== "done") return messages;
  return message.content || message.toolCalls || message.blocks ? [message] : [];
}

function addUsage(sum, usage) {
  if (!usage) return sum;
  const added = Object.entries(usage).map(([kind, count]) => [kind, count + (sum?.[kind] ?? 0)]);
  return { ...sum, ...Object.fromEntries(added) };
}

// The tool loop

async function toolLoop(run, request, maxRounds, idOrUrl) {
  let source = idOrUrl ? { idOrUrl } : { request };
  for (let round = 1; ; round++) {
    const ending = await run.generate(source);
    const calls = unansweredCalls(run.messages);
    const reason = ending.finishReason;
    const goesOn = reason === "pause" || (reason === "tool_calls" && calls.length > 0);
    const mayGoOn = goesOn && (round < maxRounds || run.signal.aborted); // Stop is no failure
    const tools = mayGoOn ? (request.tools ?? []) : null;
    run.messages.push(...(await Promise.all(calls.map((call) => answer(run, call, tools)))));
    if (!goesOn) return ending;
    if (!mayGoOn) {
      const message = `the model still wanted to go on after ${round} rounds; raise maxRounds`;
      throw new GatewayError({ code: "max_rounds", message, retryable: false });
    }
    source = { request: continued(request, run.messages) };
  }
}

/** The page may go on to change its history while the loop still needs the old one. */
function snapshot(request) {
  return { ...request, messages: request.messages && [...request.messages] };
}

function continued({ prompt, messages, toolChoice, ...rest }, turns) {
  const history = prompt ? [{ role: "user", content: prompt }] : messages;
  // A forced choice is for the first round only, or the model could never answer.
  return {
    ...rest,
    messages: [...history, ...turns],
    ...(toolChoice === "none" && { toolChoice }),
  };
}

function unansweredCalls(messages) {
  const calls = new Map();
  for (const message of messages) {
    for (const call of message.toolCalls ?? []) calls.set(call.id, call);
    if (message.role === "tool") calls.delete(message.callId);
  }
  return [...calls.values()];
}

/** Every call gets a result, run or not, so that `messages` can always be sent back. */
async function answer({ signal, emit }, call, tools) {
  const abandon = () => Promise.reject(new Error("stopped before it finished"));
  let outcome;
  try {
    if (!tools || signal.aborted) throw new Error("not run: the loop ended first");
    const tool = tools.find((tool) => tool.name === call.name);
    if (!tool?.run) throw new Error(`this page has no tool named ${call.name} to run`);
    // A copy, since the call goes back to the provider as it came.
    const running = tool.run(structuredClone(call.input), { callId: call.id, signal });
    const output = await Promise.race([running, aborted(signal).then(abandon)]);
    outcome = { content: typeof output === "string" ? output : (JSON.stringify(output) ?? "") };
  } catch (error) {
    outcome = { content: messageOf(error), isError: true };
  }
  emit({ type: "tool-result", callId: call.id, name: call.name, input: call.input, ...outcome });
  return { role: "tool", callId: call.id, ...outcome };
}

function aborted(signal) {
  return new Promise((resolve) => {
    if (signal.aborted) resolve(undefined);
    signal.addEventListener("abort", () => resolve(undefined));
  });
}

// HTTP

/** One generation, read over as many connections as it takes. */
class Generation {
  #settings;
  #stopping;
  #emit;
  #token; // kept to the end: even once expired, it may read and stop what it started
  #id;
  #lastEventId;
  #failures = 0; // in a row, with nothing heard between them

  constructor(settings, stopping, emit) {
    this.#settings = settings;
    this.#stopping = stopping;
    this.#emit = emit;
  }

  /** Emits every event, and returns the last. */
  async read(source) {
    const body = JSON.stringify(source.request);
    if ("idOrUrl" in source) [this.#id, this.#token] = parseAddress(source.idOrUrl);
    const token = this.#token ?? currentToken(this.#settings);
    this.#token = await (this.#id ? token : Promise.race([token, aborted(this.#stopping)]));
    if (!this.#id && this.#stopping.aborted) {
      const message = { role: "assistant", content: "" };
      const ending = { type: "done", finishReason: "cancelled", usage: null, message };
      this.#emit(ending);
      return ending;
    }
    // With this key, a repeat finds the stream that the first POST started, if that one arrived.
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const headers = { "content-type": "application/json", "idempotency-key": key };
    const repeatUntil = Date.now() + REPEAT_WINDOW_SECONDS * 1000;
    for (;;) {
      try {
        return await this.#connect({ method: "POST", headers, body });
      } catch (error) {
        const isRefusal = !this.#id && error.code !== "connection"; // for the page to retry
        if (isRefusal || !error.retryable) throw error;
        await this.#backOff(error);
        if (!this.#id && Date.now() > repeatUntil) throw error;
      }
    }
  }

  async #connect(post) {
    const connection = new Connection(this.#settings, this.#token);
    try {
      const response = await (this.#id ? this.#resume(connection) : this.#start(connection, post));
      return await this.#readEvents(connection, response);
    } finally {
      connection.close();
    }
  }

  async #start(connection, post) {
    const response = await connection.open("/v1/stream", post);
    // So that Stop and resume work before the first event. A proxy may hide the header.
    const location = response.headers.get("location");
    if (location) this.#follow(connection, location.split("/").pop());
    return response;
  }

  async #resume(connection) {
    if (this.#stopping.aborted) await this.#cancel(connection);
    else this.#follow(connection, this.#id);
    const headers = this.#lastEventId ? { "last-event-id": this.#lastEventId } : {};
    return connection.open(`/v1/streams/${this.#id}`, { headers });
  }

  /** From here on Stop can be sent. If it does not get through, the next connection sends it. */
  #follow(connection, id) {
    this.#id = id;
    const stop = () => {
      this.#cancel(connection).catch((error) => connection.abort(error));
      // Over HTTP/1.1, six streams take all of a browser's connections, and the DELETE needs one.
      setTimeout(() => connection.abort(lost("Stop got no answer")), STOP_PATIENCE_SECONDS * 1000);
    };
    if (this.#stopping.aborted) stop();
    else this.#stopping.addEventListener("abort", stop, { signal: connection.signal });
  }

  #cancel(connection) {
    return connection.send(`/v1/streams/${this.#id}`, { method: "DELETE" });
  }

  async #readEvents(connection, response) {
    let id, data;
    for await (const lines of linesOf(response)) {
      connection.heard();
      for (const line of lines) {
        if (line.startsWith(":"))
          this.#failures = 0; // a heartbeat
        else if (line.startsWith("id: ")) id = line.slice(4);
        else if (line.startsWith("data: ")) data = line.slice(6);
        else if (line === "" && data) {
          const event = JSON.parse(data);
          [this.#lastEventId, this.#failures, data] = [id, 0, ""];
          if (event.type === "start" && !this.#id) this.#follow(connection, event.id);
          this.#emit(event);
          if (ENDINGS.has(event.type)) return event;
        }
      }
    }
    throw lost("the response ended before the stream did");
  }

  async #backOff(cause) {
    const attempt = ++this.#failures;
    if (attempt > this.#settings.maxReconnects || (!this.#id && attempt > MAX_REPEATS)) {
      throw lost(`gave up after ${attempt - 1} attempts to reconnect: ${cause.message}`, cause);
    }
    this.#emit({ type: "reconnecting", attempt, reason: cause.message });
    const milliseconds = Math.min(50 * 2 ** attempt, 10_000) * (0.75 + Math.random() / 2);
    await new Promise((resolve) => {
      setTimeout(resolve, milliseconds);
      this.#stopping.addEventListener("abort", resolve);
    });
  }
}

/** One attempt to read a stream. It aborts itself on silence, since a live one has heartbeats. */
class Connection extends AbortController {
  #settings;
  #token;
  #timer;

  constructor(settings, token) {
    super();
    this.#settings = settings;
    this.#token = token;
    this.heard();
  }

  send(path, options) {
    return send(this.#settings.base + path, this.#token, { ...options, signal: this.signal });
  }

  async open(path, options) {
    const response = await this.send(path, options);
    if (response.headers.get("content-type")?.startsWith("text/event-stream")) return response;
    throw lost(notTheGateway(response)); // such as a network's sign-in page
  }

  heard() {
    const seconds = this.#settings.idleTimeoutSeconds;
    const giveUp = () => this.abort(lost(`nothing came for ${seconds} s`));
    clearTimeout(this.#timer);
    this.#timer = setTimeout(giveUp, Math.min(seconds * 1000, LONGEST_TIMEOUT));
  }

  close() {
    clearTimeout(this.#timer);
    this.abort();
  }
}

/** Takes only the id and the capability from a URL, so that no token goes to another host. */
function parseAddress(idOrUrl) {
  const [path, query] = String(idOrUrl).split("?");
  const id = path.split("/").pop();
  if (!idOrUrl || !/^[\w-][\w.-]*$/.test(id)) throw new Error("attach takes a stream's id or url");
  return [id, new URLSearchParams(query).get("token")];
}

function currentToken({ token }) {
  return typeof token === "function" ? token() : token;
}

async function send(url, token, options = {}) {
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

/** The whole lines of each read. A long line is scanned once, however many reads it takes. */
async function* linesOf(response) {
  const reader = response.body.getReader();
  const decoder = new TextDecoder();
  for (let unfinished = ""; ;) {
    const { done, value } = await reader.read().catch(failAs("the connection dropped"));
    if (done) return;
    const lines = decoder.decode(value, { stream: true }).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    yield lines;
  }
}

function lost(message, cause) {
  return new GatewayError({ code: "connection", message, retryable: true }, { cause });
}

function failAs(message) {
  return (error) => Promise.reject(error instanceof GatewayError ? error : lost(message, error));
}

function messageOf(error) {
  return String(error?.message ?? error);
}

// Partly written input

// A run of plain characters, the closing quote, or a whole escape. The first half of a surrogate
// pair waits for what follows it, so that no string ends in half a character.
const IN_STRING = /[^"\\]+|"|\\[^u]|\\u(?!d[89ab]).{4}|\\u.{4}(?:\\u.{4}|(?=[^\\]|\\[^u]))/isy;
const OUTSIDE_STRING = /([^\s,:"[\]{}]+)|[\s,:]+|./sy;

/** Builds one object in place as its JSON arrives, reading each character once. */
class PartialJson {
  #input = {};
  #open = []; // the objects and arrays not yet closed
  #key = null; // where the next value goes in the innermost of them
  #string = null; // the string being read
  #literal = ""; // the number, true, false or null being read
  #unread = ""; // an escape that the last fragment cut in two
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
      this.#finished = true; // the gateway will report the call as invalid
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
    // Not an assignment, which would let the key `__proto__` change the prototype.
    const property = { value, writable: true, enumerable: true, configurable: true };
    Object.defineProperty(this.#open.at(-1), this.#key, property);
  }

  #advance() {
    const container = this.#open.at(-1);
    this.#key = Array.isArray(container) ? container.length : null;
  }
}
