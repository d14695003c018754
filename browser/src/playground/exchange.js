// An exchange is a message and its answer, as plain JSON:
//
// - `prompt` and `author`;
// - `events`, from which the answer is drawn;
// - `turns`, the answer's finished turns, and `unfinished`, the one that a failure cut short;
// - `checkpoint`, the client's, while the answer is coming, and `ending` after that.

const TEXT_FIELDS = {
  delta: "content",
  reasoning: "delta",
  "tool-args": "delta",
  "agent.trip.streaming": "delta",
  "agent.trip.reasoning": "delta",
  "agent.tool.streaming": "delta",
};
const COUNTS = new Set(["usage", "agent.trip.usage"]);
const RESULTS = new Set(["tool-result", "agent.tool.called", "agent.tool.failed"]);

export function newExchange(prompt) {
  return {
    prompt,
    author: "",
    events: [],
    turns: [],
    unfinished: [],
    checkpoint: null,
    ending: null,
  };
}

/** Gives all that is on screen as the messages that the model is to get. */
export function historyOf(exchanges) {
  return exchanges.flatMap(({ prompt, turns, unfinished }) => [
    { role: "user", content: prompt },
    ...turns,
    ...unfinished,
  ]);
}

/**
 * Adds an event to an exchange, in little more room than its text takes.
 *
 * The pieces of a text are joined, a running count replaces the one before it, and an ending loses
 * the lists that earlier events have given.
 */
export function record({ events }, { sources, citations, files, ...event }) {
  const earlier = COUNTS.has(event.type) && earlierCount(events, event);
  if (earlier) {
    earlier.usage = event.usage;
    return;
  }
  const field = TEXT_FIELDS[event.type];
  const last = events.at(-1);
  const joins = field && ["type", "runId", "callId"].every((key) => last?.[key] === event[key]);
  if (joins) last[field] += event[field];
  else events.push(event);
}

function earlierCount(events, count) {
  const isSameCall = (event) => ["type", "runId", "tripIndex"].every((k) => event[k] === count[k]);
  const found = events.findLast((event) => event.type === "start" || isSameCall(event));
  return found?.type === count.type && found;
}

/** Drops a generation that a reload is replaying from `start`. Returns whether it was here. */
export function forgetReplayed({ events }, { type, id }) {
  const index = type === "start" ? events.findIndex((e) => e.type === type && e.id === id) : -1;
  if (index >= 0) events.length = index;
  return index >= 0;
}

/** Ends an exchange with its stream's result or error. */
export function conclude(exchange, { code, messages, text, ...result }) {
  const { finishReason = "error", rawFinishReason, invalidToolCalls } = result;
  // After an absence the client has put the unfinished turn among the messages already.
  const isMissing = code && text && messages.at(-1)?.content !== text;
  exchange.turns.push(...messages);
  exchange.unfinished = isMissing ? [{ role: "assistant", content: text }] : [];
  exchange.checkpoint = null;
  exchange.ending = { finishReason, rawFinishReason, invalidToolCalls };
  if (code && text) exchange.ending.canGoOn = true;
  // The turns are in `turns` now, and need not be stored twice.
  exchange.events = exchange.events.map(({ message, messages, ...event }) =>
    event.code ? { ...event, message } : event,
  );
}

/** Takes back the failure and the turn that it cut short. What the tools did stays done. */
export function rewind(exchange) {
  const isResult = ({ type, runId, rootRunId }) => RESULTS.has(type) && runId === rootRunId;
  const kept = exchange.events.slice(0, exchange.events.findLastIndex(isResult) + 1);
  exchange.events = kept.filter(({ code }) => !code);
  exchange.turns.length = exchange.turns.findLastIndex(({ role }) => role !== "assistant") + 1;
  Object.assign(exchange, { unfinished: [], ending: null });
}
