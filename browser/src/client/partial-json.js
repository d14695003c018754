// A tool call's input, or a structured answer, while its JSON is still being written.

// A run of plain characters, the closing quote, or a whole escape. The first half of a surrogate
// pair waits for what follows it, so that no string ends in half a character.
const IN_STRING = /[^"\\]+|"|\\[^u]|\\u(?!d[89ab]).{4}|\\u.{4}(?:\\u.{4}|(?=[^\\]|\\[^u]))/isy;
const OUTSIDE_STRING = /([^\s,:"[\]{}]+)|[\s,:]+|./sy;

/** Builds one object in place as its JSON arrives, reading each character once. */
class PartialJson {
  #root;
  #isInIntro;
  #open = []; // the objects and arrays not yet closed
  #key = null; // where the next value goes in the innermost of them
  #string = null; // the string being read
  #literal = ""; // the number, true, false or null being read
  #unread = ""; // an escape that the last fragment cut in two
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
      this.#finished = true; // The gateway will report it as invalid.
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
    // Not an assignment, which would let the key `__proto__` change the prototype.
    const property = { value, writable: true, enumerable: true, configurable: true };
    Object.defineProperty(this.#open.at(-1), this.#key, property);
  }

  #advance() {
    const container = this.#open.at(-1);
    this.#key = Array.isArray(container) ? container.length : null;
  }
}

const ARGUMENTS = new Set(["tool-args", "agent.tool.streaming"]);
const TEXTS = new Set(["delta", "agent.trip.streaming"]);
const FRESH_STARTS = new Set(["start", "reset", "agent.trip.started", "agent.trip.reset"]);
const RECOVERIES = new Set(["recovered", "agent.trip.recovered"]);

/** Gives each piece of a call its `partialInput`, and of a structured answer its `partialObject`. */
export class PartialValues {
  #schema;
  #answer = null;
  #callsByRun = new Map();

  /** `schema` is the request's `responseSchema`, if it has one. */
  constructor(schema) {
    this.#schema = schema;
  }

  add(event) {
    const { type, runId, rootRunId, callId } = event;
    // After a recovery the text goes on, but the calls that had begun are withdrawn.
    if (FRESH_STARTS.has(type) || RECOVERIES.has(type)) this.#callsByRun.delete(runId);
    if (ARGUMENTS.has(type)) {
      if (!this.#callsByRun.has(runId)) this.#callsByRun.set(runId, new Map());
      const calls = this.#callsByRun.get(runId);
      if (!calls.has(callId)) calls.set(callId, new PartialJson({}));
      event.partialInput = calls.get(callId).feed(event.delta);
    } else if (this.#schema && runId === rootRunId) {
      if (FRESH_STARTS.has(type)) this.#answer = null;
      if (!TEXTS.has(type)) return;
      this.#answer ??= new PartialJson(this.#schema.type === "array" ? [] : {}, {
        skipsIntro: true,
      });
      event.partialObject = this.#answer.feed(event.content ?? event.delta);
    }
  }
}
