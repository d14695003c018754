"""Where a configuration keeps its totals."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.config.schema import Config
from gateway.core.errors import Code, GatewayError
from gateway.usage.report import Query, UsageLine, report
from gateway.usage.totals import Totals

if TYPE_CHECKING:
    from gateway.streams.redis.link import Link


def totals_for(config: Config, link: "Link | None") -> Totals | None:
    """With Redis there always are some, so that a reload can add the first budget."""
    if link:
        from gateway.usage.redis import RedisTotals  # the `redis` extra

        return RedisTotals(link)
    if config.usage:
        from gateway.usage.sqlite import SqliteTotals  # off by default

        return SqliteTotals(Path(config.usage.path))
    return None


async def read_report(config: Config, query: Query) -> list[UsageLine]:
    """Straight from the store, whether or not a gateway is running."""
    async with AsyncExitStack() as stack:
        link = None
        if url := config.streams.redis_url:
            from gateway.streams.redis.link import Link  # the `redis` extra

            stack.push_async_callback((link := Link(url)).disconnect)
        elif config.usage and not await asyncio.to_thread(Path(config.usage.path).exists):
            reason = f"there is no {config.usage.path} here; run this where the gateway runs"
            raise GatewayError(Code.NOT_FOUND, reason)
        if (totals := totals_for(config, link)) is None:
            raise no_totals()
        stack.push_async_callback(totals.aclose)
        return await report(totals, query)


def no_totals() -> GatewayError:
    return GatewayError(Code.NOT_FOUND, "no totals are kept; add [usage] to the configuration")
