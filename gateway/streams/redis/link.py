"""The connections to Redis, and the judgement of whether it is there.

A slow answer is no sign of an outage: a long stream takes seconds on a slow link, and a busy
process reads its answers late. So only the lease's renewal, which is tiny and never queues, has a
short timeout. When that or any command fails, the link is down, and every exchange that is under
way is given up at once.
"""

import math
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

from redis import exceptions

from gateway.core.errors import Code, GatewayError
from gateway.core.patience import patient_timeout
from gateway.streams.redis.clients import Client, GatheringClient
from gateway.streams.redis.layout import key
from gateway.telemetry.logs import logger

LEASE_SECONDS = 13
ANSWER_SECONDS = 3

_REQUEST_CONNECTIONS = 12  # the rate limit's library takes one for each command
_LOOP_CONNECTIONS = 4  # one for each of the store's loops


class Link:
    def __init__(self, url: str) -> None:
        self.replica = secrets.token_urlsafe(9)
        self.is_up = True
        self.changed_at = -math.inf
        self.redis = GatheringClient(url, _REQUEST_CONNECTIONS)
        """For clients' requests. While the link is down it fails at once."""
        self.for_loops = Client(url, _LOOP_CONNECTIONS)
        """For the store's loops, which a burst of requests must not hold up."""

    @property
    def steady_seconds(self) -> float:
        """How long the link has been up, or down."""
        return time.monotonic() - self.changed_at

    @contextmanager
    def watching_for_outage(self) -> Iterator[None]:
        """Turns a failure of Redis into `is_up = False`."""
        try:
            yield
        except (exceptions.RedisError, OSError) as error:
            if self.is_up:
                self._set_up(is_up=False)
                self.redis.give_up_exchanges()
                self.for_loops.give_up_exchanges()
                logger.warning("redis unreachable", reason=str(error)[:200] or "no answer")

    def came_up(self) -> None:
        self._set_up(is_up=True)
        logger.info("redis is back")

    async def renew_lease(self) -> bool:
        """Returns whether the lease was still there."""
        async with patient_timeout(ANSWER_SECONDS):
            lease = key("replica", self.replica)
            return await self.for_loops.set(lease, "", ex=LEASE_SECONDS, get=True) is not None

    async def ping(self) -> None:
        async with patient_timeout(ANSWER_SECONDS):
            await self.for_loops.ping()

    async def disconnect(self) -> None:
        await self.redis.connection_pool.disconnect()
        await self.for_loops.connection_pool.disconnect()

    def _set_up(self, *, is_up: bool) -> None:
        self.is_up, self.changed_at = is_up, time.monotonic()
        self.redis.is_refusing = not is_up


def unreachable() -> GatewayError:
    return GatewayError(Code.UNAVAILABLE, "the stream store cannot be reached just now; try again")
