// The conversation: it sends messages, follows their answers, and carries on after a reload.

import { $ } from "./dom.js";
import { ExchangeView } from "./exchange-view.js";
import { conclude, forgetReplayed, historyOf, newExchange, record, rewind } from "./exchange.js";
import { FILE_TOOL } from "./file-tool.js";
import { clearEvents, listEvent } from "./inspector.js";
import { clearExchanges, loadExchanges, saveExchange } from "./storage.js";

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
    this.#follow(last, (options) => this.#gateway.resume(last.checkpoint, options));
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

  /** For when the page is about to go: the text that has come since the last checkpoint. */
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
    const view = new ExchangeView(exchange);
    for (const event of exchange.events) view.show(event);
    if (exchange.ending) view.close(exchange.ending, () => this.#retry());
    return view;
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
      approve: (call) => {
        this.#page.onStatus("Waiting for you");
        return this.#view.ask(call);
      },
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
    conclude(exchange, stream.messages, ending.code ? { finishReason: "error" } : ending);
    this.#save();
    this.#view.close(exchange.ending, () => this.#retry());
    this.#page.onStatus("Ready");
    if (ending.code) this.#page.onFailure(ending);
  }

  #show(exchange, event) {
    listEvent(event);
    if (event.type === "reconnecting") return this.#page.onStatus("Reconnecting");
    this.#page.onStatus("Streaming");
    if (event.type === "reconnected") return;
    if (forgetReplayed(exchange, event)) this.#redraw(exchange);
    record(exchange, event);
    this.#view.show(event);
  }

  #save() {
    if (!saveExchange(this.#number, this.#exchanges.at(-1))) $("full").hidden = false;
  }
}
