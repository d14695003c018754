"""What a completion's attempts can cost, and what they did, with estimates where nobody has said.

What cannot be measured does not count as nothing. Before an attempt, that is input which the
provider fetches for itself. After one whose count never came, it is also hidden thinking, which is
estimated from the time that it took.
"""

import re
import time
from dataclasses import replace
from functools import partial

from gateway.billing import token_estimates
from gateway.billing.account import BillingAccount, counts_of
from gateway.billing.budgets import CostEstimate, Reservation
from gateway.billing.price import MILLION, Price
from gateway.billing.price_list import USUAL_IMAGE_USD, Prices
from gateway.billing.spend_tracker import HEARTBEAT_SECONDS
from gateway.billing.totals import Counts
from gateway.model.errors import Code, refused
from gateway.model.events import LiveEvent, Usage
from gateway.model.ledger import LedgerEntry
from gateway.model.request import Request
from gateway.providers.adapt.thinking import will_think
from gateway.providers.parsing.parts import ReasoningPart
from gateway.providers.parsing.usage import count_usage
from gateway.upstream.attempt import Attempt
from gateway.upstream.provider import Outgoing
from gateway.upstream.routing import Target

_READING_SECONDS = 0.25
_TOKENS_PER_SECOND = 200  # faster than the dear models write, so that an estimate errs high
_LATENCY_SECONDS = 1  # what any model takes to begin
_TOKENS_UNSEEN_AT_DEATH = _TOKENS_PER_SECOND * HEARTBEAT_SECONDS
# Behind a proxy these have no profile to say so.
_THINKS_UNASKED = re.compile(r"gpt-[5-9]|\bo\d|gemini-(2\.5|[3-9])|grok-[4-9]")

# For a model whose own limits are not known.
_USUAL_OUTPUT_LIMIT = 32_000
_NO_OUTPUT_LIMIT = 10**9
_USUAL_CONTEXT_TOKENS = 200_000
_USUAL_TOOL_USES = 10

# A request can ask for these in several ways, which all end up in its body.
_CACHE_MARKERS = b'"cache_control"', b'"cachePoint"'
_HOUR_MARKER = b'"ttl":"1h"'
_TIER_MARKERS = {
    "fast": (b'"speed":"fast"', b'"service_tier":"fast"'),
    "ultrafast": (b'"service_tier":"ultrafast"',),
    "priority": (b'ier":"priority"', b'"serviceTier":{"type":"priority"'),
}
_STORED_INPUT_MARKERS = b'"file_id":', b'"cachedContent":', b'"previous_response_id":'


