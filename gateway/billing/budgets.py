"""The rule by which an attempt gets its part of a budget, or waits for it.

An attempt is *covered* if the most that it can cost fits beside all that is spent and reserved.
Each budget allows one *overdraft* at a time: an attempt that is not covered, and starts while some
money is free. Since every other attempt is covered, a budget is passed by at most one answer.

Coding agents ask for far more output than they use, so an attempt's output may reserve only a
share of the free money. One that asks for more takes the overdraft if it can, and runs as it was
asked. Otherwise its output limit is lowered to its share, and if even that does not fit, it waits.

A reservation is made first and checked afterwards. The store publishes it in the step in which it
reads the others, so of two processes that want the same dollar, the later always sees the earlier.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from gateway.billing.spend_tracker import RunningAttempt, SpendTracker
from gateway.billing.totals import NANOS, BudgetKey, Counts, Reserved, Row, periods_of, today
from gateway.config.keys import BudgetSettings
from gateway.model.errors import Code, GatewayError
from gateway.telemetry.observer import Observer
from gateway.util.clock import Clock

_SHARES = 10
_USEFUL_TOKENS = 8192  # a limit that was asked for is never lowered below this
_FEWEST_TOKENS = 100  # nor is a limit that the gateway chooses
_RETRY_AFTER_SECONDS = 10
_SHORTEST_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 1


class CostEstimate(NamedTuple):
    """The most that an attempt can cost."""

    model: str  # provider/model-id
    input_usd: float
    """For all that an output limit does not bound: the input, and the provider's tools."""
    output_token_usd: float
    output_tokens: int
    """The most that it can write if it is sent as it is."""
    default_limit: int | None = None
    """If the request has no limit: the highest that the model may be sent."""
    opening_counts: Counts = Counts()
    """What it is charged if its process dies before the next heartbeat."""

    def nanos(self, output_tokens: int) -> int:
        return round((self.input_usd + output_tokens * self.output_token_usd) * NANOS)


class Budget(NamedTuple):
    """A key's budget, or the one that it gives a subject."""

    settings: BudgetSettings
    key_name: str
    subject: str = ""

    @property
    def nanos(self) -> int:
        return round(self.settings.usd * NANOS)

    def key_on(self, day: date) -> BudgetKey:
        period = periods_of(day.isoformat())[self.settings.period]
        return BudgetKey(period, self.key_name, self.subject)

    def __str__(self) -> str:
        return f"this {'user' if self.subject else 'key'}'s budget for the {self.settings.period}"


class Reservation:
    """An attempt's hold on its budgets, until it is released."""

    def __init__(
        self, tracker: SpendTracker, attempt: RunningAttempt, max_tokens: int | None
    ) -> None:
        self.max_tokens = max_tokens
        """The lower output limit that the provider must be sent, if any."""
        self.day = attempt.row.day
        """The day that the attempt is charged to, however late it ends."""
        self._tracker = tracker
        self._attempt = attempt

    def follow(self, recount: Callable[[], Counts]) -> None:
        """Have `recount` say, at each heartbeat, what to charge if this process dies."""
        self._attempt.recount = recount

    def release(self) -> None:
        self._tracker.release(self._attempt)


class _Plan(NamedTuple):
    holds: Mapping[BudgetKey, Reserved]
    max_tokens: int | None


