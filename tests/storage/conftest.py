from collections import Counter
from types import SimpleNamespace

import pytest
from redis import Redis

from gateway.storage.key_value import MemoryKeyValueStore
from gateway.storage.redis.connection import RedisConnection
from gateway.storage.redis.key_value import RedisKeyValueStore
from tests.support.clock import FakeClock

_AGE_KEYS = """
for _, key in ipairs(redis.call('KEYS', '*')) do
    local left = redis.call('PTTL', key)
    if left >= 0 then redis.call('PEXPIRE', key, left - ARGV[1]) end
end
"""


class Site:
    def __init__(self, url):
        self.url, self.clock, self.evictions = url, FakeClock(), Counter()
        self.connection = url and RedisConnection(url)

    async def start(self, max_shelved_bytes=10**8):
        terms = max_shelved_bytes, lambda _: self.evictions.update(["value"]), self.clock
        if self.url:
            return SimpleNamespace(key_values=RedisKeyValueStore(self.connection, *terms))
        return SimpleNamespace(key_values=MemoryKeyValueStore(*terms))

    def advance(self, seconds):
        self.clock.advance(seconds)
        if self.url:
            with Redis.from_url(self.url) as redis:
                redis.eval(_AGE_KEYS, 0, round(seconds * 1000))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["memory", "redis"])
async def site(request):
    site = Site(request.param == "redis" and request.getfixturevalue("redis").url)
    yield site
    if site.url:
        await site.connection.disconnect()
