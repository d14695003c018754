// A stream's timeline: one bar that shows where the time went, and each entry in words.

import { element } from "../page/dom.js";
import { duration } from "./format.js";

const PHASES = {
  failed: "Failed attempts",
  waiting: "Waiting for the first token",
  streaming: "Streaming",
  gap: "Gaps",
  tool: "Tools",
  other: "Other",
};
const CAUSES = { deploy: "a deploy", crash: "a crash", provider: "the provider broke off" };
const RESULTS = { continued: "Carried on", restarted: "Started again", failed: "Could not go on" };
const MARKED = new Set(["reader_joined", "reader_left", "taken_over", "recovered"]);

/** Gives the nodes for a timeline's entries, of a stream that has run for `milliseconds`. */
export function drawTimeline(timeline, milliseconds) {
  const entries = timeline.toSorted((a, b) => a.at - b.at);
  const end = Math.max(milliseconds, entries.at(-1)?.at ?? 0, 1);
  const phases = phasesOf(entries, end);
  const lines = describeEntries(entries);
  const placed = (className, title, from, to) => {
    const node = Object.assign(element("span", className), { title });
    node.style.left = `${(100 * from) / end}%`;
    if (to) node.style.width = `${(100 * (to - from)) / end}%`;
    return node;
  };
  const spans = phases.map(({ name, from, to }) => {
    return placed(`phase ${name}`, `${PHASES[name]}: ${duration(to - from)}`, from, to);
  });
  const ticks = lines
    .filter(({ type }) => MARKED.has(type))
    .map(({ at, text, tone }) => placed(`tick ${tone}`, text, at));
  const items = lines.map(({ at, text, tone }) => {
    return element("li", tone, element("time", "", duration(at)), element("span", "", text));
  });
  return [
    element("div", "track", ...spans, ...ticks),
    legendOf(phases),
    element("ol", "", ...items),
  ];
}

/** Divides the time up to `end` into phases, each with a `name`, `from` and `to`. */
function phasesOf(entries, end) {
  const starts = [{ name: "other", from: 0 }];
  let openTools = 0;
  for (const { type, at, ms } of entries) {
    const present = starts.at(-1);
    const start = (name, from = at) => starts.push({ name, from: Math.max(from, present.from) });
    if (type === "attempt") start("waiting");
    if (type === "first_token") start("streaming");
    if (type === "attempt_failed" && present.name === "waiting") present.name = "failed";
    else if (type === "attempt_failed") start("failed");
    if (type === "tool_started" && openTools++ === 0) start("tool");
    if (type === "tool_ended" && openTools > 0 && --openTools === 0) start("other");
    if (type === "taken_over") {
      openTools = 0;
      start("other");
    }
    if (type === "gap") {
      start("gap");
      start(present.name, at + ms);
    }
  }
  return starts
    .map((phase, index) => ({ ...phase, to: starts[index + 1]?.from ?? end }))
    .filter(({ from, to }) => to > from);
}

function legendOf(phases) {
  const items = Object.entries(PHASES).flatMap(([name, label]) => {
    const own = phases.filter((phase) => phase.name === name);
    const total = own.reduce((sum, { from, to }) => sum + to - from, 0);
    return total > 0 ? element("li", name, `${label} `, element("b", "", duration(total))) : [];
  });
  return element("ul", "legend", ...items);
}

/** Gives each entry its `text` and `tone`. Some depend on what came before. */
function describeEntries(entries) {
  const toolStarts = new Map();
  let failedTarget = null;
  let attemptAt = 0;
  let absentReaders = 0;
  const describe = (entry) => {
    const target = `${entry.provider}/${entry.model}`;
    switch (entry.type) {
      case "attempt": {
        const verb = !failedTarget ? "Asked" : failedTarget === target ? "Retried" : "Fell back to";
        failedTarget = null;
        attemptAt = entry.at;
        return [`${verb} ${target}`, "waiting"];
      }
      case "attempt_failed":
        failedTarget = target;
        return [
          `${target} failed: ${entry.code}${entry.status ? ` (${entry.status})` : ""}`,
          "failed",
        ];
      case "first_token":
        return [`First token, after ${duration(entry.at - attemptAt)}`, "streaming"];
      case "gap":
        return [`Nothing came for ${duration(entry.ms)}`, "gap"];
      case "tool_started":
        toolStarts.set(entry.callId, entry.at);
        return [`Called ${entry.name}`, "tool"];
      case "tool_ended": {
        const took = duration(entry.at - (toolStarts.get(entry.callId) ?? entry.at));
        if (entry.failed) return [`${entry.name} failed after ${took}`, "failed"];
        return [`${entry.name} returned after ${took}`, "tool"];
      }
      case "reader_left":
        absentReaders++;
        return ["A reader dropped", "gap"];
      case "reader_joined":
        if (absentReaders === 0) return ["A reader connected", "other"];
        absentReaders--;
        return ["A reader came back", "streaming"];
      case "taken_over":
        return [`Another process took over after ${CAUSES[entry.cause] ?? entry.cause}`, "other"];
      case "recovered": {
        const text = `${RESULTS[entry.result]} after ${CAUSES[entry.cause] ?? entry.cause}`;
        return [text, entry.result === "failed" ? "failed" : "streaming"];
      }
      case "ended":
        return [`Ended: ${entry.outcome}`, "other"];
      default:
        return [entry.type, "other"];
    }
  };
  return entries.map((entry) => {
    const [text, tone] = describe(entry);
    return { ...entry, text, tone };
  });
}
