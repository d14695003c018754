"""Several processes' billing on one real store, with a clock and faults that a test controls."""

import asyncio
import sqlite3
from contextlib import AsyncExitStack, asynccontextmanager, closing

from gateway.auth.callers import Caller
from gateway.billing.account import BillingAccount
from gateway.billing.budgets import Budgets, CostEstimate
from gateway.billing.redis_totals import RedisTotals
from gateway.billing.report import query_of, report
from gateway.billing.spend_tracker import SpendTracker
from gateway.billing.sqlite_totals import SqliteTotals
from gateway.billing.totals import NANOS, today
from gateway.config.keys import KeySettings
from gateway.model.errors import Code, GatewayError
from gateway.model.ledger import LedgerEntry
from gateway.storage.redis.connection import RedisConnection
from gateway.telemetry.observer import Observer
from tests.support.clock import FakeClock

TOKEN_USD = 25e-6
SUNDAY_NIGHT = 1_801_436_400.0  # an hour before the day, the week and January 2027 all end


def key_with(**budgets):
    """`key_with(budget=(5, "day"))`."""
    fields = {name: {"usd": usd, "period": period} for name, (usd, period) in budgets.items()}
    return KeySettings.model_validate(fields)


def asking(tokens, input_usd=0.0, **more):
    return CostEstimate("up/m", input_usd, TOKEN_USD, tokens, **more)


def used(usd, tokens=0):
    return {"input": 0, "output": tokens, "total": tokens, "costUsd": usd}


def finish(account, reservation, usd):
    account.charge(LedgerEntry("up", "m", used(usd)), reservation)
    reservation.release()


class SkippingClock(FakeClock):
    """A clock whose date can jump without any duration passing."""

    skipped = 0

    def now(self):
        return self.monotonic() + self.skipped

    def skip_to_before_midnight(self, seconds):
        self.skipped += -(self.now() + seconds) % 86_400


class Process:
    """One gateway's billing. It is also the link to the store, which it can break."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.is_cut_off = self.loses_next_reply = False
        self.tracker = SpendTracker(self, cluster.clock)
        self._budgets = Budgets(self.tracker, cluster.observer, cluster.clock)

    def account(self, key, subject=None, key_name="team"):
        caller = Caller(f"keys/{key_name}", key_name, key, subject=subject)
        return BillingAccount(caller, None, self.tracker, self._budgets, self.cluster.clock)

    async def exchange(self, update):
        reply = await self._ask(self.cluster.totals.exchange, update)
        if self.loses_next_reply:
            self.loses_next_reply = False
            raise GatewayError(Code.UNAVAILABLE, "the reply was lost")
        return reply

    async def spent(self, budget_keys):
        return await self._ask(self.cluster.totals.spent, budget_keys)

    async def _ask(self, method, argument):
        if self.is_cut_off or self.cluster.is_store_away:
            raise GatewayError(Code.UNAVAILABLE, "the store is away")
        async with self.cluster.turn:  # one at a time, so that a seed always gives the same run
            return await method(argument)


class Cluster:
    def __init__(self, stack, path, redis_url, now):
        self.clock = SkippingClock(now)
        self.observer = Observer()
        self.turn = asyncio.Lock()
        self.is_store_away = False
        self._stack, self._path, self._redis = stack, path, None
        if redis_url:
            stack.push_async_callback((connection := RedisConnection(redis_url)).disconnect)
            self._redis = connection.redis
            self.totals = RedisTotals(connection, lambda: 40, self.clock)
        else:
            self.totals = SqliteTotals(path)
        stack.push_async_callback(self.totals.aclose)

    async def start(self):
        process = Process(self)
        await self._stack.enter_async_context(process.tracker.running())
        await process.tracker.sync()
        return process

    async def pass_time(self, seconds, step=0.5):
        for _ in range(round(seconds / step)):
            await self.settle()
            self.clock.advance(step)
        await self.settle()

    async def settle(self):
        """Let everything happen that needs no time to pass."""
        quiet_turns = 0
        while quiet_turns < 8:
            quiet_turns = 0 if self.turn.locked() else quiet_turns + 1
            async with self.turn:
                pass
            await asyncio.sleep(0)

    async def refusal(self, account, estimate):
        """The error that a request gets once it has waited for as long as it may."""
        opening = asyncio.create_task(account.open(estimate))
        while not opening.done():
            await self.pass_time(1, step=1)
        return opening.exception()

    async def report(self, group_by="key", **query):
        query = query_of("2020-01-01", None, group_by, today(self.clock))._replace(**query)
        return [line async for line in report(self.totals, query)]

    async def spent_usd(self, budget_key):
        return (await self.totals.spent([budget_key]))[0] / NANOS

    async def snapshot(self):
        if self._redis:
            return {name: await self._redis.dump(name) for name in await self._redis.keys()}
        await self.totals.migrate()
        with closing(sqlite3.connect(self._path)) as db:
            db.backup(copy := self._stack.enter_context(closing(sqlite3.connect(":memory:"))))
        return copy

    async def go_back_to(self, snapshot):
        async with self.turn:
            if self._redis:
                await self._redis.flushall()
                for name, value in snapshot.items():
                    await self._redis.restore(name, 3_600_000, value)
            else:
                with closing(sqlite3.connect(self._path)) as db:
                    snapshot.backup(db)


@asynccontextmanager
async def cluster_on(path, redis_url, now=SUNDAY_NIGHT):
    async with AsyncExitStack() as stack:
        yield Cluster(stack, path, redis_url, now)
