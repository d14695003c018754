"""What each budget has spent and reserved, as this process knows it.

Charges and reservations change only memory. One task exchanges them with the store, all that have
gathered at once, and brings back the balances. Three rules keep the processes in agreement:

- A process that has run an attempt is a *spender*, and sends an update every two seconds with
  an estimate of its running attempts. When another has watched it stay silent for ten, the store
  charges that estimate. No process reads another's clock.
- While the store is away, a process keeps its charges for later. It goes on reserving only if it
  was the sole spender, since nobody else can then have used the money.
- When the store has lost writes, every process first restores the totals that it knew. Spenders
  then leave each other a few seconds to do the same, before they add or reserve anything.
"""

import asyncio
import itertools
import math
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from gateway.billing.totals import (
    Balance,
    BudgetKey,
    Counts,
    Reply,
    Reserved,
    Row,
    Totals,
    Update,
    periods_of,
    today,
)
from gateway.model.errors import GatewayError
from gateway.telemetry.logs import logger
from gateway.util.clock import Clock, Timer
from gateway.util.lag_tolerant_timers import lag_tolerant_timeout

HEARTBEAT_SECONDS = 2
SILENCE_SECONDS = 10
RESTORE_SECONDS = 5

_GATHER_SECONDS = 0.1  # how long charges that no budget waits for are gathered into one write
_RETRY_SECONDS = 0.5
_LAST_WRITE_SECONDS = 5
_CANCEL_SECONDS = 0.05
_FLOORS_PER_UPDATE = 1000
_NOTHING = Counts()


@dataclass(eq=False)
class RunningAttempt:
    """An attempt in progress, with what it holds of its budgets if it has any."""

    row: Row
    holds: Mapping[BudgetKey, Reserved]
    counts: Counts
    """What it is charged if this process dies."""
    recount: Callable[[], Counts] | None = None
    """Gives a newer `counts`, at each heartbeat."""


