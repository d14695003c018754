// Endings and failures in plain words. Their codes are in the inspector.

const FINISHES = {
  stop: "Finished",
  cancelled: "Stopped",
  length: "Cut off at the token limit",
  content_filter: "Blocked by the provider",
  error: "Failed",
};

const FAILURE_TITLES = {
  abandoned: "This page was away for too long",
  budget_exceeded: "The budget is spent",
  connection: "The gateway cannot be reached",
  context_length: "This chat is too long for the model",
  incomplete: "The answer broke off",
  overloaded: "The provider is overloaded",
  rate_limited: "Too many requests",
  timeout: "The provider took too long",
  too_large: "This chat is too large to send",
  unauthorized: "The gateway does not accept the key",
};

// Cents, or two digits of what costs less.
const DOLLARS = new Intl.NumberFormat("en-US", {
  style: "currency",
  currency: "USD",
  maximumSignificantDigits: 2,
  roundingPriority: "morePrecision",
});

// For each tool of a provider's: while it runs, when it is done, and if it fails.
const ACTIVITIES = new Map([
  ["web_search", ["Searching", "Searched", "Could not search"]],
  ["web_fetch", ["Reading", "Read", "Could not read"]],
  ["image_generation", ["Drawing", "Drew", "Could not draw"]],
]);

/** Nothing for a tool that one line cannot describe. */
export function describeActivity({ name, status, input, output }) {
  if (!ACTIVITIES.has(name)) return null;
  const [running, done, failed] = ACTIVITIES.get(name);
  const subject = subjectOf(name, input);
  if (status === "running") return `${running} ${subject}…`;
  if (status === "done") return `${done} ${subject}`;
  return `${failed} ${subject}${output?.error ? `: ${output.error}` : ""}`;
}

/** Some providers say what was searched for only afterwards. */
function subjectOf(name, input) {
  if (name === "image_generation") return "an image";
  const queries = [input?.queries ?? input?.query ?? []].flat().map((query) => `“${query}”`);
  return queries.length > 0 ? `for ${queries.join(", ")}` : (input?.url ?? "the web");
}

/** What code printed, or else the tool's output as the provider gave it. */
export function describeOutput(output = "") {
  if (typeof output === "string") return output;
  const { stdout, stderr, error, exitCode } = output;
  const lines = [stdout, stderr, error, exitCode ? `Exit code ${exitCode}` : null];
  const printed = lines.filter((line) => typeof line === "string");
  return printed.length > 0 ? printed.join("\n").trim() : JSON.stringify(output);
}

export function describeFinish({ finishReason, rawFinishReason, invalidToolCalls }) {
  if (finishReason in FINISHES) return FINISHES[finishReason];
  if (invalidToolCalls?.length) return "Ended on a tool call that could not be read";
  return rawFinishReason ? `Ended by the provider: ${rawFinishReason}` : "Ended by the provider";
}

/** A title and a detail. `hasStarted` is whether the gateway had taken the request. */
export function describeFailure({ code, message }, hasStarted) {
  if (code === "max_rounds" || code === "max_trips") {
    return ["The model kept calling tools", "It was stopped at the limit. Retry lets it go on."];
  }
  if (code === "not_found" && hasStarted) {
    return ["The rest of this answer is lost", "The gateway has restarted, or no longer keeps it."];
  }
  return [FAILURE_TITLES[code] ?? "The request failed", message];
}

export function describeUsage({ input, output, costUsd, estimated }) {
  const cost = costUsd === undefined ? "" : `, ${DOLLARS.format(costUsd)}`;
  return `${input} tokens in, ${output} out${cost}${estimated ? " (estimate)" : ""}`;
}
