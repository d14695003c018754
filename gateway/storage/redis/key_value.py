"""The shelf that replicas share. `layout.py` lists its keys."""

from typing import Any

from gateway.storage.redis.connection import RedisConnection, unreachable
from gateway.storage.redis.keys import PREFIX, digest, key

# Three books are kept beside the values: when each expires, each caller's values from oldest to
# newest, and how many bytes each caller holds. Redis expires a value without telling the books, so
# each write first takes expired values off them.
_PUT = """
local item, expiries, holders, entries = unpack(KEYS)
local prefix, caller, name, value, milliseconds, budget, expected = unpack(ARGV)
local function index(who) return prefix .. ':shelved:' .. who end
local function resize(who, change)
    redis.call('HINCRBY', entries, 'total', change)
    if tonumber(redis.call('ZINCRBY', holders, change, who)) <= 0 then
        redis.call('ZREM', holders, who)
    end
end
local function forget(old)
    local who, size = string.match(redis.call('HGET', entries, old) or '', '(%S+) (%d+)')
    if not who then return false end
    redis.call('DEL', prefix .. ':shelf:' .. old)
    redis.call('ZREM', expiries, old)
    redis.call('ZREM', index(who), old)
    redis.call('HDEL', entries, old)
    resize(who, -size)
    return true
end

if expected then
    if redis.call('GET', item) ~= expected then return 0 end
    milliseconds = math.max(1, redis.call('PTTL', item))
end
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
for _, old in ipairs(redis.call('ZRANGEBYSCORE', expiries, 0, now, 'LIMIT', 0, 100)) do
    forget(old)
end
forget(name)
local size = #value + 500
redis.call('SET', item, value, 'PX', milliseconds)
redis.call('ZADD', expiries, now + milliseconds, name)
redis.call('ZADD', index(caller), now, name)
redis.call('HSET', entries, name, caller .. ' ' .. size)
resize(caller, size)
for _, book in ipairs({expiries, holders, entries, index(caller)}) do
    if redis.call('PTTL', book) < tonumber(milliseconds) then
        redis.call('PEXPIRE', book, milliseconds)
    end
end
while tonumber(redis.call('HGET', entries, 'total')) > tonumber(budget) do
    local expired = redis.call('ZRANGEBYSCORE', expiries, 0, now, 'LIMIT', 0, 1)[1]
    local largest = redis.call('ZREVRANGE', holders, 0, 0)[1]
    if not forget(expired or redis.call('ZRANGE', index(largest), 0, 0)[1] or '') then break end
end
return 1
"""
_BOOKS = [key("shelf-books", name) for name in ("expiries", "holders", "entries")]


class RedisKeyValueStore:
    def __init__(self, connection: RedisConnection, max_bytes: int) -> None:
        self._connection = connection
        self._max_bytes = max_bytes
        self._put = connection.redis.register_script(_PUT)

    async def get(self, caller_id: str, name: str) -> bytes | None:
        with self._connection.watching_for_outage():
            value: Any = await self._connection.redis.get(key("shelf", _item(caller_id, name)))
            return value if isinstance(value, bytes) else None
        raise unreachable()

    async def put(self, caller_id: str, name: str, value: bytes, seconds: float) -> None:
        await self._write(caller_id, name, value, max(1, round(seconds * 1000)))

    async def replace(self, caller_id: str, name: str, expected: bytes, value: bytes) -> bool:
        return await self._write(caller_id, name, value, 0, expected)

    async def _write(
        self, caller_id: str, name: str, value: bytes, milliseconds: int, *expected: bytes
    ) -> bool:
        item = _item(caller_id, name)
        arguments = PREFIX, digest(caller_id), item, value, milliseconds, self._max_bytes
        with self._connection.watching_for_outage():
            return bool(await self._put([key("shelf", item), *_BOOKS], [*arguments, *expected]))
        raise unreachable()


def _item(caller_id: str, name: str) -> str:
    return digest(f"{caller_id}\n{name}")
