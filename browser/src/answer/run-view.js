// A model's or an agent's output, in the order that it came.

import { button, element, folded, oncePerFrame, updateChildren } from "../page/dom.js";
import { MarkdownView } from "./markdown.js";
import { SourceList } from "./sources.js";
import { describeActivity, describeOutput } from "./wording.js";

/** Draws the text, thinking and calls of one model or agent. */
export class RunView {
  node = element("div", "run");
  sources = new SourceList();
  #calls = new Map();
  #open = null; // the block that more text of the same kind would join
  #attempt = []; // what the present call of the model has drawn
  #texts = []; // its blocks of text, each with the offset at which it starts
  #textLength = 0;
  #earlierSources = 0;
  #trips = 0;

  write(kind, piece) {
    if (this.#open?.kind !== kind) {
      this.#closeBlock();
      this.#open = { kind, view: kind === "text" ? this.#textViewFor(piece) : this.#newThinking() };
    }
    this.#open.view.append(piece);
    if (kind === "text") this.#textLength += piece.length;
  }

  cite(citation) {
    const { view, start } = this.#texts.findLast(({ start }) => start < citation.end) ?? {};
    view?.cite(citation.end - start, this.sources.linkFor(citation));
  }

  /** Shows a search as one line, and a tool with more to show, such as code, as a call. */
  showProviderTool({ id, name, status, input, output }) {
    const words = describeActivity({ name, status, input, output });
    if (words) return this.#viewOf(id, () => new ActivityView()).show(status, words);
    const call = this.call(id, name);
    call.show("running", typeof input === "object" ? input : input && { input });
    if (status !== "running") call.finish(status, describeOutput(output));
  }

  add(node) {
    this.#closeBlock();
    this.#attempt.push(node);
    this.node.append(node);
  }

  call(id, name) {
    return this.#viewOf(id, () => new CallView(name));
  }

  /** Starts a round. Open calls stay, since an approved one gets its result in this round. */
  startRound() {
    this.#closeBlock();
    this.#startAttempt();
    for (const [id, call] of this.#calls) if (!call.isOpen) this.#calls.delete(id);
  }

  startTrip() {
    this.#startAfresh(element("p", "trip", `Trip ${++this.#trips}`));
  }

  /** Takes back what a failed attempt drew. */
  reset(explanation) {
    for (const node of this.#attempt) node.remove();
    this.sources.truncate(this.#earlierSources);
    this.#startAfresh(element("p", "note", explanation));
  }

  /** Takes back what a recovery does again: unfinished calls, and thinking that led to no text. */
  recover() {
    if (this.#textLength === 0) {
      this.#closeBlock();
      for (const node of this.#attempt) if (node.querySelector(":scope > .thinking")) node.remove();
    }
    for (const [id, call] of this.#calls) {
      if (call.node.dataset.state !== "writing") continue;
      call.node.remove();
      this.#calls.delete(id);
    }
  }

  /** Gives the calls that are still open this `state`. */
  close(state = "unfinished") {
    this.#closeBlock();
    for (const call of this.#calls.values()) call.close(state);
  }

  /** Finds the block for more text. A provider may run a tool in the middle of a table. */
  #textViewFor(piece) {
    if (!this.#texts.at(-1)?.view.isContinuedBy(piece)) {
      const view = new MarkdownView();
      this.add(view.node);
      this.#texts.push({ view, start: this.#textLength });
    }
    return this.#texts.at(-1).view;
  }

  #newThinking() {
    const text = new Text();
    this.add(folded("Thinking", element("p", "thinking", text)));
    return { append: (piece) => text.appendData(piece), finish() {} };
  }

  #viewOf(id, create) {
    if (!this.#calls.has(id)) {
      this.#calls.set(id, create());
      this.add(this.#calls.get(id).node);
    }
    return this.#calls.get(id);
  }

  #startAfresh(marker) {
    this.close();
    this.#calls.clear(); // some providers number their calls afresh each time
    this.node.append(marker);
    this.#startAttempt();
  }

  #startAttempt() {
    this.#attempt = [];
    this.#texts = [];
    this.#textLength = 0;
    this.#earlierSources = this.sources.length;
  }

  #closeBlock() {
    this.#open?.view.finish();
    this.#open = null;
  }
}

function asText(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** One line for what a provider's own tool is doing. */
class ActivityView {
  node = element("p", "activity");

  get isOpen() {
    return this.node.dataset.state === "running";
  }

  show(state, words) {
    this.node.dataset.state = state;
    this.node.textContent = words;
  }

  close(state) {
    if (this.isOpen) this.show(state, `${this.node.textContent} ${state}`);
  }
}

/** A tool call: its name, its state, its input and its result. */
class CallView {
  #state = element("span", "state");
  #arguments = element("dl", "arguments");
  #question = null;
  #input = {};
  #drawSoon = oncePerFrame(() => this.#draw());

  constructor(name) {
    const title = element("div", "title", element("code", "", name || "(no name)"), this.#state);
    this.node = element("div", "call", title, this.#arguments);
  }

  get isOpen() {
    return ["writing", "waiting", "running"].includes(this.node.dataset.state);
  }

  show(state, input) {
    this.#enter(state);
    this.#input = input ?? this.#input;
    this.#drawSoon();
  }

  /** Resolves to whether the user approves. */
  ask() {
    return new Promise((resolve) => {
      const answer = (approved) => {
        this.#question.replaceChildren(approved ? "Approved" : "Denied");
        resolve(approved);
      };
      this.#question = element(
        "div",
        "question",
        element("span", "", "Run this tool?"),
        button("Deny", "", () => answer(false)),
        button("Approve", "primary", () => answer(true)),
      );
      this.node.append(this.#question);
    });
  }

  finish(state, outcome) {
    this.#enter(state);
    this.node.append(element("p", "outcome", outcome));
  }

  close(state) {
    if (this.isOpen) this.#enter(state);
  }

  #enter(state) {
    this.node.dataset.state = this.#state.textContent = state;
    this.#question?.remove();
  }

  #draw() {
    const rows = Object.entries(this.#input).map(([key, value]) =>
      element("div", "", element("dt", "", key), element("dd", "", asText(value))),
    );
    updateChildren(this.#arguments, rows);
  }
}
