"""One stream's tab: its prices, the budgets that it is under, and whose totals it adds to."""

from typing import NamedTuple

from gateway.auth.callers import Caller
from gateway.billing.budgets import Budget, Budgets, CostEstimate, Reservation
from gateway.billing.price import Price
from gateway.billing.price_list import Prices
from gateway.billing.totals import NANOS, Counts, Row, today
from gateway.model.ledger import LedgerEntry

_MOST_COUNTED = 10**15  # a provider may report anything, and the stores add in 64 bits


class BillingAccount:
    def __init__(self, caller: Caller, prices: Prices, budgets: Budgets | None) -> None:
        """Without `budgets` there is no store, so attempts are priced and nothing is kept."""
        self._key_name = caller.key_name
        self._subject = caller.subject or ""
        self._prices = prices
        self._budgets = budgets
        self._terms = [(caller.key.budget, "")] if caller.key.budget else []
        if caller.key.subject_budget and caller.subject:
            self._terms.append((caller.key.subject_budget, caller.subject))
        self._first: tuple[CostEstimate, Reservation] | None = None

    @property
    def has_budget(self) -> bool:
        return bool(self._terms)

    def price(self, provider: str, model: str, input_tokens: int) -> Price | None:
        return self._prices.of(provider, model, input_tokens)

    async def open(self, estimate: CostEstimate) -> None:
        """Reserves for the first attempt now, so that a refusal can still be an HTTP status."""
        self._first = estimate, await self.reserve(estimate)

    def close(self) -> None:
        """Gives back what `open` reserved, if no attempt has taken it."""
        if self._first:
            self._first[1].release()
            self._first = None

    async def reserve(self, estimate: CostEstimate) -> Reservation:
        # The input is not compared: `open` saw an agent's request without its tools' declarations.
        if self._first and self._first[0]._replace(input_tokens=estimate.input_tokens) == estimate:
            (_, reservation), self._first = self._first, None
            return reservation
        self.close()
        assert self._budgets, "a configuration with a budget has a store"
        budgets = [Budget.at_present(terms, self._key_name, who) for terms, who in self._terms]
        return await self._budgets.reserve(budgets, estimate)

    def charge(self, entry: LedgerEntry) -> None:
        if self._budgets is None or (usage := entry.usage) is None:
            return
        model = f"{entry.provider}/{entry.model}"
        amounts = usage["input"], usage["output"], usage.get("costUsd", 0) * NANOS
        counted = (round(min(_MOST_COUNTED, max(0, amount))) for amount in amounts)
        self._budgets.tracker.charge(
            Row(today().isoformat(), self._key_name, self._subject, model),
            Counts(1, int("costUsd" not in usage), *counted),
        )


class Payer(NamedTuple):
    """Whom a stream is for."""

    account: BillingAccount | None = None  # None unless the gateway counts cost
    is_page: bool = False  # it holds a token, and has no business with the operator's accounts
