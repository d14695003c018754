"""Where a configuration keeps its totals."""

from pathlib import Path
from typing import TYPE_CHECKING

from gateway.config.schema import Config
from gateway.core.errors import Code, GatewayError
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


def no_totals() -> GatewayError:
    return GatewayError(Code.NOT_FOUND, "no totals are kept; add [usage] to the configuration")
