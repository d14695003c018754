"""One stream's tab: its prices, the budgets that it is under, and whose totals it adds to."""

from gateway.access.callers import Caller
from gateway.core.ledger import Entry
from gateway.core.price import Price
from gateway.core.tab import Quote, Reservation
from gateway.usage.budgets import Budget, Budgets
from gateway.usage.prices import Prices
from gateway.usage.totals import NANOS, Counts, Row, today

_MOST_COUNTED = 10**15  # a provider may report anything, and the stores add in 64 bits


class StreamTab:
    def __init__(self, caller: Caller, prices: Prices, budgets: Budgets | None) -> None:
        """Without `budgets` there is no store, so attempts are priced and nothing is kept."""
        self._key_name = caller.key_name
        self._subject = caller.subject or ""
        self._prices = prices
        self._budgets = budgets
        self._terms = [(caller.key.budget, "")] if caller.key.budget else []
        if caller.key.subject_budget and caller.subject:
            self._terms.append((caller.key.subject_budget, caller.subject))
        self._first: tuple[Quote, Reservation] | None = None

    @property
    def has_budget(self) -> bool:
        return bool(self._terms)

    def price(self, provider: str, model: str, input_tokens: int) -> Price | None:
        return self._prices.of(provider, model, input_tokens)

    async def open(self, quote: Quote) -> None:
        """Reserves for the first attempt now, so that a refusal can still be an HTTP status."""
        self._first = quote, await self.reserve(quote)

    def close(self) -> None:
        """Gives back what `open` reserved, if no attempt has taken it."""
        if self._first:
            self._first[1].release()
            self._first = None

    async def reserve(self, quote: Quote) -> Reservation:
        # The input is not compared: `open` saw an agent's request without its tools' declarations.
        if self._first and self._first[0]._replace(input_tokens=quote.input_tokens) == quote:
            (_, reservation), self._first = self._first, None
            return reservation
        self.close()
        assert self._budgets, "a configuration with a budget has a store"
        budgets = [Budget.at_present(terms, self._key_name, who) for terms, who in self._terms]
        return await self._budgets.reserve(budgets, quote)

    def charge(self, entry: Entry) -> None:
        if self._budgets is None or (usage := entry.usage) is None:
            return
        model = f"{entry.provider}/{entry.model}"
        amounts = usage["input"], usage["output"], usage.get("costUsd", 0) * NANOS
        counted = (round(min(_MOST_COUNTED, max(0, amount))) for amount in amounts)
        self._budgets.books.charge(
            Row(today().isoformat(), self._key_name, self._subject, model),
            Counts(1, int("costUsd" not in usage), *counted),
        )
