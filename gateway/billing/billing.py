"""The way into billing: accounts for streams, the usage report and the state of each budget."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from gateway.auth.callers import Caller
from gateway.billing.account import BillingAccount, budgets_of
from gateway.billing.budgets import Budget, Budgets
from gateway.billing.price_list import Prices
from gateway.billing.report import Query, UsageLine, report
from gateway.billing.spend_tracker import SpendTracker
from gateway.billing.sqlite_totals import SqliteTotals, check_file
from gateway.billing.totals import NANOS, Totals, next_start, today
from gateway.config.billing import UsageSettings
from gateway.config.keys import Period
from gateway.config.schema import Config
from gateway.model.errors import Code, GatewayError
from gateway.telemetry.observer import Observer
from gateway.util.clock import SYSTEM_CLOCK, Clock

if TYPE_CHECKING:
    from gateway.storage.redis.connection import RedisConnection


class BudgetStatus(TypedDict):
    """One budget in its present period. `subject` is null for a key's own."""

    key: str
    subject: str | None
    period: Period
    usd: float
    spentUsd: float
    reservedUsd: float
    leftUsd: float
    resetsAt: str


class Billing:
    """One process's totals and budgets, which outlast a reload of its configuration."""

    def __init__(
        self,
        config: Callable[[], Config],
        connection: "RedisConnection | None",
        observer: Observer,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        """Raises ConfigError if the file for the totals will not do."""
        self._config = config
        self._observer = observer
        self._clock = clock
        self._totals = _totals_for(config, connection, clock)
        self._tracker = SpendTracker(self._totals, clock) if self._totals else None
        self._budgets = Budgets(self._tracker, observer, clock) if self._tracker else None

    @property
    def today(self) -> date:
        return today(self._clock)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Keep the totals up to date, and write what is left on the way out."""
        async with AsyncExitStack() as stack:
            if self._totals and self._tracker:
                stack.push_async_callback(self._totals.aclose)
                await stack.enter_async_context(self._tracker.running())
                if self._config().keeps_totals:
                    self._tracker.refresh()  # to find what a killed process has left
                    stack.callback(asyncio.create_task(_try_to_migrate(self._totals)).cancel)
            yield

    def account(self, caller: Caller, prices: Prices | None) -> BillingAccount | None:
        """Make the account for one stream, or return None if cost is not counted."""
        if prices is None:
            return None
        return BillingAccount(caller, prices, self._tracker, self._budgets, self._clock)

    async def usage(self, caller: Caller, query: Query) -> AsyncIterator[UsageLine]:
        """Return the lines of a report that `caller` may see."""
        if not (self._totals and self._tracker and self._config().keeps_totals):
            raise _no_totals(self._config())
        await self._tracker.sync()
        own_key = None if caller.is_admin else caller.key_name
        return report(self._totals, query._replace(key_name=own_key))

    async def budgets(self, caller: Caller) -> list[BudgetStatus]:
        """Describe the caller's budgets. An admin gets every key's, and a token only its user's."""
        budgets = budgets_of(caller)
        if caller.is_admin:
            budgets = self._keys_budgets() + [budget for budget in budgets if budget.subject]
        statuses = await self._statuses([b for b in budgets if b.subject or not caller.grant])
        if statuses is None:
            raise GatewayError(Code.UNAVAILABLE, "the usage totals are out of reach; try again")
        return statuses

    async def update_metrics(self) -> None:
        if (statuses := await self._statuses(self._keys_budgets())) is not None:
            self._observer.budgets({s["key"]: (s["spentUsd"], s["usd"]) for s in statuses})

    def _keys_budgets(self) -> list[Budget]:
        return [Budget(key.budget, name) for name, key in self._config().keys.items() if key.budget]

    async def _statuses(self, budgets: Sequence[Budget]) -> list[BudgetStatus] | None:
        """Return each budget's state, or None if one is unknown because the store is away."""
        if not (budgets and self._tracker):
            return []
        day, statuses = self.today, []
        await self._tracker.sync(budget.key_on(day) for budget in budgets)
        for budget in budgets:
            if (balance := self._tracker.balance(budget.key_on(day))) is None:
                return None
            status = BudgetStatus(
                key=budget.key_name,
                subject=budget.subject or None,
                period=budget.settings.period,
                usd=budget.settings.usd,
                spentUsd=balance.spent / NANOS,
                reservedUsd=balance.reserved / NANOS,
                leftUsd=max(0, budget.nanos - balance.spent) / NANOS,
                resetsAt=f"{next_start(budget.settings.period, day)}T00:00:00Z",
            )
            statuses.append(status)
        return statuses


@asynccontextmanager
async def stored_report(config: Config, query: Query) -> AsyncIterator[AsyncIterator[UsageLine]]:
    """Read a report straight from the store, whether or not a gateway is running."""
    async with AsyncExitStack() as stack:
        connection = None
        if url := config.streams.redis_url:
            from gateway.storage.redis.connection import RedisConnection  # the `redis` extra

            stack.push_async_callback((connection := RedisConnection(url)).disconnect)
        elif (path := totals_file(config)) and not await asyncio.to_thread(path.exists):
            reason = f"there is no {path} here; run this where the gateway runs"
            raise GatewayError(Code.NOT_FOUND, reason)
        if (totals := _totals_for(lambda: config, connection, SYSTEM_CLOCK)) is None:
            raise _no_totals(config)
        stack.push_async_callback(totals.aclose)
        yield report(totals, query)


def totals_file(config: Config) -> Path | None:
    """Return the file that holds the totals, unless they are in Redis or are not kept."""
    if config.streams.redis_url:
        return None
    if config.usage:
        return Path(config.usage.path)
    streams_file = config.streams.sqlite_path
    return streams_file.with_suffix(".usage.db") if streams_file else None


def _totals_for(
    config: Callable[[], Config], connection: "RedisConnection | None", clock: Clock
) -> Totals | None:
    """Choose the store, even if no cost is counted yet, so that a reload can add a budget."""
    if connection:
        from gateway.billing.redis_totals import RedisTotals  # the `redis` extra

        return RedisTotals(
            connection, lambda: (config().usage or UsageSettings()).subject_days, clock
        )
    if (path := totals_file(config())) is None:
        return None
    # A gateway with no budget still starts on a read-only disk, unless a file was asked for.
    if config().usage or any(key.has_budget for key in config().keys.values()):
        check_file(path, makes_folder=config().usage is None)
    return SqliteTotals(path)


async def _try_to_migrate(totals: Totals) -> None:
    with suppress(GatewayError):  # the next report goes on with it
        await totals.migrate()


def _no_totals(config: Config) -> GatewayError:
    section = "[usage]" if config.streams.store == "memory" else "[prices], even an empty one,"
    return GatewayError(Code.NOT_FOUND, f"no totals are kept; add {section} to the configuration")
