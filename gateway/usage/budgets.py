"""The rule by which an attempt gets its part of a budget, and the queue for one that must wait.

An attempt that finds nothing reserved in a pot is *alone*, and goes ahead if any of the budget is
left. Any other goes ahead only if the most that it can cost fits beside all that is spent and
reserved. At most one attempt at a time was alone, so a budget is passed by at most one answer.

With no `maxTokens`, that most could be the whole of a small budget. Such an attempt reserves a
share for its output instead, and unless it is alone, it is sent the limit that the share buys.
"""

import asyncio
import math
import random
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, NoReturn, Self
from weakref import WeakValueDictionary

from gateway.config.keys import BudgetSettings, KeySettings
from gateway.core.errors import Code, GatewayError
from gateway.core.tab import Quote, Reservation
from gateway.telemetry.observer import Observer
from gateway.usage.books import Books
from gateway.usage.totals import NANOS, Pot, month_of, today

_SHARES = 10
_FEWEST_TOKENS = 16  # OpenAI refuses a lower limit
_POLL_SECONDS = 0.05
_STALL_SECONDS = 4  # the wait is given up if no answer ends for this long
_LONGEST_WAIT_SECONDS = 30


class Budget(NamedTuple):
    pot: Pot
    nanos: int
    period: str

    @classmethod
    def at_present(cls, settings: BudgetSettings, key_name: str, subject: str = "") -> Self:
        day = today().isoformat()
        pot = Pot(day if settings.period == "day" else month_of(day), key_name, subject)
        return cls(pot, round(settings.usd * NANOS), settings.period)

    def __str__(self) -> str:
        return f"this {'user' if self.pot.subject else 'key'}'s budget for the {self.period}"

    def output_allowed(self, quote: Quote) -> int:
        if not (quote.is_open_ended and quote.price.output):
            return quote.output_tokens
        share = quote.price.output_for(self.nanos / NANOS / _SHARES)
        return round(min(quote.output_tokens, max(share, _FEWEST_TOKENS)))


class _Queue:
    """Of those who wait for one pot, only the first asks the store."""

    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.spent = 0
        self.moved_at = 0.0


class Budgets:
    def __init__(self, books: Books, observer: Observer) -> None:
        self.books = books
        self._observer = observer
        self._queues: WeakValueDictionary[Pot, _Queue] = WeakValueDictionary()

    async def reserve(self, budgets: Sequence[Budget], quote: Quote) -> Reservation:
        """Most answers cost less than they reserve, so it is worth a short wait for them to end."""
        outcome = await self._try(budgets, quote)
        if isinstance(outcome, Reservation):
            return outcome
        began_at = time.monotonic()
        queue = self._queues.setdefault(outcome.pot, _Queue())
        async with queue.turn:
            while isinstance(outcome, Budget):
                if (spent := self.books.spent(outcome.pot)) != queue.spent:
                    queue.spent, queue.moved_at = spent, time.monotonic()
                stalled_at = max(began_at, queue.moved_at) + _STALL_SECONDS
                if time.monotonic() > min(stalled_at, began_at + _LONGEST_WAIT_SECONDS):
                    reason = f"what is left of {outcome} is reserved for answers in progress"
                    self._refuse(outcome, f"{reason}; wait, or lower maxTokens")
                if isinstance(outcome := await self._try(budgets, quote), Budget):
                    # Two replicas that each see only the other's claim must not keep in step.
                    await asyncio.sleep(_POLL_SECONDS * random.uniform(1, 3))
        return outcome

    async def report(self, keys: Mapping[str, KeySettings]) -> None:
        """Tells the observer how much of each key's budget is spent."""
        budgets = [Budget.at_present(key.budget, name) for name, key in keys.items() if key.budget]
        if budgets:
            await self.books.sync(budget.pot for budget in budgets)
        spent = self.books.spent
        self._observer.budgets(
            {b.pot.key: (spent(b.pot) / NANOS, b.nanos / NANOS) for b in budgets}
        )

    async def _try(self, budgets: Sequence[Budget], quote: Quote) -> Reservation | Budget:
        """A reservation, or the budget in which other attempts leave no room for it."""
        books = self.books
        self._check_not_spent(budgets)
        await books.claim({b.pot: _cost(quote, b.output_allowed(quote)) for b in budgets})
        self._check_not_spent(budgets)
        shared = [budget for budget in budgets if books.reserved(budget.pot)]
        output = min((b.output_allowed(quote) for b in shared), default=quote.output_tokens)
        most = _cost(quote, output)
        for budget in shared if most else ():  # a free model needs no room
            if books.spent(budget.pot) + books.reserved(budget.pot) + most > budget.nanos:
                return budget
        amounts = {b.pot: most if b in shared else _held_alone(b, quote) for b in budgets}
        books.reserve(amounts)
        limit = output if output < quote.output_tokens else None
        return Reservation(limit, partial(books.release, amounts))

    def _check_not_spent(self, budgets: Sequence[Budget]) -> None:
        for budget in budgets:
            if self.books.spent(budget.pot) >= budget.nanos:
                reason = f"{budget} is spent; it starts anew with the next {budget.period}, in UTC"
                self._refuse(budget, reason)

    def _refuse(self, budget: Budget, reason: str) -> NoReturn:
        self._observer.budget_refused(budget.pot.key, "subject" if budget.pot.subject else "key")
        raise GatewayError(Code.BUDGET_EXCEEDED, reason)


def _held_alone(budget: Budget, quote: Quote) -> int:
    """At most a share, so that it locks nobody out: it is the one answer that may overshoot."""
    return max(1, min(_cost(quote, budget.output_allowed(quote)), budget.nanos // _SHARES))


def _cost(quote: Quote, output_tokens: int) -> int:
    return math.ceil(quote.price.of_tokens(quote.input_tokens, output_tokens) * NANOS)
