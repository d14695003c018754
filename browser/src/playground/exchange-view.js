// One message and its answer, drawn from the answer's events.

import { addUsage } from "../client/transcript.js";
import { button, element, folded } from "./dom.js";
import { fileView } from "./file-view.js";
import { RunView } from "./run-view.js";
import { describeFailure, describeFinish, describeUsage } from "./wording.js";

export class ExchangeView {
  #root = new RunView();
  #nested = new Map();
  #usage = new Map(); // the latest count of each model call in this round
  #earlierUsage = null;
  #warnings = new Set();
  #isInRound = false;
  #author;
  #finish = element("span", "finish");
  #tokens = element("span", "tokens");
  #footer;

  constructor({ prompt, author }) {
    this.#author = element("span", "author", author);
    this.#footer = element("footer", "", this.#author, this.#finish, this.#tokens);
    const message = element("p", "prompt", prompt);
    const { node, sources } = this.#root;
    this.node = element("article", "live", message, node, sources.node, this.#footer);
  }

  show(event) {
    const run = this.#runOf(event);
    const call = () => run.call(event.callId ?? event.id, event.name);
    for (const warning of event.warnings ?? []) this.#warn(warning);
    switch (event.type) {
      case "start":
        this.#earlierUsage = this.#totalUsage;
        this.#usage.clear();
        this.#isInRound = true;
        return run.startRound();
      case "agent.trip.started":
        return run.startTrip();
      case "reset":
      case "agent.trip.reset":
        return run.reset(`The answer started again after a failure: ${event.error.message}`);
      case "delta":
      case "agent.trip.streaming":
        return run.write("text", event.content ?? event.delta);
      case "reasoning":
      case "agent.trip.reasoning":
        return run.write("thinking", event.delta);
      case "source":
      case "agent.trip.source":
        return run.sources.add(event);
      case "citation":
      case "agent.trip.citation":
        return run.cite(event);
      case "provider-tool":
      case "agent.trip.provider-tool":
        return run.showProviderTool(event);
      case "file":
      case "agent.trip.file":
        return run.add(fileView(event));
      case "tool-args":
      case "agent.tool.streaming":
        return call().show("writing", event.partialInput);
      case "agent.tool.approval":
        return call().show("waiting", event.input);
      case "tool-call":
      case "agent.tool.calling":
        return call().show("running", event.input);
      case "tool-result":
        call().show("running", event.input); // an agent may not have shown a call to the page
        return call().finish(event.isError ? "failed" : "done", event.content);
      case "agent.tool.called":
        return call().finish("done", event.output);
      case "agent.tool.failed":
        return call().finish("failed", event.error);
      case "usage":
      case "agent.trip.usage":
      case "agent.trip.completed":
        return this.#count(event);
      case "agent.completed":
        this.#isInRound = false;
        return this.#countRound(event);
      case "done":
        this.#isInRound = false;
        return this.#showDone(event);
      case "error":
      case "agent.error":
        this.#countRound(event);
        return this.#showFailure(event);
    }
  }

  /** Resolves to whether the user approves of this call. */
  ask({ callId, name }) {
    return this.#root.call(callId, name).ask();
  }

  close(ending, onRetry) {
    const { finishReason } = ending;
    for (const run of [this.#root, ...this.#nested.values()]) run.close();
    this.#finish.dataset.reason = finishReason;
    this.#finish.textContent = describeFinish(ending);
    if (finishReason === "error") this.#footer.append(button("Retry", "retry", onRetry));
    this.node.classList.remove("live");
  }

  /** A nested run is drawn inside the call that started it. */
  #runOf({ runId, parentRunId, callId, agent }) {
    if (parentRunId && agent) {
      const nested = new RunView();
      const caller = this.#runOf({ runId: parentRunId }).call(callId, agent);
      const fold = folded(`Agent ${agent}`, nested.node, "nested");
      fold.append(nested.sources.node);
      caller.node.append(fold);
      this.#nested.set(runId, nested);
    }
    return this.#nested.get(runId) ?? this.#root;
  }

  #showDone(done) {
    if (done.provider) this.#author.textContent = `${done.provider}/${done.model}`;
    this.#countRound(done);
    for (const { id, name, reason, arguments: raw } of done.invalidToolCalls ?? []) {
      this.#root.call(id, name).finish("invalid", `${reason}\n${raw}`);
    }
  }

  #showFailure(failure) {
    // A provider's own `not_found`, for a model that it lacks, comes in a started stream too.
    const [title, detail] = describeFailure(failure, this.#isInRound && !failure.provider);
    const node = element("p", "problem", element("b", "", title), detail);
    node.setAttribute("role", "alert");
    this.#root.add(node);
  }

  #warn({ field, message }) {
    if (this.#warnings.has(field + message)) return; // each round repeats them
    this.#warnings.add(field + message);
    this.#footer.before(element("p", "warning", element("code", "", field), " ", message));
  }

  #count({ runId, tripIndex, usage }) {
    if (!usage) return;
    this.#usage.set(`${runId} ${tripIndex}`, usage);
    this.#tokens.textContent = describeUsage(this.#totalUsage);
  }

  /** An ending counts every attempt and trip, so it takes the place of the running counts. */
  #countRound({ runId, rootRunId, usage }) {
    if (!usage || runId !== rootRunId) return;
    this.#usage.clear();
    this.#count({ usage });
  }

  get #totalUsage() {
    return [...this.#usage.values()].reduce(addUsage, this.#earlierUsage);
  }
}
