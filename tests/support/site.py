"""Stores that share one back end and one clock, as the processes of a deployment do."""

import asyncio
from collections import Counter

from redis import Redis

from gateway.config.schema import StreamSettings
from gateway.streams.store import Store
from gateway.telemetry.observer import Observer
from tests.support.clock import FakeClock
from tests.support.servers import PATIENCE_SECONDS

_AGE_KEYS = """
for _, key in ipairs(redis.call('KEYS', '*')) do
    local left = redis.call('PTTL', key)
    if left >= 0 then redis.call('PEXPIRE', key, left - ARGV[1]) end
end
"""


class Site:
    """`store` is a value for `streams.store`."""

    def __init__(self, store, folder):
        self.store, self.folder = store, folder
        self.clock = FakeClock()
        self.evictions = Counter()
        self.redis = Redis.from_url(store) if store.startswith("redis") else None
        self._running = []

    async def start(self, clock=None, **settings):
        observer = Observer()
        observer.evicted = lambda kind, count: self.evictions.update({kind: count})
        settings = StreamSettings.model_validate(
            {"store": self.store, **settings}, context={"GATEWAY_DATA_DIR": str(self.folder)}
        )
        store = Store(settings, observer, clock or self.clock)
        self._running.append(store)
        await store.start()
        return store

    async def kill(self, store):
        """Ends it without a drain."""
        self._running.remove(store)
        await store.aclose()

    def advance(self, seconds):
        self.clock.advance(seconds)
        if self.redis:
            self.redis.eval(_AGE_KEYS, 0, round(seconds * 1000))

    async def aclose(self):
        for store in list(self._running):
            await self.kill(store)
        if self.redis:
            self.redis.close()


async def until(condition, meanwhile=lambda: None):
    """`eventually`, for a test that shares its loop with what it is waiting for."""
    async with asyncio.timeout(PATIENCE_SECONDS / 3):
        while True:
            result = condition()
            if result := await result if asyncio.iscoroutine(result) else result:
                return result
            meanwhile()
            await asyncio.sleep(0.002)
