"""Where a configuration keeps its totals."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.billing.report import Query, UsageLine, report
from gateway.billing.totals import Totals
from gateway.config.schema import Config
from gateway.model.errors import Code, GatewayError

if TYPE_CHECKING:
    from gateway.storage.redis.connection import RedisConnection


def totals_for(config: Config, connection: "RedisConnection | None") -> Totals | None:
    """With Redis there always are some, so that a reload can add the first budget."""
    if connection:
        from gateway.billing.redis_totals import RedisTotals  # the `redis` extra

        return RedisTotals(connection)
    if config.usage:
        from gateway.billing.sqlite_totals import SqliteTotals  # off by default

        return SqliteTotals(Path(config.usage.path))
    return None


async def read_report(config: Config, query: Query) -> list[UsageLine]:
    """Straight from the store, whether or not a gateway is running."""
    async with AsyncExitStack() as stack:
        connection = None
        if url := config.streams.redis_url:
            from gateway.storage.redis.connection import RedisConnection  # the `redis` extra

            stack.push_async_callback((connection := RedisConnection(url)).disconnect)
        elif config.usage and not await asyncio.to_thread(Path(config.usage.path).exists):
            reason = f"there is no {config.usage.path} here; run this where the gateway runs"
            raise GatewayError(Code.NOT_FOUND, reason)
        if (totals := totals_for(config, connection)) is None:
            raise no_totals()
        stack.push_async_callback(totals.aclose)
        return await report(totals, query)


def no_totals() -> GatewayError:
    return GatewayError(Code.NOT_FOUND, "no totals are kept; add [usage] to the configuration")
