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
  connection: "The gateway cannot be reached",
  context_length: "This chat is too long for the model",
  incomplete: "The answer broke off",
  overloaded: "The provider is overloaded",
  rate_limited: "Too many requests",
  timeout: "The provider took too long",
  unauthorized: "The gateway does not accept the key",
};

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

/** Most providers count the output only at its end, so an unfinished answer has no true count. */
export function describeUsage({ input, output }, isWhole) {
  return isWhole && output > 0 ? `${input} tokens in, ${output} out` : `${input} tokens in`;
}
