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
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, NoReturn, Self
from weakref import WeakValueDictionary

from gateway.billing.price import Price
from gateway.billing.spend_tracker import SpendTracker
from gateway.billing.totals import NANOS, BudgetKey, month_of, today
from gateway.config.keys import BudgetSettings, KeySettings
from gateway.model.errors import Code, GatewayError
from gateway.telemetry.observer import Observer


class CostEstimate(NamedTuple):
    """The most that an attempt is expected to use."""

    price: Price
    input_tokens: int
    output_tokens: int
    is_open_ended: bool  # the request sets no limit, so `output_tokens` is the model's


class Reservation(NamedTuple):
    max_tokens: int | None  # the limit that an open-ended attempt must be sent, if any
    release: Callable[[], None]


_SHARES = 10
_FEWEST_TOKENS = 16  # OpenAI refuses a lower limit
_POLL_SECONDS = 0.05
_STALL_SECONDS = 4  # the wait is given up if no answer ends for this long
_LONGEST_WAIT_SECONDS = 30


class Budget(NamedTuple):
    budget_key: BudgetKey
    nanos: int
    period: str

    @classmethod
    def at_present(cls, settings: BudgetSettings, key_name: str, subject: str = "") -> Self:
        day = today().isoformat()
        budget_key = BudgetKey(
            day if settings.period == "day" else month_of(day), key_name, subject
        )
        return cls(budget_key, round(settings.usd * NANOS), settings.period)

    def __str__(self) -> str:
        return f"this {'user' if self.budget_key.subject else 'key'}'s budget for the {self.period}"

    def output_allowed(self, estimate: CostEstimate) -> int:
        if not (estimate.is_open_ended and estimate.price.output):
            return estimate.output_tokens
        share = estimate.price.output_for(self.nanos / NANOS / _SHARES)
        return round(min(estimate.output_tokens, max(share, _FEWEST_TOKENS)))


class _Queue:
    """Of those who wait for one pot, only the first asks the store."""

    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.spent = 0
        self.moved_at = 0.0


class Budgets:
    def __init__(self, tracker: SpendTracker, observer: Observer) -> None:
        self.tracker = tracker
        self._observer = observer
        self._queues: WeakValueDictionary[BudgetKey, _Queue] = WeakValueDictionary()

    async def reserve(self, budgets: Sequence[Budget], estimate: CostEstimate) -> Reservation:
        """Most answers cost less than they reserve, so it is worth a short wait for them to end."""
        outcome = await self._try(budgets, estimate)
        if isinstance(outcome, Reservation):
            return outcome
        began_at = time.monotonic()
        queue = self._queues.setdefault(outcome.budget_key, _Queue())
        async with queue.turn:
            while isinstance(outcome, Budget):
                if (spent := self.tracker.spent(outcome.budget_key)) != queue.spent:
                    queue.spent, queue.moved_at = spent, time.monotonic()
                stalled_at = max(began_at, queue.moved_at) + _STALL_SECONDS
                if time.monotonic() > min(stalled_at, began_at + _LONGEST_WAIT_SECONDS):
                    reason = f"what is left of {outcome} is reserved for answers in progress"
                    self._refuse(outcome, f"{reason}; wait, or lower maxTokens")
                if isinstance(outcome := await self._try(budgets, estimate), Budget):
                    # Two replicas that each see only the other's claim must not keep in step.
                    await asyncio.sleep(_POLL_SECONDS * random.uniform(1, 3))
        return outcome

    async def report(self, keys: Mapping[str, KeySettings]) -> None:
        """Tells the observer how much of each key's budget is spent."""
        budgets = [Budget.at_present(key.budget, name) for name, key in keys.items() if key.budget]
        if budgets:
            await self.tracker.sync(budget.budget_key for budget in budgets)
        spent = self.tracker.spent
        self._observer.budgets(
            {b.budget_key.key: (spent(b.budget_key) / NANOS, b.nanos / NANOS) for b in budgets}
        )

    async def _try(self, budgets: Sequence[Budget], estimate: CostEstimate) -> Reservation | Budget:
        """A reservation, or the budget in which other attempts leave no room for it."""
        tracker = self.tracker
        self._check_not_spent(budgets)
        await tracker.claim(
            {b.budget_key: _cost(estimate, b.output_allowed(estimate)) for b in budgets}
        )
        self._check_not_spent(budgets)
        shared = [budget for budget in budgets if tracker.reserved(budget.budget_key)]
        output = min((b.output_allowed(estimate) for b in shared), default=estimate.output_tokens)
        most = _cost(estimate, output)
        for budget in shared if most else ():  # a free model needs no room
            if (
                tracker.spent(budget.budget_key) + tracker.reserved(budget.budget_key) + most
                > budget.nanos
            ):
                return budget
        amounts = {b.budget_key: most if b in shared else _held_alone(b, estimate) for b in budgets}
        tracker.reserve(amounts)
        limit = output if output < estimate.output_tokens else None
        return Reservation(limit, partial(tracker.release, amounts))

    def _check_not_spent(self, budgets: Sequence[Budget]) -> None:
        for budget in budgets:
            if self.tracker.spent(budget.budget_key) >= budget.nanos:
                reason = f"{budget} is spent; it starts anew with the next {budget.period}, in UTC"
                self._refuse(budget, reason)

    def _refuse(self, budget: Budget, reason: str) -> NoReturn:
        self._observer.budget_refused(
            budget.budget_key.key, "subject" if budget.budget_key.subject else "key"
        )
        raise GatewayError(Code.BUDGET_EXCEEDED, reason)


def _held_alone(budget: Budget, estimate: CostEstimate) -> int:
    """At most a share, so that it locks nobody out: it is the one answer that may overshoot."""
    return max(1, min(_cost(estimate, budget.output_allowed(estimate)), budget.nanos // _SHARES))


def _cost(estimate: CostEstimate, output_tokens: int) -> int:
    return math.ceil(estimate.price.of_tokens(estimate.input_tokens, output_tokens) * NANOS)