class SpendTracker:
    """Keeps balances in memory, and writes charges and reservations behind to the store."""

    def __init__(self, totals: Totals, clock: Clock) -> None:
        self._totals = totals
        self._clock = clock
        self._process = secrets.token_urlsafe(9)

        # What the store last said.
        self._balances: dict[BudgetKey, Balance] = {}
        self._spenders: dict[str, tuple[int, float]] = {}  # a number, and when it was first seen
        self._is_sole_spender = False
        self.is_store_away = False

        # This process's own part.
        self._running: set[RunningAttempt] = set()
        self._reserved: Counter[BudgetKey] = Counter()
        self._overdrafts: Counter[BudgetKey] = Counter()
        self._unsettled: dict[Row, Counts] = {}
        self._unsent: dict[Row, Counts] = {}
        self._unconfirmed: dict[Row, Counts] | None = None
        self._unstored: Counter[BudgetKey] = Counter()  # the cost of both of those
        self._is_spender = False

        # What the next update holds.
        self._number, self._confirmed = 1, 0
        self._stale_budgets: set[BudgetKey] = set()
        self._stale_rows: set[Row] = set()
        self._floors: dict[BudgetKey, int] = {}
        self._restored_at = -math.inf

        self._waiting: list[asyncio.Future[None]] = []
        self._has_work = asyncio.Event()
        self._timer: Timer | None = None
        self._timer_due = math.inf
        self._heartbeat_due = -math.inf
        self._day = today(clock)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Exchange with the store in the background, and write what is left on the way out."""
        task = asyncio.create_task(self._keep_exchanging())
        try:
            yield
        finally:
            if self._is_spender or self._unsent or self._unconfirmed:
                self._is_spender, self._restored_at = bool(self._running), -math.inf
                with suppress(TimeoutError):
                    async with lag_tolerant_timeout(_LAST_WRITE_SECONDS):
                        await self.sync()
            if lost := [*self._unsent.values(), *(self._unconfirmed or {}).values()]:
                logger.warning("usage was not stored", requests=sum(c.requests for c in lost))
            while task.cancel():  # redis-py can swallow a cancellation on Python 3.11
                await asyncio.wait([task], timeout=_CANCEL_SECONDS)
            if self._timer:
                self._timer.cancel()

    def balance(self, budget_key: BudgetKey) -> Balance | None:
        """Return a budget's state over all processes, or None if the store has never given it."""
        if (stored := self._balances.get(budget_key)) is None:
            return None
        return Balance(
            stored.spent + self._unstored[budget_key],
            stored.reserved + self._reserved[budget_key],
            stored.overdrafts + self._overdrafts[budget_key],
        )

    @property
    def may_reserve(self) -> bool:
        """Whether the balances can be trusted to show what other processes have used."""
        return self._is_sole_spender or not (self.is_store_away or self._is_restoring)

    def reserve(self, attempt: RunningAttempt) -> None:
        """Hold money for an attempt. Other processes learn of it with the next `sync`."""
        self._is_spender = True
        self._running.add(attempt)
        self._count(attempt, 1)
        if not attempt.holds:  # no `sync` follows
            self._wake_after(_GATHER_SECONDS)

    def release(self, attempt: RunningAttempt) -> None:
        if attempt in self._running:
            self._running.remove(attempt)
            self._count(attempt, -1)
            attempt.recount = None
            # The client's next request may go to another process, and need the same money.
            self._wake_after(0 if attempt.holds else _GATHER_SECONDS)

    def charge(self, row: Row, counts: Counts) -> None:
        _add_counts(self._unsent, row, counts)
        for budget_key in row.budget_keys:
            _add(self._unstored, budget_key, counts.nanos)
        self._wake_after(_GATHER_SECONDS)

    def refresh(self, budget_keys: Iterable[BudgetKey] = ()) -> None:
        """Ask for an exchange that reads these budgets, without waiting for it."""
        self._stale_budgets.update(budget_keys)
        self._wake_after(0)

    async def sync(self, budget_keys: Iterable[BudgetKey] = ()) -> None:
        """Store what has changed and read these budgets, or find that the store is away."""
        self._stale_budgets.update(budget_keys)
        self._waiting.append(done := asyncio.get_running_loop().create_future())
        self._has_work.set()
        await done

    @property
    def _is_restoring(self) -> bool:
        return bool(self._floors) or self._clock.monotonic() < self._restored_at

    def _count(self, attempt: RunningAttempt, sign: int) -> None:
        for budget_key, (nanos, overdrafts) in attempt.holds.items():
            _add(self._reserved, budget_key, sign * nanos)
            _add(self._overdrafts, budget_key, sign * overdrafts)
        counts = attempt.counts if sign > 0 else attempt.counts.negated()
        _add_counts(self._unsettled, attempt.row, counts)
        self._stale_budgets.update(attempt.holds)
        self._stale_rows.add(attempt.row)

    # When to exchange.

    def _wake_after(self, seconds: float) -> None:
        if self.is_store_away:
            seconds = max(seconds, _RETRY_SECONDS)
        if not seconds:
            self._has_work.set()
        elif (due := self._clock.monotonic() + seconds) < self._timer_due:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_due = self._clock.call_later(seconds, self._on_timer), due

    def _on_timer(self) -> None:
        self._timer, self._timer_due = None, math.inf
        self._has_work.set()

    async def _keep_exchanging(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            waiting, self._waiting = self._waiting, []
            try:
                if self._clock.monotonic() >= self._heartbeat_due:
                    self._heartbeat()
                while await self._exchange():
                    pass
            except Exception:  # noqa: BLE001 - requests under a budget would wait for ever
                logger.exception("internal error in the usage totals")
                self.is_store_away = True
            for done in waiting:
                if not done.done():
                    done.set_result(None)
            if self.is_store_away or self._unsent:
                self._wake_after(_RETRY_SECONDS)
            elif self._is_spender or self._spenders:
                self._wake_after(
                    max(_GATHER_SECONDS, self._heartbeat_due - self._clock.monotonic())
                )

    def _heartbeat(self) -> None:
        self._heartbeat_due = self._clock.monotonic() + HEARTBEAT_SECONDS
        for attempt in self._running:
            if attempt.recount:
                before, attempt.counts = attempt.counts, attempt.recount()
                _add_counts(self._unsettled, attempt.row, attempt.counts.plus(before.negated()))
                self._stale_rows.add(attempt.row)
        if (day := today(self._clock)) != self._day:
            self._day, current = day, periods_of(day.isoformat()).values()
            self._balances = {
                budget_key: balance
                for budget_key, balance in self._balances.items()
                if budget_key.period in current or budget_key in self._reserved
            }

    # One exchange.

    async def _exchange(self) -> bool:
        """Send one update, and return whether another must follow at once."""
        is_repeat = self._unconfirmed is not None
        update = self._next_update()
        try:
            reply = await self._totals.exchange(update)
        except GatewayError:
            await self._on_failure(update)
            return False
        if reply.has_lost_writes:
            self._begin_restoring(update)
            return True
        self._on_reply(update, reply)
        return bool(update.floors) or (is_repeat and bool(self._unsent))

    def _next_update(self) -> Update:
        # The store may have taken an update whose reply was lost, so its charges cannot change.
        if self._unconfirmed is None:
            self._unconfirmed = {}
            if not self._is_restoring:
                self._unconfirmed, self._unsent = self._unsent, {}
        budgets, self._stale_budgets = self._stale_budgets, set()
        rows, self._stale_rows = self._stale_rows, set()
        sent = _cost_by_budget(self._unconfirmed)
        budgets |= sent.keys() & self._balances.keys()
        # Charges that wait for a later update count as reserved and unsettled until then.
        self._stale_rows |= rows & self._unsent.keys()
        reserved = {
            key: Reserved(
                self._reserved[key] + self._unstored[key] - sent[key], self._overdrafts[key]
            )
            for key in budgets
        }
        unsettled = {
            row: self._unsettled.get(row, _NOTHING).plus(self._unsent.get(row, _NOTHING))
            for row in rows
        }
        long_ago = self._clock.monotonic() - SILENCE_SECONDS
        return Update(
            process=self._process,
            number=self._number,
            confirmed=self._confirmed,
            is_spender=self._is_spender,
            floors=dict(itertools.islice(self._floors.items(), _FLOORS_PER_UPDATE)),
            charges=self._unconfirmed,
            reserved=reserved,
            unsettled=unsettled,
            silent={name: n for name, (n, since) in self._spenders.items() if since <= long_ago},
        )

    def _on_reply(self, update: Update, reply: Reply) -> None:
        now = self._clock.monotonic()
        self._confirmed, self._number = update.number, update.number + 1
        self._unconfirmed, self.is_store_away = None, False
        for budget_key, nanos in _cost_by_budget(update.charges).items():
            _add(self._unstored, budget_key, -nanos)
        for budget_key in update.floors:
            del self._floors[budget_key]
        for budget_key, balance in zip(update.reserved, reply.balances, strict=True):
            spent = max(balance.spent, self._floors.get(budget_key, 0))
            self._balances[budget_key] = balance._replace(spent=spent)
        before, self._spenders = self._spenders, {}
        for name, number in reply.spenders.items():
            is_unchanged = name in before and before[name][0] == number
            self._spenders[name] = before[name] if is_unchanged else (number, now)
        # While totals are being restored, the other spenders may not be back yet.
        if reply.spenders or not (update.floors or self._is_restoring):
            self._is_sole_spender = update.is_spender and not reply.spenders
        if update.floors and not self._is_sole_spender:
            self._restored_at = now + RESTORE_SECONDS

    async def _on_failure(self, update: Update) -> None:
        self.is_store_away = True
        self._spenders = {}  # their silence may be the store's
        self._stale_budgets.update(update.reserved)
        self._stale_rows.update(update.unsettled)
        if unknown := list(update.reserved.keys() - self._balances.keys()):
            with suppress(GatewayError):
                spent = await self._totals.spent(unknown)
                self._balances.update(zip(unknown, map(Balance, spent), strict=True))

    def _begin_restoring(self, update: Update) -> None:
        logger.warning("the usage totals have lost writes", restoring=len(self._balances))
        for row, counts in update.charges.items():
            _add_counts(self._unsent, row, counts)
        self._unconfirmed, self._confirmed = None, 0
        self._floors = {key: balance.spent for key, balance in self._balances.items()}
        self._stale_budgets.update(update.reserved, self._reserved)
        self._stale_rows.update(self._unsettled, self._unsent)


def _add(counter: Counter[BudgetKey], budget_key: BudgetKey, amount: int) -> None:
    counter[budget_key] += amount
    if not counter[budget_key]:
        del counter[budget_key]


def _add_counts(rows: dict[Row, Counts], row: Row, counts: Counts) -> None:
    rows[row] = rows.get(row, _NOTHING).plus(counts)
    if rows[row] == _NOTHING:
        del rows[row]


def _cost_by_budget(rows: Mapping[Row, Counts]) -> Counter[BudgetKey]:
    costs: Counter[BudgetKey] = Counter()
    for row, counts in rows.items():
        for budget_key in row.budget_keys:
            costs[budget_key] += counts.nanos
    return costs
