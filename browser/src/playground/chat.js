// The conversation: it sends messages, follows their answers, and carries on after a reload.

import { AnswerView } from "../answer/answer-view.js";
import { $, button } from "../page/dom.js";
import { conclude, forgetReplayed, historyOf, newExchange, record, rewind } from "./exchange.js";
import { FILE_TOOL } from "./file-tool.js";
import { clearEvents, listEvent } from "./inspector.js";
import { clearExchanges, loadExchanges, saveExchange } from "./storage.js";

const GO_ON = "Go on from where you stopped.";
// The client sends nothing before its first checkpoint, for which it has to reach the gateway.
const NOT_SENT = { type: "error", code: "not_sent", message: "The page was reloaded first." };
const CLIENT_STATES = new Set(["reconnected", "resumed"]);

/** The exchanges on screen, and the stream that is answering the last of them. */
export class Chat {
  #gateway;
  #page;
  #exchanges = [];
  #number = -1; // of the last exchange, in storage
  #view = null; // of the last exchange
  #stream = null;

  /** `page` has `isReady`, `requestFor`, `onRequest`, `onStatus` and `onFailure`. */
  constructor(gateway, page) {
    this.#gateway = gateway;
    this.#page = page;
  }

  get isBusy() {
    return this.#stream !== null;
  }

  get history() {
    return historyOf(this.#exchanges);
  }

  restore() {
    for (const [number, exchange] of loadExchanges()) {
      if (this.#exchanges.length === 0) $("forgotten").hidden = number === 0;
      this.#number = number;
      this.#append(exchange);
    }
    const last = this.#exchanges.at(-1);
    if (!last || last.ending) return;
    if (last.checkpoint) {
      this.#follow(last, (options) => this.#gateway.resume(last.checkpoint, options));
    } else {
      record(last, NOT_SENT);
      conclude(last, { ...NOT_SENT, messages: [] });
      this.#save();
      this.#redraw(last);
    }
  }

  send(prompt) {
    this.#number++;
    this.#append(newExchange(prompt));
    this.#ask();
    $("transcript").parentElement.scrollTop = 0; // the end, since the column is reversed
  }

  stop() {
    this.#stream?.stop();
  }

  clear() {
    this.stop();
    this.#stream = this.#view = null;
    this.#exchanges = [];
    this.#number = -1;
    clearExchanges();
    clearEvents();
    $("transcript").replaceChildren();
    $("forgotten").hidden = $("full").hidden = true;
    this.#page.onStatus("Ready");
  }

  /** Saves the text that has come since the last checkpoint, before the page goes. */
  saveProgress() {
    if (this.isBusy) this.#save();
  }

  #append(exchange) {
    this.#exchanges.push(exchange);
    this.#view = this.#draw(exchange);
    $("transcript").append(this.#view.node);
  }

  #redraw(exchange) {
    const { node } = this.#view;
    this.#view = this.#draw(exchange);
    node.replaceWith(this.#view.node);
  }

  #draw(exchange) {
    const view = new AnswerView(exchange);
    for (const event of exchange.events) view.show(event);
    if (exchange.ending) view.close(exchange.ending, this.#buttonsFor(exchange.ending));
    return view;
  }

  #buttonsFor({ finishReason, canGoOn }) {
    if (finishReason !== "error") return [];
    const retry = button("Retry", "", () => this.#retry());
    return canGoOn ? [button("Go on", "", () => this.#goOn()), retry] : [retry];
  }

  #goOn() {
    if (!this.#page.isReady()) return;
    this.send(GO_ON);
    $("prompt").focus();
  }

  #retry() {
    if (!this.#page.isReady()) return;
    rewind(this.#exchanges.at(-1));
    this.#ask();
    $("prompt").focus();
  }

  #ask() {
    const exchange = this.#exchanges.at(-1);
    const request = this.#page.requestFor(this.history);
    exchange.author = request.model ?? `agent ${request.agent}`;
    this.#redraw(exchange);
    this.#follow(exchange, (options) => this.#gateway.run(request, options));
    this.#page.onRequest(request);
  }

  async #follow(exchange, start) {
    const stream = start({
      tools: [FILE_TOOL],
      approve: (call) => this.#askForApproval(call),
      save: (checkpoint) => {
        exchange.checkpoint = checkpoint;
        if (this.#stream === stream) this.#save();
      },
    });
    this.#stream = stream;
    clearEvents();
    this.#page.onStatus("Streaming");
    const show = (event) => this.#stream === stream && this.#show(exchange, event); // or New chat
    const ending = await stream.on({ "*": show }).result.catch((error) => error);
    if (this.#stream !== stream) return;
    this.#stream = null;
    conclude(exchange, ending);
    this.#save();
    this.#view.close(exchange.ending, this.#buttonsFor(exchange.ending));
    this.#page.onStatus("Ready");
    if (ending.code) this.#page.onFailure(ending);
  }

  async #askForApproval(call) {
    this.#page.onStatus("Waiting for you");
    const isApproved = await this.#view.ask(call);
    // The button that had the focus is gone.
    (this.#view.node.querySelector(".question button") ?? $("prompt")).focus();
    return isApproved;
  }

  #show(exchange, event) {
    listEvent(event);
    if (event.type === "reconnecting") return this.#page.onStatus("Reconnecting");
    this.#page.onStatus("Streaming");
    if (CLIENT_STATES.has(event.type)) return;
    if (forgetReplayed(exchange, event)) this.#redraw(exchange);
    record(exchange, event);
    this.#view.show(event);
  }

  #save() {
    const hasFitted = saveExchange(this.#number, this.#exchanges.at(-1));
    if (!hasFitted) $("full").hidden = false;
  }
}
