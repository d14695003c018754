"""Estimates, prices and charges a completion's attempts.

What cannot be measured does not count as nothing. If an attempt's count never came, its hidden
thinking is estimated from the time that it took, and its searches from their number.
"""

import re
import time
from dataclasses import replace
from functools import partial

from gateway.billing import token_estimates, worst_case
from gateway.billing.account import BillingAccount, counts_of
from gateway.billing.budgets import CostEstimate, Reservation
from gateway.billing.price_list import Prices
from gateway.billing.spend_tracker import HEARTBEAT_SECONDS
from gateway.billing.totals import Counts
from gateway.model.errors import Code
from gateway.model.events import LiveEvent, Usage
from gateway.model.ledger import LedgerEntry
from gateway.model.request import Request
from gateway.providers.adapt.thinking import will_think
from gateway.providers.parsing.parts import ReasoningPart
from gateway.providers.parsing.usage import BillingDetails, count_usage
from gateway.upstream.attempt import Attempt
from gateway.upstream.provider import Outgoing
from gateway.upstream.routing import Target

_READING_SECONDS = 0.25
_TOKENS_PER_SECOND = 200  # faster than the dear models write, so that an estimate errs high
_LATENCY_SECONDS = 1  # what any model takes to begin
_TOKENS_UNSEEN_AT_DEATH = _TOKENS_PER_SECOND * HEARTBEAT_SECONDS
# Behind a proxy these have no profile to say so.
_THINKS_UNASKED = re.compile(r"gpt-[5-9]|\bo\d|gemini-(2\.5|[3-9])|grok-[4-9]")
_TOKENS_PER_WEB_RESULT = 8000
_OPENING_TOKENS = 100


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
            estimate = self._worst_case(self._account.prices, target.provider.name, outgoing)
            self._estimated = outgoing, estimate
        return self._estimated[1]

    def begin(self, attempt: Attempt, reservation: Reservation | None) -> None:
        """Keep an estimate of `attempt` in the store while it runs, in case this process dies."""
        recount = partial(self._counts_at_death, attempt)
        if self._account and not reservation:
            reservation = self._account.track(f"{attempt.provider.name}/{attempt.model}", recount())
        self._reservation = reservation
        if reservation:
            reservation.follow(recount)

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

    def settle(self, attempt: Attempt) -> LedgerEntry:
        """Charge an attempt that has ended, and return its entry for the ledger."""
        if self._reservation:  # the store learns of this and of the charge in one update
            self._reservation.release()
        entry = attempt.entry()
        usage = entry.usage
        if not (attempt.has_final_count and usage and usage["total"]):
            if not (usage or self._may_be_billed(attempt, entry)):
                return entry
            usage = self._seen_and_unseen(attempt)
        entry = entry._replace(usage=self._priced(usage, attempt))
        if self._account:
            self._account.charge(entry, self._reservation)
        return entry

    # Before an attempt.

    def _worst_case(self, prices: Prices, provider: str, outgoing: Outgoing) -> CostEstimate:
        draft, body = outgoing.draft, outgoing.body
        likely_input = self._input_tokens(outgoing)
        estimate = worst_case.estimate_cost(prices, provider, draft, body, likely_input)
        output = min(_TOKENS_UNSEEN_AT_DEATH, estimate.output_tokens)
        opening = count_usage(self._input_to_charge(provider, outgoing), output)
        usd = prices.cost(provider, draft.model, opening, BillingDetails(), None)
        return estimate._replace(opening_counts=counts_of(opening | {"costUsd": usd or 0}))

    def _input_tokens(self, outgoing: Outgoing) -> int:
        request, tokens = self._counted
        if tokens is None or request is not outgoing.draft.request:
            request = outgoing.draft.request
            self._counted = request, (tokens := token_estimates.input_tokens(request))
        return tokens

    def _input_to_charge(self, provider: str, outgoing: Outgoing) -> int:
        """Estimate input that was never counted. Under a budget, a fetched document is large."""
        tokens, draft = self._input_tokens(outgoing), outgoing.draft
        if not (self._account and self._account.has_budget):
            return tokens
        if not worst_case.has_fetched_input(draft, outgoing.body):
            return tokens
        usual = worst_case.USUAL_CONTEXT_TOKENS
        window = self._account.prices.context_window(provider, draft.model)
        return max(tokens, min(window or usual, usual))

    # During and after it.

    def _may_be_billed(self, attempt: Attempt, entry: LedgerEntry) -> bool:
        """Whether an attempt with no count did any work. A rejection or a timeout did none."""
        if attempt.accumulator.parts.last or entry.code is Code.INCOMPLETE:
            return True
        if entry.code:
            return False
        # It was stopped. Providers may send no headers while a model reads a long input, or thinks.
        has_begun = attempt.has_response or attempt.seconds > _LATENCY_SECONDS
        return has_begun or self.may_hide_thinking(attempt)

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
        """Add hidden thinking, fetched input and searches, where no count covers them."""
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
        if (input_tokens, output) != (usage["input"], usage["output"]):
            usage = _estimated(usage, input_tokens, output)
        # Claude's opening count is a few tokens. A later one has its tools' input.
        is_closing = counted["output"] > _OPENING_TOKENS
        return usage if is_closing else _with_tool_uses(usage, attempt)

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
            details = replace(details, tier=worst_case.tier_asked_for(attempt.outgoing.body))
        written = usage.get("cacheWriteTokens")
        is_unsplit = written and details.hour_cache_write_tokens is None
        if is_unsplit and worst_case.asks_for_hour_cache(attempt.outgoing.body):
            details = replace(details, hour_cache_write_tokens=written)
        usd = self._account.prices.cost(
            attempt.provider.name, attempt.model, usage, details, accumulator.response_model
        )
        return usage if usd is None else usage | {"costUsd": usd}


def _with_tool_uses(usage: Usage, attempt: Attempt) -> Usage:
    """Add the provider's own tools to usage that lacks them, with the input that they led to."""
    if not (uses := attempt.accumulator.tool_uses):
        return usage
    usage = usage | {"providerToolUses": uses.copy()}
    results = uses.get("web_search", 0) + uses.get("web_fetch", 0)
    wire = attempt.provider.settings.type
    if not results or wire == "gemini":  # whose count is always up to date
        return usage
    input_tokens = usage["input"] + results * _TOKENS_PER_WEB_RESULT
    if wire == "anthropic":  # which bills the whole conversation again after each result
        input_tokens = (usage["input"] + input_tokens) * (results + 1) // 2
        if cached := usage.get("cachedTokens", 0) + usage.get("cacheWriteTokens", 0):
            usage["cachedTokens"] = usage.get("cachedTokens", 0) + cached * results
    return _estimated(usage, input_tokens, usage["output"])


def _estimated(usage: Usage, input_tokens: int, output_tokens: int) -> Usage:
    total = input_tokens + output_tokens
    return usage | {
        "input": input_tokens,
        "output": output_tokens,
        "total": total,
        "estimated": True,
    }