class Meter:
    """Estimates, prices and charges the attempts of one completion."""

    def __init__(self, request: Request, account: BillingAccount | None) -> None:
        self._account = account
        self._reservation: Reservation | None = None
        self._counted: tuple[Request, int | None] = request, None
        self._estimated: tuple[Outgoing, CostEstimate] | None = None
        self._shown: tuple[Attempt, int] | None = None  # the last reading's output
        self._next_reading_at = 0.0

    def estimate(self, target: Target, outgoing: Outgoing) -> CostEstimate | None:
        """Say what to reserve, or None without a budget. A model with no price is refused."""
        if not (self._account and self._account.has_budget):
            return None
        if self._estimated is None or self._estimated[0] is not outgoing:
            self._estimated = outgoing, self._worst_case(self._account.prices, target, outgoing)
        return self._estimated[1]

    def begin(self, attempt: Attempt, reservation: Reservation | None) -> None:
        """Take note that `attempt` is about to run under `reservation`."""
        self._reservation = reservation
        if reservation:
            reservation.follow(partial(self._counts_at_death, attempt))

    def may_hide_thinking(self, attempt: Attempt) -> bool:
        """Whether the model may bill for thinking that it does not stream."""
        draft = attempt.outgoing.draft
        if draft.request.reasoning is None and _THINKS_UNASKED.search(draft.model):
            return True
        return will_think(draft.request, draft.profile)

    def with_reading(self, attempt: Attempt, events: list[LiveEvent]) -> list[LiveEvent]:
        """Add a running count a few times a second, and in place of each of the provider's."""
        others: list[LiveEvent] = [event for event in events if event["type"] != "usage"]
        if (now := time.monotonic()) < self._next_reading_at and len(others) == len(events):
            return events
        self._next_reading_at = now + _READING_SECONDS
        usage = self._seen(attempt)
        if self._shown and self._shown[0] is attempt and self._shown[1] > usage["output"]:
            usage = _estimated(usage, usage["input"], self._shown[1])  # a counter never runs back
        self._shown = attempt, usage["output"]
        return [*others, {"type": "usage", "usage": self._priced(usage, attempt)}]

    def so_far(self, attempt: Attempt) -> Usage:
        """Estimate and price what a running attempt has used."""
        return self._priced(self._seen(attempt), attempt)

    def settle(self, attempt: Attempt, outgoing: Outgoing, *, finished: bool) -> LedgerEntry:
        """Charge an attempt that has ended, and return its entry for the ledger."""
        entry = attempt.entry()
        usage = entry.usage
        if not (finished and usage and usage["total"]):
            if not (usage or self._may_be_billed(attempt, entry)):
                return entry
            usage = self._seen_and_unseen(attempt)
        entry = entry._replace(usage=self._priced(usage, attempt))
        if self._account:
            self._account.charge(entry, self._reservation)
        return entry

    # Before an attempt.

    def _worst_case(self, prices: Prices, target: Target, outgoing: Outgoing) -> CostEstimate:
        draft, provider = outgoing.draft, target.provider.name
        window = prices.context_window(provider, target.model)
        likely_input = self._input_tokens(outgoing)
        most_input = _most_input_tokens(outgoing, likely_input, window)
        price = prices.of(provider, target.model, most_input, _tier_asked_for(outgoing))
        if price is None:
            advice = "set one in [prices], or name the model behind it in the provider's `profiles`"
            reason = f"{str(target)[:200]} has no price, which a budget needs; {advice}"
            raise refused(Code.FORBIDDEN, "model", reason)
        limit = draft.output_limit or draft.profile.max_output_tokens
        opening = count_usage(
            self._input_to_charge(target.provider.name, outgoing),
            min(_TOKENS_UNSEEN_AT_DEATH, limit or _NO_OUTPUT_LIMIT),
        )
        input_usd = most_input * _dearest_input_rate(price, outgoing) / MILLION
        return CostEstimate(
            model=f"{provider}/{target.model}",
            input_usd=price.request + input_usd + _most_for_tools(price, draft.request),
            output_token_usd=max(price.output, price.image_output or 0) / MILLION,
            output_tokens=limit or window or _NO_OUTPUT_LIMIT,
            default_limit=None if draft.request.max_tokens else limit or _USUAL_OUTPUT_LIMIT,
            opening_counts=counts_of(opening | {"costUsd": price.cost(opening)}),
        )

    def _input_tokens(self, outgoing: Outgoing) -> int:
        request, tokens = self._counted
        if tokens is None or request is not outgoing.draft.request:
            request = outgoing.draft.request
            self._counted = request, (tokens := token_estimates.input_tokens(request))
        return tokens

    def _input_to_charge(self, provider: str, outgoing: Outgoing) -> int:
        """Estimate input that was never counted. Under a budget, a fetched document is large."""
        tokens = self._input_tokens(outgoing)
        if not (self._account and self._account.has_budget and _has_fetched_input(outgoing)):
            return tokens
        window = self._account.prices.context_window(provider, outgoing.draft.model)
        return max(tokens, min(window or _USUAL_CONTEXT_TOKENS, _USUAL_CONTEXT_TOKENS))

    # During and after it.

    def _may_be_billed(self, attempt: Attempt, entry: LedgerEntry) -> bool:
        """Whether an attempt with no count did any work. A rejection or a timeout did none."""
        if attempt.accumulator.parts.last or entry.code is Code.INCOMPLETE:
            return True
        # It was stopped. Some providers send no headers until the model has finished thinking.
        return entry.code is None and (attempt.has_response or self.may_hide_thinking(attempt))

    def _seen(self, attempt: Attempt) -> Usage:
        """Return the provider's count if it is up to date, or else one of what was streamed."""
        counted = attempt.accumulator.usage or Usage(input=0, output=0, total=0)
        written = token_estimates.output_tokens(attempt.accumulator.parts)
        # Gemini's count keeps up with its text. Claude's stays at its opening few tokens until the
        # end, so a count under half of our estimate is taken to be out of date.
        is_current = counted["output"] > max(1, written / 2) or not written
        if counted["input"] and is_current:
            return counted
        output = counted["output"] if is_current else max(written, counted["output"])
        return _estimated(counted, counted["input"] or self._input_tokens(attempt.outgoing), output)

    def _seen_and_unseen(self, attempt: Attempt, later_tokens: int = 0) -> Usage:
        """Add hidden thinking and fetched input to what was seen, where no count covers them."""
        usage, outgoing = self._seen(attempt), attempt.outgoing
        counted = attempt.accumulator.usage or Usage(input=0, output=0, total=0)
        input_tokens = counted["input"] or self._input_to_charge(attempt.provider.name, outgoing)
        output = usage["output"] + later_tokens
        if self.may_hide_thinking(attempt) and "reasoningTokens" not in counted:
            thinking = (p for p in attempt.accumulator.parts if isinstance(p, ReasoningPart))
            thought = round((attempt.thinking_seconds - _LATENCY_SECONDS) * _TOKENS_PER_SECOND)
            output += max(0, thought - token_estimates.output_tokens(thinking))
        limit = outgoing.draft.output_limit or outgoing.draft.profile.max_output_tokens
        output = max(counted["output"], min(output, limit or output))
        if (input_tokens, output) == (usage["input"], usage["output"]):
            return usage
        return _estimated(usage, input_tokens, output)

    def _counts_at_death(self, attempt: Attempt) -> Counts:
        usage = self._seen_and_unseen(attempt, _TOKENS_UNSEEN_AT_DEATH)
        return counts_of(self._priced(usage, attempt))

    def _priced(self, usage: Usage, attempt: Attempt) -> Usage:
        if self._account is None or "costUsd" in usage:
            return usage
        accumulator = attempt.accumulator
        details = accumulator.billing
        # Where the provider has not said how it served the request, it did as it was asked.
        if accumulator.usage is None and details.tier is None:
            details = replace(details, tier=_tier_asked_for(attempt.outgoing))
        written = usage.get("cacheWriteTokens")
        is_unsplit = written and details.hour_cache_write_tokens is None
        if is_unsplit and _HOUR_MARKER in attempt.outgoing.body:
            details = replace(details, hour_cache_write_tokens=written)
        usd = self._account.prices.cost(
            attempt.provider.name, attempt.model, usage, details, accumulator.response_model
        )
        return usage if usd is None else usage | {"costUsd": usd}


