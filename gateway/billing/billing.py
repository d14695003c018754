"""The service's one way into billing: accounts for streams, the usage report and the budgets."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from gateway.auth.callers import Caller
from gateway.billing.account import BillingAccount
from gateway.billing.backends import no_totals, totals_for
from gateway.billing.budgets import Budgets
from gateway.billing.price_list import Prices
from gateway.billing.report import Query, UsageLine, report
from gateway.billing.spend_tracker import SpendTracker
from gateway.config.schema import Config
from gateway.telemetry.observer import Observer

if TYPE_CHECKING:
    from gateway.storage.redis.connection import RedisConnection


class Billing:
    """One process's totals and budgets, which outlast a reload of its configuration."""

    def __init__(
        self, config: Callable[[], Config], connection: "RedisConnection | None", observer: Observer
    ) -> None:
        self._config = config
        totals = totals_for(config(), connection)
        self._budgets = Budgets(SpendTracker(totals), observer) if totals else None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if self._budgets:
                await stack.enter_async_context(self._budgets.tracker.running())
            yield

    def account(self, caller: Caller, prices: Prices | None) -> BillingAccount | None:
        """Make the account for one stream, or return None if cost is not counted."""
        return BillingAccount(caller, prices, self._budgets) if prices else None

    async def usage(self, caller: Caller, query: Query) -> list[UsageLine]:
        if not (self._budgets and self._config().keeps_totals):
            raise no_totals()
        tracker = self._budgets.tracker
        await tracker.sync()
        return await report(tracker.totals, query, None if caller.is_admin else caller.key_name)

    async def update_metrics(self) -> None:
        if self._budgets:
            await self._budgets.report(self._config().keys)
