"""One stream's account: its prices, the budgets that it is under, and whose totals it adds to."""

from typing import NamedTuple

from gateway.auth.callers import Caller
from gateway.billing.budgets import Budget, Budgets, CostEstimate, Reservation
from gateway.billing.price_list import Prices
from gateway.billing.spend_tracker import RunningAttempt, SpendTracker
from gateway.billing.totals import NANOS, Counts, Row, today
from gateway.model.events import Usage
from gateway.model.ledger import LedgerEntry
from gateway.util.clock import Clock

# How long an attempt waits for room in a budget. Before its stream starts, the client can be told
# to try again. Afterwards nobody would, and an agent's finished trips would be wasted.
_WAIT_BEFORE_START_SECONDS = 10
_WAIT_IN_STREAM_SECONDS = 600
_MOST_COUNTED = 10**15  # a provider may report anything, and the stores add in 64 bits


class BillingAccount:
    """Reserves for one stream's attempts, and charges them to its caller."""

    def __init__(
        self,
        caller: Caller,
        prices: Prices,
        tracker: SpendTracker | None,
        budgets: Budgets | None,
        clock: Clock,
    ) -> None:
        """Without a tracker there is no store, so attempts are priced and nothing is kept."""
        self.prices = prices
        self._key_name = caller.key_name
        self._subject = caller.subject or ""
        self._own_budgets = budgets_of(caller)
        self._tracker = tracker
        self._budgets = budgets
        self._clock = clock
        self._first: tuple[CostEstimate, Reservation] | None = None

    @property
    def has_budget(self) -> bool:
        return bool(self._own_budgets)

    async def open(self, estimate: CostEstimate) -> None:
        """Reserve for the first attempt now, so that a refusal can still be an HTTP status."""
        self._first = estimate, await self._reserve(estimate, _WAIT_BEFORE_START_SECONDS)

    def close(self) -> None:
        """Give back what `open` reserved, if no attempt has taken it."""
        if self._first:
            self._first[1].release()
            self._first = None

    async def reserve(self, estimate: CostEstimate) -> Reservation:
        """Reserve for an attempt of a stream that has started."""
        if self._first and self._first[0] == estimate:
            (_, reservation), self._first = self._first, None
            return reservation
        self.close()
        return await self._reserve(estimate, _WAIT_IN_STREAM_SECONDS)

    def track(self, model: str, counts: Counts) -> Reservation | None:
        """Register an attempt under no budget, so that it is in the totals if its process dies."""
        if self._tracker is None:
            return None
        row = Row(today(self._clock).isoformat(), self._key_name, self._subject, model)
        self._tracker.reserve(attempt := RunningAttempt(row, {}, counts))
        return Reservation(self._tracker, attempt, None)

    def charge(self, entry: LedgerEntry, reservation: Reservation | None) -> None:
        """Add an attempt to the totals, in the period whose money it reserved."""
        if self._tracker and reservation and entry.usage:
            model = f"{entry.provider}/{entry.model}"
            row = Row(reservation.day, self._key_name, self._subject, model)
            self._tracker.charge(row, counts_of(entry.usage))

    async def _reserve(self, estimate: CostEstimate, wait_seconds: float) -> Reservation:
        assert self._budgets, "a configuration with a budget has a store"
        return await self._budgets.reserve(self._own_budgets, self._subject, estimate, wait_seconds)


def budgets_of(caller: Caller) -> list[Budget]:
    """List the budgets that a caller spends from: its key's, and then its own as a subject."""
    key, name = caller.key, caller.key_name
    budgets = [Budget(key.budget, name)] if key.budget else []
    if key.subject_budget and caller.subject:
        budgets.append(Budget(key.subject_budget, name, caller.subject))
    return budgets


def counts_of(usage: Usage) -> Counts:
    """Convert one attempt's usage to what the totals keep."""
    amounts = usage["input"], usage["output"], usage.get("costUsd", 0) * NANOS
    counted = (round(min(_MOST_COUNTED, max(0, amount))) for amount in amounts)
    return Counts(1, int("costUsd" not in usage), *counted)


class BillingContext(NamedTuple):
    """Whom a stream is for."""

    account: BillingAccount | None = None  # None unless the gateway counts cost
    is_token: bool = False  # it holds a token, and has no business with the operator's accounts
