// A tool call's input while its JSON is still being written.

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

const FRAGMENTS = new Set(["tool-args", "agent.tool.streaming"]);
const FRESH_STARTS = new Set(["start", "reset", "agent.trip.started", "agent.trip.reset"]);

/** Gives each fragment of a call's arguments its `partialInput`. */
export class PartialInputs {
  #callsByRun = new Map();

  add(event) {
    const { type, runId, callId } = event;
    if (FRESH_STARTS.has(type)) this.#callsByRun.delete(runId); // a call's id may be used again
    if (!FRAGMENTS.has(type)) return;
    if (!this.#callsByRun.has(runId)) this.#callsByRun.set(runId, new Map());
    const calls = this.#callsByRun.get(runId);
    if (!calls.has(callId)) calls.set(callId, new PartialJson());
    event.partialInput = calls.get(callId).feed(event.delta);
  }
}
