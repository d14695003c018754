"""Counts of requests in Redis: for each name, a list of their times, newest first."""

from gateway.model.request_counter import WINDOW_SECONDS
from gateway.storage.redis.connection import RedisConnection
from gateway.storage.redis.keys import hashed_key
from gateway.util.clock import Clock

_COUNT = """
local now, limit, window = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local wait = (redis.call('LINDEX', KEYS[1], limit - 1) or 0) + window - now
if wait > 0 then return tostring(wait) end
redis.call('LPUSH', KEYS[1], ARGV[1])
redis.call('LTRIM', KEYS[1], 0, limit - 1)
redis.call('EXPIRE', KEYS[1], window)
"""


class RedisRequestCounter:
    """The `RequestCounter` that replicas share."""

    def __init__(self, connection: RedisConnection, clock: Clock) -> None:
        self._connection = connection
        self._clock = clock
        self._count = connection.redis.register_script(_COUNT)

    async def count(self, name: str, per_minute: int) -> float | None:
        arguments = self._clock.now(), per_minute, WINDOW_SECONDS
        with self._connection.raising_outage():
            wait = await self._count([hashed_key("rate", name)], arguments)
        return float(wait) if wait else None
