// The rounds of a stream: one for `stream` and `attach`, and for `run` as many as its tools need.
//
// All that the loop knows is in `progress`, which is plain JSON and is saved at each step. A loop
// that is resumed from it is therefore no different from one that never paused.

import { addArtifacts, textLength } from "./artifacts.js";
import { finalError, messageOf } from "./errors.js";
import { addUsage, Transcript, turnsOf } from "./transcript.js";
import { aborted, onHide } from "./waiting.js";

const NOT_RUN = "not run: the loop ended first";
const INTERRUPTED = "the tool was interrupted, and its outcome is not known; it was not run again";
const RESETS = new Set(["reset", "agent.trip.reset"]);

/** Runs generations and the page's tools in turn, until the model has answered. */
export class Loop {
  #progress;
  #page;
  #stream;

  /**
   * `page` has `tools` and `approve`. `stream` has the `signal` for Stop, `emit`, `generate`, and
   * `checkpoints` if the run is saved.
   */
  constructor(progress, page, stream) {
    this.#progress = progress;
    this.#page = page;
    this.#stream = stream;
  }

  /** Returns the last round's ending. */
  async run() {
    try {
      return await this.#runRounds();
    } catch (error) {
      this.#closeCalls(error?.code === "superseded");
      throw error;
    }
  }

