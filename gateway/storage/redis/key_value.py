"""The key-value store in Redis. Each method is one script, and `keys.py` lists the keys."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from gateway.storage.eviction import OnEviction, Scope
from gateway.storage.key_value import (
    RENEWAL_MARGIN,
    VALUE_OVERHEAD_BYTES,
    KeyValueStore,
    no_room_to_pin,
)
from gateway.storage.redis.connection import RedisConnection
from gateway.storage.redis.keys import PREFIX
from gateway.util.clock import Clock
from gateway.util.digests import digest

# Indexes beside the values say when each expires, whose it is, and how many bytes each key and
# each user holds. Pinned values are counted under a key of their own. Redis expires a value
# without telling the indexes, so each write first takes expired values out of them.
_INDEXES = f"""
local PREFIX, OVERHEAD, PINNED = '{PREFIX}', {VALUE_OVERHEAD_BYTES}, '*'
local now, max_bytes = tonumber(ARGV[1]), tonumber(ARGV[2])
local key_name, own_user = ARGV[3], ARGV[4]
local function value_at(item) return PREFIX .. ':shelf:' .. item end
local function index(...) return table.concat({{PREFIX, 'values', ...}}, ':') end
local function total(kind) return tonumber(redis.call('HGET', index('totals'), kind) or 0) end

local function rank(ranking, member, change)
    if tonumber(redis.call('ZINCRBY', ranking, change, member)) <= 0 then
        redis.call('ZREM', ranking, member)
    end
end
local function resize(owner, user, change)
    redis.call('HINCRBY', index('totals'), owner == PINNED and 'pinned' or 'evictable', change)
    rank(index('users', owner), user, change)
    if owner ~= PINNED then rank(index('keys'), owner, change) end
end
local function unindex(item)
    local entry = redis.call('HGET', index('entries'), item) or ''
    local owner, user, size = string.match(entry, '(%S+) (%S+) (%d+)')
    redis.call('ZREM', index('expiries'), item)
    if not owner then return nil end
    redis.call('ZREM', index('items', owner, user), item)
    redis.call('HDEL', index('entries'), item)
    resize(owner, user, -size)
    return owner, user
end
local function add_to_index(item, owner, user, size, milliseconds)
    local items = index('items', owner, user)
    redis.call('ZADD', index('expiries'), now + milliseconds, item)
    redis.call('ZADD', items, now + milliseconds, item)
    redis.call('HSET', index('entries'), item, owner .. ' ' .. user .. ' ' .. size)
    resize(owner, user, size)
    for _, name in ipairs({{index('expiries'), index('entries'), index('totals'), index('keys'),
                           index('users', owner), items}}) do
        if redis.call('PTTL', name) < milliseconds then
            redis.call('PEXPIRE', name, milliseconds)
        end
    end
end
local function remove(item)
    redis.call('DEL', value_at(item))
    return (unindex(item))
end
local function unindex_expired()
    local due = redis.call('ZRANGEBYSCORE', index('expiries'), 0, now, 'LIMIT', 0, 100)
    local count = 0
    for _, item in ipairs(due) do
        if redis.call('EXISTS', value_at(item)) == 0 then  -- a replica's clock may be ahead
            unindex(item)
            count = count + 1
        end
    end
    return count
end

