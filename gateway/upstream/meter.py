"""What a completion's attempts use and cost, with estimates where a provider has not said."""

import time
from functools import cached_property

from gateway.billing import token_estimates
from gateway.billing.account import BillingAccount
from gateway.billing.budgets import CostEstimate, Reservation
from gateway.model.errors import Code, refused
from gateway.model.events import LiveEvent, Usage
from gateway.model.ledger import LedgerEntry
from gateway.model.request import Request
from gateway.upstream.attempt import Attempt
from gateway.upstream.provider import Outgoing
from gateway.upstream.routing import Target

_READING_SECONDS = 0.25
_USUAL_MOST_OUTPUT = 32_768  # for a model whose own limit is not known
# Usage does not say how long a cache was written for, but the request's markers do.
_HOUR_MARKER = b'"ttl":"1h"'


class Meter:
    def __init__(self, request: Request, account: BillingAccount | None) -> None:
        self._request = request
        self._account = account
        self._shown: tuple[Attempt, int] | None = None  # the last reading's output
        self._next_reading_at = 0.0

    def estimate(self, target: Target, outgoing: Outgoing) -> CostEstimate | None:
        """None without a budget. Under one, a model with no price is refused."""
        if not (self._account and self._account.has_budget):
            return None
        price = self._account.price(target.provider.name, target.model, self._input_tokens)
        if price is None:
            reason = f"{str(target)[:200]} has no price, which a budget needs; set one in [prices]"
            raise refused(Code.FORBIDDEN, "model", reason)
        asked = outgoing.draft.request.max_tokens
        most = asked or outgoing.draft.profile.max_output_tokens or _USUAL_MOST_OUTPUT
        return CostEstimate(price, self._input_tokens, most, is_open_ended=asked is None)

    def begin(self, attempt: Attempt, reservation: Reservation | None) -> None:
        """Take note that `attempt` is about to run under `reservation`."""
        self._reservation = reservation

    def may_hide_thinking(self, attempt: Attempt) -> bool:
        """Whether the model may bill for thinking that it does not stream."""
        draft = attempt.outgoing.draft
        if reasoning := draft.request.reasoning:
            return reasoning.effort != "none"
        return draft.profile.thinks_by_default

    def with_reading(self, attempt: Attempt, events: list[LiveEvent]) -> list[LiveEvent]:
        """With a running count a few times a second, and in place of each of the provider's."""
        others: list[LiveEvent] = [event for event in events if event["type"] != "usage"]
        if (now := time.monotonic()) < self._next_reading_at and len(others) == len(events):
            return events
        self._next_reading_at = now + _READING_SECONDS
        usage = self._so_far(attempt)
        if self._shown and self._shown[0] is attempt and self._shown[1] > usage["output"]:
            usage = _estimated(usage, usage["input"], self._shown[1])  # a counter never runs back
        self._shown = attempt, usage["output"]
        return [*others, {"type": "usage", "usage": self._priced(usage, attempt)}]

    def settle(self, attempt: Attempt, outgoing: Outgoing, *, finished: bool) -> LedgerEntry:
        """The attempt's entry for the ledger, which is also charged to the tab."""
        entry = attempt.entry()
        usage = entry.usage
        if not (finished and usage and usage["total"]):
            # A refusal, or a failure to connect, is free. A request that was stopped or cut is not.
            began = usage or attempt.accumulator.parts.last
            if not (began or entry.code in (None, Code.INCOMPLETE)):
                return entry
            usage = self._so_far(attempt)
        entry = entry._replace(usage=self._priced(usage, attempt, outgoing.body))
        if self._account:
            self._account.charge(entry)
        return entry

    @cached_property
    def _input_tokens(self) -> int:
        return token_estimates.input_tokens(self._request)

    def _so_far(self, attempt: Attempt) -> Usage:
        counted = attempt.accumulator.usage or Usage(input=0, output=0, total=0)
        written = token_estimates.output_tokens(attempt.accumulator.parts)
        # Gemini's count keeps up with its text. Claude's stays at its opening few tokens until the
        # end, so a count under half of our estimate is taken to be out of date.
        is_current = counted["output"] > max(1, written / 2) or not written
        if counted["input"] and is_current:
            return counted
        output = counted["output"] if is_current else max(written, counted["output"])
        return _estimated(counted, counted["input"] or self._input_tokens, output)

    def _priced(self, usage: Usage, attempt: Attempt, body: bytes = b"") -> Usage:
        if self._account is None or "costUsd" in usage:
            return usage
        # An Azure deployment's name has no price, but the model that answers for it does.
        for model in filter(None, (attempt.model, attempt.accumulator.response_model)):
            if price := self._account.price(attempt.provider.name, model, usage["input"]):
                is_long = "cacheWriteTokens" in usage and _HOUR_MARKER in body
                return usage | {"costUsd": price.cost(usage, caches_for_an_hour=is_long)}
        return usage


def _estimated(usage: Usage, input_tokens: int, output_tokens: int) -> Usage:
    total = input_tokens + output_tokens
    return usage | {
        "input": input_tokens,
        "output": output_tokens,
        "total": total,
        "estimated": True,
    }