  async #runRounds() {
    const progress = this.#progress;
    for (;;) {
      progress.interlude ??= await this.#generate();
      const { ending } = progress.interlude;
      if (progress.maxRounds === null) return ending;
      if (ending.finishReason === "approval" && !this.#page.approve) {
        await this.#answerCalls(); // After the page's own calls, only the approvals are left to add.
        return ending;
      }
      if (!this.#wantsAnother(ending)) {
        this.#closeCalls();
        return ending;
      }
      this.#checkRounds();
      await this.#save(); // The page handles this round's events, and saves, before any tool acts.
      await this.#answerCalls();
      const { approvals } = progress.interlude;
      Object.assign(progress, {
        round: progress.round + 1,
        ticket: {},
        interlude: null,
        approvals,
      });
    }
  }

  async #generate() {
    const progress = this.#progress;
    const request = progress.round === 1 ? progress.request : continued(progress);
    const transcript = new Transcript();
    const asked = [];
    this.#save();
    // If the page stays away for too long, the checkpoint is all that is left of the text.
    const stopListening = onHide(() => this.#recordShown(transcript) && this.#save());
    try {
      const ending = await this.#stream.generate(request, progress.ticket, {
        issueTicket: () => this.#issueTicket(),
        onId: () => this.#save(),
        onEvent: (event) => {
          transcript.add(event);
          if (event.type === "agent.tool.approval") asked.push(event);
          if (RESETS.has(event.type)) progress.shown = { turns: [], text: "" };
        },
      });
      this.#addEnding(ending, transcript);
      const { files, ...rest } = ending; // A checkpoint need not hold them twice.
      return { ending: rest, asked, started: [], results: [], approvals: [] };
    } catch (error) {
      if (this.#recordShown(transcript)) await this.#save();
      this.#keepShown();
      throw error;
    } finally {
      stopListening();
    }
  }

  /** Every copy of a run gives a round the same key, so the gateway answers it only once. */
  async #issueTicket() {
    const { id, round, ticket } = this.#progress;
    await this.#claim();
    if (this.#stream.signal.aborted) return;
    Object.assign(ticket, { key: `${id}-${round}`, sentAt: Date.now() });
    await this.#saveStep();
  }

  #addEnding(ending, transcript) {
    const progress = this.#progress;
    const { usage, totalUsage } = ending;
    progress.messages.push(...turnsOf(ending));
    progress.artifacts = addArtifacts(progress.artifacts, ending, turnsOf(ending));
    if (totalUsage || progress.totalUsage) {
      progress.totalUsage = addUsage(progress.totalUsage ?? progress.usage, totalUsage ?? usage);
    }
    progress.usage = addUsage(progress.usage, usage);
    progress.shown = { turns: [], text: ending.code ? transcript.unfinishedText : "" };
    if (ending.code === "invalid_request") progress.approvals = []; // They were not accepted.
    if (ending.code === "abandoned") this.#keepShown();
  }

  /** Records what the page has had of this round, unless it had more before a reload. */
  #recordShown({ turns, unfinishedText: text }) {
    const size = (shown) => shown.turns.length + textLength(shown.turns) + shown.text.length;
    const isMore = size({ turns, text }) > size(this.#progress.shown);
    if (isMore) this.#progress.shown = { turns, text };
    return isMore;
  }

  /** Adds a round that an absence has cut short to the history, so that the page can go on. */
  #keepShown() {
    const { messages, shown } = this.#progress;
    messages.push(...shown.turns);
    if (shown.text) messages.push({ role: "assistant", content: shown.text });
  }

  async #claim() {
    const { checkpoints, signal } = this.#stream;
    if (checkpoints && !signal.aborted) await Promise.race([checkpoints.claim(), aborted(signal)]);
  }

  async #save() {
    const { checkpoints, signal } = this.#stream;
    if (checkpoints && !signal.aborted) await Promise.race([checkpoints.save(), aborted(signal)]);
  }

  /** Saves a step that no other copy of the run may take again. */
  #saveStep() {
    this.#progress.step++;
    return this.#save();
  }

  #wantsAnother({ finishReason }) {
    if (finishReason === "tool_calls") return this.#openCalls().length > 0;
    return finishReason === "pause" || finishReason === "approval";
  }

  #checkRounds() {
    const { round, maxRounds } = this.#progress;
    if (round < maxRounds || this.#stream.signal.aborted) return; // Stop is no failure.
    const message = `the model still wanted to go on after ${round} rounds; raise maxRounds`;
    throw finalError("max_rounds", message);
  }

  #openCalls() {
    const calls = new Map();
    for (const message of this.#progress.messages) {
      for (const call of message.toolCalls ?? []) calls.set(call.id, call);
      if (message.role === "tool") calls.delete(message.callId);
    }
    return [...calls.values()];
  }

  /**
   * Gives every call a result, run or not, so that `messages` can always be sent back. If this copy
   * of the run is superseded, another may have run any of them.
   */
  #closeCalls(isSuperseded = false) {
    const { messages, approvals, ticket, interlude } = this.#progress;
    for (const call of this.#openCalls()) {
      const result = interlude?.results.find(({ callId }) => callId === call.id);
      const mayHaveRun = ticket.key && approvals.some((a) => a.callId === call.id && a.approved);
      let content = mayHaveRun ? "approved, but its result never came" : NOT_RUN;
      if (isSuperseded || interlude?.started.includes(call.id)) content = INTERRUPTED;
      messages.push(result ?? this.#report(call, { content, isError: true }));
    }
  }

  /** Runs the calls together. Their results join the history in the order of the calls. */
  async #answerCalls() {
    await this.#claim();
    const { messages, interlude } = this.#progress;
    const { asked, results, approvals } = interlude;
    const find = (list, call) => list.find(({ callId }) => callId === call.id);
    const calls = this.#openCalls().filter((call) => !find(asked, call));
    const unanswered = calls.filter((call) => !find(results, call));
    const interrupted = new Set(interlude.started); // These began before a reload.
    if (unanswered.some(({ id }) => !interrupted.has(id))) {
      interlude.started = calls.map(({ id }) => id);
      await this.#saveStep();
    }
    const running = unanswered.map(async (call) => {
      results.push(this.#report(call, await this.#runTool(call, interrupted.has(call.id))));
      await this.#saveStep();
    });
    const deciding = (this.#page.approve ? asked : []).map(async (question) => {
      if (find(approvals, { id: question.callId })) return;
      approvals.push(await this.#decide(question));
      await this.#saveStep();
    });
    await Promise.all([...running, ...deciding]);
    messages.push(...calls.map((call) => find(results, call)));
  }

  async #runTool({ id, name, input }, wasInterrupted) {
    const { signal } = this.#stream;
    try {
      const tool = this.#page.tools?.find((tool) => tool.name === name);
      if (wasInterrupted && (signal.aborted || !tool?.idempotent)) throw new Error(INTERRUPTED);
      if (signal.aborted) throw new Error(NOT_RUN);
      if (!tool?.run) throw new Error(`this page has no tool named ${name} to run`);
      // A copy, since the call goes back to the provider as it came.
      const output = await this.#unlessStopped(
        tool.run(structuredClone(input), { callId: id, signal }),
      );
      return { content: typeof output === "string" ? output : (JSON.stringify(output) ?? "") };
    } catch (error) {
      return { content: messageOf(error), isError: true };
    }
  }

  /** Asks the page about a call. Anything but a clear yes is a denial, a throw included. */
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
}

/** The request for a round after the first. */
function continued({ request, messages: turns, approvals }) {
  const { prompt, messages, toolChoice, approvals: answered, ...rest } = request;
  // With `attach` the first request is never sent, and may have earlier turns beside its prompt.
  const history = [...(prompt ? [{ role: "user", content: prompt }] : []), ...(messages ?? [])];
  return {
    ...rest,
    messages: [...history, ...turns],
    // A forced choice is for the first round only, or the model could never answer.
    ...(toolChoice === "none" && { toolChoice }),
    ...(approvals.length > 0 && { approvals }),
  };
}