def _most_input_tokens(outgoing: Outgoing, likely: int, window: int | None) -> int:
    request = outgoing.draft.request
    window = max(window or _USUAL_CONTEXT_TOKENS, likely)
    if _has_fetched_input(outgoing):
        return window
    most = token_estimates.most_input_tokens(request, likely, len(outgoing.body))
    if request.provider_tools:  # their results are input too
        most += _USUAL_CONTEXT_TOKENS
    return min(most, max(window, 2 * likely))


def _has_fetched_input(outgoing: Outgoing) -> bool:
    """Whether the provider reads a document that is not in the request."""
    has_url = any(
        part.data is None and not part.is_image
        for part in token_estimates.media_in(outgoing.draft.request)
    )
    return has_url or any(marker in outgoing.body for marker in _STORED_INPUT_MARKERS)


def _dearest_input_rate(price: Price, outgoing: Outgoing) -> float:
    rates = [price.input, price.audio_input]
    is_automatic = outgoing.draft.profile.cache == "automatic"
    if is_automatic or any(marker in outgoing.body for marker in _CACHE_MARKERS):
        rates.append(price.cache_write)
    if _HOUR_MARKER in outgoing.body:
        rates.append(price.cache_write_1h)
    return max(rate or 0 for rate in rates)


def _most_for_tools(price: Price, request: Request) -> float:
    per_use = {"image_generation": USUAL_IMAGE_USD if price.output else 0, **price.tools}
    return sum(
        per_use.get(tool.type, 0) * (tool.max_uses or _USUAL_TOOL_USES)
        for tool in request.provider_tools
    )


def _tier_asked_for(outgoing: Outgoing) -> str | None:
    """Name the dearer tier that a request asks for, if any."""
    for tier, markers in _TIER_MARKERS.items():
        if any(marker in outgoing.body for marker in markers):
            return tier
    return None


def _estimated(usage: Usage, input_tokens: int, output_tokens: int) -> Usage:
    total = input_tokens + output_tokens
    return usage | {
        "input": input_tokens,
        "output": output_tokens,
        "total": total,
        "estimated": True,
    }
