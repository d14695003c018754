// The rounds of a stream: one for `stream` and `attach`, and for `run` as many as its tools need.
//
// All that the loop knows is in `progress`, which is plain JSON and is saved at each step. A loop
// that is resumed from it is therefore no different from one that never paused.

import { GatewayError, messageOf } from "./errors.js";
import { addArtifacts, noArtifacts } from "./artifacts.js";
import { addUsage, turnsOf } from "./transcript.js";
import { aborted } from "./waiting.js";

const CHECKPOINT_VERSION = 1;

/** Without `maxRounds` there is one round, and no tool is run. */
export function newProgress({ request = null, ticket = {}, maxRounds = null }) {
  return {
    version: CHECKPOINT_VERSION,
    request: JSON.parse(JSON.stringify(request)), // the page may go on to change its own
    maxRounds,
    round: 1,
    messages: [], // the turns finished so far
    usage: null,
    produce: noArtifacts(),
    approvals: [], // what this round's request answers
    ticket, // this round's generation
    interlude: null, // once that has ended: what it waits for, and the answers so far
  };
}

export function parseCheckpoint(checkpoint) {
  if (String(checkpoint).startsWith(`{"version":${CHECKPOINT_VERSION},`))
    return JSON.parse(checkpoint);
  throw new Error("resume takes the string that `save` was given, unchanged");
}

export class Loop {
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
    for (;;) {
      progress.interlude ??= await this.#generate();
      const { ending } = progress.interlude;
      if (progress.maxRounds === null) return ending;
      if (ending.finishReason === "approval" && !this.#page.approve) {
        await this.#answerCalls(); // the page's own, so that only the approvals are left to add
        return ending;
      }
      if (!this.#wantsAnother(ending)) {
        this.#closeCalls();
        return ending;
      }
      this.#checkRounds();
      this.#stream.save();
      await null; // the page handles this round's events, and saves, before any tool acts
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
    const asked = [];
    const note = (event) => event.type === "agent.tool.approval" && asked.push(event);
    const request = progress.round === 1 ? progress.request : continued(progress);
    this.#stream.save();
    try {
      const ending = await this.#stream.generate(progress.ticket, request, note);
      progress.messages.push(...turnsOf(ending));
      progress.usage = addUsage(progress.usage, ending.usage);
      progress.produce = addArtifacts(progress.produce, ending, turnsOf(ending));
      const { files, ...rest } = ending; // a checkpoint need not hold them twice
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
    if (round < maxRounds || this.#stream.signal.aborted) return; // Stop is no failure
    this.#closeCalls();
    const message = `the model still wanted to go on after ${round} rounds; raise maxRounds`;
    throw new GatewayError({ code: "max_rounds", message, retryable: false });
  }

  #openCalls() {
    const calls = new Map();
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
      const content = mayHaveRun
        ? "approved, but its result never came"
        : "not run: the loop ended first";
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
      if (find(results, call)) return; // before a reload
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
      const tool = this.#page.tools?.find((tool) => tool.name === name);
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
}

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
