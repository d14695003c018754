// An answer, drawn from its events. The playground and the console both show it.

import { addUsage } from "../client/transcript.js";
import { element, folded } from "../page/dom.js";
import { fileView } from "./file-view.js";
import { RunView } from "./run-view.js";
import {
  describeFailure,
  describeFinish,
  describeRecovery,
  describeUsage,
  stateOfFailedCall,
} from "./wording.js";

/** Draws an answer with its sources, warnings, ending and usage, after its `prompt` if given. */
export class AnswerView {
  #root = new RunView();
  #nested = new Map();
  #usage = new Map(); // the latest count of each model call in this round
  #earlierUsage = null;
  #warnings = new Set();
  #isInRound = false;
  #author;
  #finish = element("span", "finish");
  #tokens = element("span", "tokens");
  #recovery = element("span", "recovery");
  #footer;

  constructor({ prompt, author }) {
    this.#author = element("span", "author", author);
    const facts = [this.#author, this.#finish, this.#tokens, this.#recovery];
    this.#footer = element("footer", "", ...facts);
    const { node, sources } = this.#root;
    this.node = element("article", "live", node, sources.node, this.#footer);
    if (prompt) this.node.prepend(element("p", "prompt", prompt));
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
      case "recovered":
      case "agent.trip.recovered":
        this.#recovery.textContent = describeRecovery(event);
        return run.recover();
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
        return call().finish(
          event.isError ? stateOfFailedCall(event.content) : "done",
          event.content,
        );
      case "agent.tool.called":
        return call().finish("done", event.output);
      case "agent.tool.failed":
        return call().finish(stateOfFailedCall(event.error), event.error);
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

  /** Shows how the answer ended, and the `buttons` that say what can be done about it. */
  close(ending, buttons = []) {
    const { finishReason } = ending;
    const state = finishReason === "cancelled" ? "stopped" : "unfinished";
    for (const run of [this.#root, ...this.#nested.values()]) run.close(state);
    this.#finish.dataset.reason = finishReason;
    this.#finish.textContent = describeFinish(ending);
    this.#footer.append(...buttons);
    this.node.classList.remove("live");
  }

  /** Finds the view of an event's run. A nested run is drawn inside the call that started it. */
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

  /** Replaces the running counts with an ending's, which covers every attempt and trip. */
  #countRound({ runId, rootRunId, totalUsage, usage: lastUsage }) {
    const usage = totalUsage ?? lastUsage;
    if (!usage || runId !== rootRunId) return;
    this.#usage.clear();
    this.#count({ usage });
  }

  get #totalUsage() {
    return [...this.#usage.values()].reduce(addUsage, this.#earlierUsage);
  }
}
