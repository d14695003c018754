"""What a provider says that an answer used, in one form for every wire."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gateway.model.events import Usage
from gateway.util.jsonio import JsonObject

_TICKS_PER_DOLLAR = 10**10  # xAI's unit


class ExtraUsage(NamedTuple):
    """Tokens that a provider bills besides the answer's own, such as those of a compaction."""

    usage: Usage
    model: str | None = None  # if it is not the one that answered
    hour_cache_write_tokens: int | None = None
    is_image_tool: bool = False


@dataclass(slots=True)
class BillingDetails:
    """What a provider reports that changes an answer's price, and that `Usage` has no place for."""

    tier: str | None = None
    """The service tier or speed that served it, in lower case: `flex`, `priority`, `fast`..."""
    hour_cache_write_tokens: int | None = None
    """The part of `cacheWriteTokens` that lasts an hour, or None if the provider did not say."""
    image_output_tokens: int = 0
    audio_input_tokens: int = 0
    audio_output_tokens: int = 0
    extras: Sequence[ExtraUsage] = ()


def count_usage(
    input_tokens: int | None,
    output_tokens: int | None,
    *,
    cached: int | None = None,
    cache_write: int | None = None,
    reasoning: int | None = None,
) -> Usage:
    """Build a `Usage` from a provider's counts, which may be missing or null for zero."""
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