local evicted = {{}}
local function write(item, value, milliseconds, is_pinned)
    unindex(item)
    redis.call('SET', value_at(item), value, 'PX', milliseconds)
    add_to_index(item, is_pinned and PINNED or key_name, own_user, #value + OVERHEAD, milliseconds)
    local function room() return math.max(0, max_bytes - total('pinned')) end
    while unindex_expired() > 0 and total('evictable') > room() do end
    if not is_pinned and #value + OVERHEAD > room() then table.insert(evicted, remove(item)) end
    while total('evictable') > room() do
        local owner = redis.call('ZREVRANGE', index('keys'), 0, 0)[1] or ''
        local user = redis.call('ZREVRANGE', index('users', owner), 0, 0)[1] or ''
        local oldest = redis.call('ZRANGE', index('items', owner, user), 0, 0)[1]
        if not (oldest and remove(oldest)) then break end
        table.insert(evicted, owner)
    end
end
"""

_GET = """
local wanted, renewed, values = tonumber(ARGV[5]), tonumber(ARGV[6]), {}
for i = 7, #ARGV do
    local item = ARGV[i]
    local value = redis.call('GET', value_at(item))
    if value and wanted > 0 and redis.call('PTTL', value_at(item)) < wanted then
        redis.call('PEXPIRE', value_at(item), renewed)
        local owner, user = unindex(item)
        add_to_index(item, owner or key_name, user or own_user, #value + OVERHEAD, renewed)
    end
    values[i - 6] = value
end
return values
"""

_PUT = """
local is_pinned, milliseconds = ARGV[5] == '1', tonumber(ARGV[6])
if is_pinned then
    local size = 0
    for i = 8, #ARGV, 2 do size = size + #ARGV[i] + OVERHEAD end
    local function may_pin()
        local own = redis.call('ZSCORE', index('users', PINNED), own_user) or 0
        return own + size <= max_bytes - (total('pinned') + size)
    end
    while not may_pin() do
        if unindex_expired() == 0 then return false end
    end
end
for i = 7, #ARGV, 2 do write(ARGV[i], ARGV[i + 1], milliseconds, is_pinned) end
return evicted
"""

_REPLACE = """
local is_pinned, item, expected, value = ARGV[5] == '1', ARGV[6], ARGV[7], ARGV[8]
if redis.call('GET', value_at(item)) ~= expected then return false end
write(item, value, math.max(1, redis.call('PTTL', value_at(item))), is_pinned)
return evicted
"""

_DELETE = "remove(ARGV[5])"

_LIST_PINNED = """
local values = {}
for _, item in ipairs(redis.call('ZRANGE', index('items', PINNED, own_user), 0, -1)) do
    values[#values + 1] = redis.call('GET', value_at(item)) or nil
end
return values
"""


class RedisKeyValueStore(KeyValueStore):
    """The key-value store that replicas share."""

    def __init__(
        self, connection: RedisConnection, max_bytes: int, on_eviction: OnEviction, clock: Clock
    ) -> None:
        self._connection = connection
        self._max_bytes = max_bytes
        self._on_eviction = on_eviction
        self._clock = clock
        self._scripts = {
            body: connection.redis.register_script(_INDEXES + body)
            for body in (_GET, _PUT, _REPLACE, _DELETE, _LIST_PINNED)
        }

    async def get_many(
        self, scope: Scope, names: Sequence[str], *, renew_seconds: float = 0
    ) -> list[bytes | None]:
        times = _milliseconds(renew_seconds), _milliseconds(renew_seconds * RENEWAL_MARGIN)
        return list(await self._run(_GET, scope, *times, *(_item(scope, name) for name in names)))

    async def put(
        self, scope: Scope, values: Mapping[str, bytes], seconds: float, *, pinned: bool = False
    ) -> None:
        pairs = [part for name, value in values.items() for part in (_item(scope, name), value)]
        if not await self._write(_PUT, scope, int(pinned), _milliseconds(seconds) or 1, *pairs):
            raise no_room_to_pin()

    async def replace(
        self, scope: Scope, name: str, expected: bytes, value: bytes, *, pinned: bool = False
    ) -> bool:
        return await self._write(_REPLACE, scope, int(pinned), _item(scope, name), expected, value)

    async def delete(self, scope: Scope, name: str) -> None:
        await self._run(_DELETE, scope, _item(scope, name))

    async def list_pinned(self, scope: Scope) -> list[bytes]:
        return list(await self._run(_LIST_PINNED, scope))

    async def _write(self, script: str, scope: Scope, *arguments: object) -> bool:
        evicted = await self._run(script, scope, *arguments)
        for key_name in evicted or ():
            self._on_eviction(key_name.decode())
        return evicted is not None

    async def _run(self, script: str, scope: Scope, *arguments: Any) -> Any:
        now = _milliseconds(self._clock.now())
        common = now, self._max_bytes, scope.key_name, digest(scope.user)
        with self._connection.raising_outage():
            return await self._scripts[script]([], [*common, *arguments])


def _item(scope: Scope, name: str) -> str:
    return digest(f"{scope.namespace}\n{name}")


def _milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)
