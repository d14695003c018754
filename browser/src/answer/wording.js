// Endings and failures in plain words. Their codes are in the inspector.

const FINISHES = {
  stop: "Finished",
  cancelled: "Stopped",
  length: "Cut off at the token limit",
  content_filter: "Blocked by the provider",
  tool_calls: "Called tools",
  approval: "Asked for approval",
  error: "Failed",
};

const FAILURE_TITLES = {
  abandoned: "The page was away for too long",
  budget_exceeded: "The budget is spent",
  connection: "The gateway cannot be reached",
  context_length: "This chat is too long for the model",
  incomplete: "The answer broke off",
  not_sent: "This message was not sent",
  overloaded: "The provider is overloaded",
  rate_limited: "Too many requests",
  superseded: "This answer went on in another tab",
  timeout: "The provider took too long",
  too_large: "This chat is too large to send",
  unauthorized: "The gateway does not accept the key",
};

const RECOVERIES = {
  deploy: "Carried on after a deploy",
  crash: "Carried on after the gateway went down",
  provider: "Carried on after the provider broke off",
};

// The results that the gateway and the client give a call that the user denied or stopped.
const HARMLESS_RESULTS = [
  [/^the user denied this call/, "denied"],
  [/^not run: the loop ended first$/, "not run"],
  [/^(stopped before it finished|the run ended before the tool gave a result)$/, "stopped"],
];

const USD = { style: "currency", currency: "USD" };
const CENTS = new Intl.NumberFormat("en-US", USD);
const TWO_DIGITS = new Intl.NumberFormat("en-US", { ...USD, maximumSignificantDigits: 2 });

// For each tool of a provider's: while it runs, when it is done, and if it fails.
const ACTIVITIES = new Map([
  ["web_search", ["Searching", "Searched", "Could not search"]],
  ["web_fetch", ["Reading", "Read", "Could not read"]],
  ["image_generation", ["Drawing", "Drew", "Could not draw"]],
]);

/** Says what a provider's tool is doing, or gives null if one line cannot describe it. */
export function describeActivity({ name, status, input, output }) {
  if (!ACTIVITIES.has(name)) return null;
  const [running, done, failed] = ACTIVITIES.get(name);
  const subject = subjectOf(name, input);
  if (status === "running") return `${running} ${subject}…`;
  if (status === "done") return `${done} ${subject}`;
  return `${failed} ${subject}${output?.error ? `: ${output.error}` : ""}`;
}

/** Says what a tool works on. Some providers give a search's query only afterwards. */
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

export function stateOfFailedCall(result) {
  return HARMLESS_RESULTS.find(([pattern]) => pattern.test(result))?.[1] ?? "failed";
}

export function describeRecovery({ cause }) {
  return RECOVERIES[cause] ?? "Carried on after a failure";
}

export function describeFinish({ finishReason, rawFinishReason, invalidToolCalls }) {
  if (finishReason in FINISHES) return FINISHES[finishReason];
  if (invalidToolCalls?.length) return "Ended on a tool call that could not be read";
  return rawFinishReason ? `Ended by the provider: ${rawFinishReason}` : "Ended by the provider";
}

/** Gives a failure's title and detail. `hasStarted` is whether the gateway had taken the request. */
export function describeFailure({ code, message }, hasStarted) {
  if (code === "max_rounds" || code === "max_trips") {
    return ["The model kept calling tools", "It was stopped at the limit. Retry lets it go on."];
  }
  if (code === "not_found" && hasStarted) {
    return ["The rest of this answer is lost", "The gateway no longer keeps it."];
  }
  if (code === "invalid_request" && /^approvals\b/.test(message)) {
    return ["The approval came too late", "The tool was not run. Retry lets the model ask again."];
  }
  return [FAILURE_TITLES[code] ?? "The request failed", message];
}

/** Gives cents, or two digits of what costs very little. */
export function describeCost(usd) {
  return (usd > 0 && usd < 0.0995 ? TWO_DIGITS : CENTS).format(usd);
}

export function describeUsage({ input, output, costUsd, estimated }) {
  const cost = costUsd === undefined ? "" : `, ${describeCost(costUsd)}`;
  return `${input} tokens in, ${output} out${cost}${estimated ? " (estimate)" : ""}`;
}
