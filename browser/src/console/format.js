// Numbers, times and outcomes as the console writes them.

import { describeCost } from "../answer/wording.js";

export const NONE = "–";

const COUNT = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const FINISHES = {
  stop: "Finished",
  cancelled: "Stopped",
  tool_calls: "Called tools",
  approval: "Asked for approval",
  pause: "Paused",
};
const CUT_SHORT = { length: "Token limit", content_filter: "Blocked", other: "Ended early" };

export const count = (number) => (number == null ? NONE : COUNT.format(number));
export const compact = (number) => COMPACT.format(number);
export const dollars = (usd) => (usd == null ? NONE : describeCost(usd));
export const time = (timestamp) => TIME.format(new Date(timestamp));

export function duration(milliseconds) {
  const seconds = Math.max(milliseconds, 0) / 1000;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800
    ? `${Math.round(seconds / 3600)} h`
    : `${Math.round(seconds / 86_400)} d`;
}

/** How long a stream has run, in milliseconds. */
export function runningTime({ startedAt, endedAt }) {
  return (endedAt ? Date.parse(endedAt) : Date.now()) - Date.parse(startedAt);
}

/** Gives a stream's state in words, and the tone to show it in. */
export function describeState({ state, outcome, readers }) {
  if (state === "running") return readers === 0 ? ["No reader", "warn"] : ["Running", "live"];
  if (!outcome) return ["Ended", "quiet"];
  if (outcome in FINISHES) return [FINISHES[outcome], "quiet"];
  return outcome in CUT_SHORT ? [CUT_SHORT[outcome], "warn"] : [outcome, "bad"];
}

export function describeCaller({ key, subject }) {
  return subject ? `user ${subject} of key ${key}` : `key ${key}`;
}
