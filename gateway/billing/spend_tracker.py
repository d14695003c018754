"""What each pot has spent and reserved, as this process knows it.

Charges and reservations change only memory. One task exchanges them with the store, all that have
gathered at once, and brings back the balances. So nothing waits for a write, and while the store
is away the books go on from the last balances and keep their own charges for later.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress

from gateway.billing.totals import (
    Balance,
    Batch,
    BudgetKey,
    Counts,
    Position,
    Row,
    Totals,
    month_of,
    today,
)
from gateway.telemetry.logs import logger
from gateway.util.timeouts import lag_tolerant_timeout

# How long charges gather before a write. Other replicas are waiting for those that go to Redis,
# but nobody waits for a file, and each of its transactions costs a tenth of a stream's start.
_SHARED_GATHER_SECONDS = 0.05
_OWN_GATHER_SECONDS = 0.5
_CANCEL_SECONDS = 0.05
_RETRY_SECONDS = 0.5
_LAST_WRITE_SECONDS = 5
_UNKNOWN = Balance(0)


class SpendTracker:
    def __init__(self, totals: Totals) -> None:
        self.totals = totals
        self._balances: dict[BudgetKey, Balance] = {}
        self._unstored: Counter[BudgetKey] = (
            Counter()
        )  # charged here, and not yet in those balances
        self._reserved: Counter[BudgetKey] = Counter()
        self._claimed: Counter[BudgetKey] = Counter()  # about to be reserved, if there is room
        self._rows: dict[Row, Counts] = {}
        self._batch = Batch(0, {})  # it has rows until the store has confirmed them
        self._stale: set[BudgetKey] = set()
        self._waiting: list[asyncio.Future[None]] = []
        self._has_work = asyncio.Event()
        self._pause: asyncio.TimerHandle | None = None
        self._day = today()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._keep_exchanging())
        try:
            yield
        finally:
            with suppress(TimeoutError):
                async with lag_tolerant_timeout(_LAST_WRITE_SECONDS):
                    await self.sync()
            if lost := [*self._batch.rows.values(), *self._rows.values()]:
                logger.warning("usage was not stored", requests=sum(c.requests for c in lost))
            while task.cancel():  # redis-py can swallow a cancellation on Python 3.11
                await asyncio.wait([task], timeout=_CANCEL_SECONDS)
            if self._pause:
                self._pause.cancel()
            await self.totals.aclose()

    def spent(self, budget_key: BudgetKey) -> int:
        return self._balances.get(budget_key, _UNKNOWN).spent + self._unstored[budget_key]

    def reserved(self, budget_key: BudgetKey) -> int:
        return (
            self._balances.get(budget_key, _UNKNOWN).reserved_elsewhere + self._reserved[budget_key]
        )

    def charge(self, row: Row, counts: Counts) -> None:
        self._rows[row] = self._rows.get(row, Counts()).plus(counts)
        _add(self._unstored, dict.fromkeys(row.budget_keys, counts.nanos))
        self._write_soon(_SHARED_GATHER_SECONDS if self.totals.is_shared else _OWN_GATHER_SECONDS)

    def reserve(self, amounts: Mapping[BudgetKey, int]) -> None:
        _add(self._reserved, amounts)

    def release(self, amounts: Mapping[BudgetKey, int]) -> None:
        _add(self._reserved, amounts, -1)
        if self.totals.is_shared:  # at once: the client's next request may go to another replica
            self._stale.update(amounts)
            self._has_work.set()

    async def claim(self, amounts: Mapping[BudgetKey, int]) -> None:
        """Brings these pots up to date, so that up to `amounts` can be reserved in the same turn.

        Other replicas learn of the claim in the step in which we learn of theirs. Of two that
        want the same dollar, the later one therefore always sees the earlier.
        """
        if not self.totals.is_shared and all(
            budget_key in self._balances for budget_key in amounts
        ):
            return
        _add(self._claimed, amounts)
        try:
            await self.sync(amounts)
        finally:
            _add(self._claimed, amounts, -1)
            if self.totals.is_shared:
                self._stale.update(amounts)
                self._write_soon(_SHARED_GATHER_SECONDS)

    async def sync(self, budget_keys: Iterable[BudgetKey] = ()) -> None:
        """Stores what has been charged and reads `budget_keys`, unless the store is away."""
        self._stale.update(budget_keys)
        self._waiting.append(done := asyncio.get_running_loop().create_future())
        self._has_work.set()
        await done

    def _write_soon(self, seconds: float) -> None:
        if self._pause is None:
            self._pause = asyncio.get_running_loop().call_later(seconds, self._end_pause)

    def _end_pause(self) -> None:
        self._pause = None
        if self._batch.rows or self._rows or self._stale:
            self._has_work.set()

    async def _keep_exchanging(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            waiting, self._waiting = self._waiting, []
            try:
                # A batch that failed is sent again with no reservations, since ours may have
                # fallen for charges that only the next batch holds.
                is_stored = not self._batch.rows or await self._exchange(set())
                if not (is_stored and await self._exchange_all()):
                    self._write_soon(_RETRY_SECONDS)
            except Exception:  # noqa: BLE001 - requests under a budget would wait for ever
                logger.exception("internal error in the usage totals")
            for done in waiting:
                if not done.done():
                    done.set_result(None)
            self._forget_past_periods()

    async def _exchange_all(self) -> bool:
        self._batch, self._rows = Batch(self._batch.number + 1, self._rows), {}
        budget_keys, self._stale = self._stale, set()
        if not (is_stored := await self._exchange(budget_keys)):
            self._stale |= budget_keys
        return is_stored

    async def _exchange(self, budget_keys: set[BudgetKey]) -> bool:
        positions = {budget_key: self._position(budget_key) for budget_key in budget_keys}
        if (balances := await self.totals.exchange(self._batch, positions)) is None:
            return False
        for row, counts in self._batch.rows.items():
            _add(self._unstored, dict.fromkeys(row.budget_keys, counts.nanos), -1)
            for budget_key in row.budget_keys:
                if known := self._balances.get(budget_key):
                    self._balances[budget_key] = known._replace(spent=known.spent + counts.nanos)
        self._batch = self._batch._replace(rows={})
        self._balances.update(zip(positions, balances, strict=True))
        return True

    def _position(self, budget_key: BudgetKey) -> Position:
        stored = self._balances.get(budget_key, _UNKNOWN).spent
        return Position(stored, self._reserved[budget_key] + self._claimed[budget_key])

    def _forget_past_periods(self) -> None:
        if (day := today()) != self._day:
            self._day, current = day, (str(day), month_of(str(day)))
            self._balances = {
                p: known for p, known in self._balances.items() if p.period in current
            }


def _add(counter: Counter[BudgetKey], amounts: Mapping[BudgetKey, int], sign: int = 1) -> None:
    for budget_key, amount in amounts.items():
        counter[budget_key] += sign * amount
        if not counter[budget_key]:
            del counter[budget_key]