class Budgets:
    """Gives attempts their reservations."""

    def __init__(self, tracker: SpendTracker, observer: Observer, clock: Clock) -> None:
        self._tracker = tracker
        self._observer = observer
        self._clock = clock

    async def reserve(
        self, budgets: Sequence[Budget], subject: str, estimate: CostEstimate, wait_seconds: float
    ) -> Reservation:
        """Reserve for an attempt, waiting for others to end if they leave it no room.

        Raises `budget_exceeded` only if a budget is spent. After `wait_seconds` it raises an error
        that may be retried.
        """
        began_at, pause = self._clock.monotonic(), 0.0
        while isinstance(outcome := await self._try(budgets, subject, estimate), GatewayError):
            if self._clock.monotonic() - began_at >= wait_seconds:
                raise outcome
            # The first try may only have had old balances. After that, two processes that each
            # saw the other's reservation must not keep in step.
            if pause:
                await self._clock.sleep(pause * random.uniform(0.5, 1.5))
            pause = min(max(_SHORTEST_POLL_SECONDS, pause * 1.2), _LONGEST_POLL_SECONDS)
        return outcome

    async def _try(
        self, budgets: Sequence[Budget], subject: str, estimate: CostEstimate
    ) -> Reservation | GatewayError:
        day = today(self._clock)
        by_key = {budget.key_on(day): budget for budget in budgets}
        plan = self._plan(by_key, estimate)
        if isinstance(plan, GatewayError) or plan.max_tokens:  # perhaps for old balances
            await self._exchange(by_key)
            self._refuse_if_spent(by_key)
            if isinstance(plan := self._plan(by_key, estimate), GatewayError):
                return plan
        row = Row(day.isoformat(), budgets[0].key_name, subject, estimate.model)
        attempt = RunningAttempt(row, plan.holds, estimate.opening_counts)
        self._tracker.reserve(attempt)
        try:
            await self._exchange(by_key)
            self._refuse_if_spent(by_key)
        except BaseException:
            self._tracker.release(attempt)
            raise
        if conflict := self._conflict(by_key, plan):
            self._tracker.release(attempt)
            return conflict
        return Reservation(self._tracker, attempt, plan.max_tokens)

    async def _exchange(self, budgets: Mapping[BudgetKey, Budget]) -> None:
        if self._tracker.is_store_away:  # no request waits for a store that is failing
            self._tracker.refresh(budgets)
        else:
            await self._tracker.sync(budgets)

    def _plan(
        self, budgets: Mapping[BudgetKey, Budget], estimate: CostEstimate
    ) -> _Plan | GatewayError:
        """Choose what to hold of each budget, by the balances that are known now."""
        output = estimate.output_tokens
        most = estimate.nanos(output)
        overdrafts = {}
        for key, budget in budgets.items():
            if (balance := self._tracker.balance(key)) is None or not self._tracker.may_reserve:
                return _store_is_away()
            if not most:  # a free model needs no room
                continue
            if (free := budget.nanos - balance.spent - balance.reserved) <= 0:
                return _no_room(budget)
            share = _output_share(estimate, budget.nanos, free)
            fits = estimate.nanos(share) <= free
            if not (balance.overdrafts or (fits and share == estimate.output_tokens)):
                # It holds at most a share, so that it locks nobody out.
                overdrafts[key] = Reserved(max(1, min(most, free, budget.nanos // _SHARES)), 1)
            elif fits:
                output = min(output, share)
            else:
                return _no_room(budget)
        holds = dict.fromkeys(budgets, Reserved(estimate.nanos(output))) | overdrafts
        return _Plan(holds, output if output < estimate.output_tokens else None)

    def _conflict(self, budgets: Mapping[BudgetKey, Budget], plan: _Plan) -> GatewayError | None:
        """Say why a reservation cannot stand beside those that the store has since shown."""
        for key, budget in budgets.items():
            if (balance := self._tracker.balance(key)) is None or not self._tracker.may_reserve:
                return _store_is_away()
            held = plan.holds[key]
            if held.nanos and balance.spent + balance.reserved > budget.nanos:
                return _no_room(budget)
            if held.overdrafts and balance.overdrafts > 1:
                return _no_room(budget)
        return None

    def _refuse_if_spent(self, budgets: Mapping[BudgetKey, Budget]) -> None:
        for key, budget in budgets.items():
            if (balance := self._tracker.balance(key)) and balance.spent >= budget.nanos:
                self._observer.budget_refused(key.key, "subject" if key.subject else "key")
                anew = f"it starts anew with the next {budget.settings.period}, in UTC"
                raise GatewayError(Code.BUDGET_EXCEEDED, f"{budget} is spent; {anew}")


def _output_share(estimate: CostEstimate, budget_nanos: int, free_nanos: int) -> int:
    """Return the output tokens that an attempt may reserve, which are at most all that it asks."""
    token_nanos = estimate.output_token_usd * NANOS
    if not token_nanos:
        return estimate.output_tokens
    least = _USEFUL_TOKENS
    if estimate.default_limit:  # a small budget must still let several such answers run
        least = min(least, max(_FEWEST_TOKENS, round(budget_nanos / _SHARES / token_nanos)))
    share = max(least, int((free_nanos - estimate.nanos(0)) / _SHARES / token_nanos))
    if share >= estimate.output_tokens:
        return estimate.output_tokens
    return min(share, estimate.default_limit or share)


def _no_room(budget: Budget) -> GatewayError:
    reason = f"what is left of {budget} is reserved for answers in progress; try again shortly"
    return GatewayError(Code.RATE_LIMITED, reason, retry_after_seconds=_RETRY_AFTER_SECONDS)


def _store_is_away() -> GatewayError:
    reason = "the budget cannot be checked while the usage totals are out of reach; try again"
    return GatewayError(Code.UNAVAILABLE, reason, retry_after_seconds=_RETRY_AFTER_SECONDS)
