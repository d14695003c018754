"""A provider's counts, and its own word on the cost, as our `Usage`."""

import math

from gateway.model.events import Usage
from gateway.util.jsonio import JsonObject

_TICKS_PER_DOLLAR = 10**10  # xAI's unit


def count_usage(
    input_tokens: int | None,
    output_tokens: int | None,
    *,
    cached: int | None = None,
    cache_write: int | None = None,
    reasoning: int | None = None,
) -> Usage:
    """Providers leave out or null the counts that are zero."""
    tokens_in, tokens_out = max(0, int(input_tokens or 0)), max(0, int(output_tokens or 0))
    usage = Usage(input=tokens_in, output=tokens_out, total=tokens_in + tokens_out)
    if cached:
        usage["cachedTokens"] = int(cached)
    if cache_write:
        usage["cacheWriteTokens"] = int(cache_write)
    if reasoning:
        usage["reasoningTokens"] = int(reasoning)
    return usage


def with_cost(usage: Usage, counts: JsonObject) -> Usage:
    """Add what the provider says that it charged, if the `counts` of an OpenAI wire say so."""
    dollars: float
    match counts:
        case {"cost_in_usd_ticks": int(ticks)}:
            dollars = ticks / _TICKS_PER_DOLLAR
        case {"cost": {"total_cost": int() | float() as dollars}}:  # Perplexity
            pass
        # With the user's own key behind OpenRouter, `cost` is only OpenRouter's fee.
        case {
            "is_byok": True,
            "cost": int() | float() as fee,
            "cost_details": {"upstream_inference_cost": int() | float() as upstream},
        }:
            dollars = fee + upstream
        case {"cost": int() | float() as dollars} if not counts.get("is_byok"):
            pass
        case _:
            return usage
    if 0 <= dollars < math.inf:
        usage["costUsd"] = float(dollars)
    return usage
