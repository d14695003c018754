"""The store's exchanges with Redis. Each is one script: atomic, and one round trip."""

from collections.abc import Sequence
from typing import NamedTuple

from redis.asyncio import Redis

from gateway.storage.redis.keys import PREFIX, hashed_key, key
from gateway.streams.log import Log
from gateway.streams.redis.entries import header_of
from gateway.streams.store import DuplicateRequestError, LookupKey
from gateway.util import jsonio

ENDED = -1
KEPT_FOR_READERS_SECONDS = 15

# A stream leaves its caller's set once it has ended. One whose replica died, or that a released
# replica ran, does not: those are looked for only when the set is full, and only in a sample of it.
_OPEN = """
local stream, open = unpack(KEYS)
local prefix, replica, id, limit, once, started_at, entry_id, frames, header, ttl = unpack(ARGV)
for i = 3, 2 + tonumber(once) do
    local holder = redis.call('GET', KEYS[i])
    if holder and redis.call('EXISTS', prefix .. ':stream:' .. holder) == 1 then return 'taken' end
end
if limit ~= '' then
    if redis.call('SCARD', open) >= tonumber(limit) then
        for _, member in ipairs(redis.call('SRANDMEMBER', open, 64)) do
            local its_replica, its_stream = string.match(member, '(%S+) (%S+)')
            local its_key = prefix .. ':stream:' .. its_stream
            local last = redis.call('XREVRANGE', its_key, '+', '-', 'COUNT', 1)[1]
            local alive = redis.call('EXISTS', prefix .. ':replica:' .. its_replica) == 1
            if not (alive and last and string.sub(last[1], -2) == '-0') then
                redis.call('SREM', open, member)
            end
        end
        if redis.call('SCARD', open) >= tonumber(limit) then return 'full' end
    end
    redis.call('SADD', open, replica .. ' ' .. id)
    redis.call('EXPIRE', open, 86400)
end
redis.call('XADD', stream, entry_id, 'frames', frames, 'header', header)
redis.call('PEXPIRE', stream, ttl)
local a_day_more = 86400000 + ttl
for i = 3, #KEYS do
    redis.call('SET', KEYS[i], id, 'PX', a_day_more)
    if i > 2 + once then redis.call('SET', KEYS[i] .. ':since', started_at, 'PX', a_day_more) end
end
"""

# Several replicas may each hold a stream of one chat, and the name belongs to the last to start.
_NAME_AGAIN = """
for i, name in ipairs(KEYS) do
    local id, started_at, ttl = unpack(ARGV, 3 * i - 2, 3 * i)
    if tonumber(started_at) >= tonumber(redis.call('GET', name .. ':since') or 0) then
        redis.call('SET', name, id, 'PX', ttl)
        redis.call('SET', name .. ':since', started_at, 'PX', ttl)
    end
end
"""

_APPEND = """
local held = {}
for i, key in ipairs(KEYS) do
    local first, entry_id, frames, header, ttl = unpack(ARGV, 5 * i - 4, 5 * i)
    local last = redis.call('XREVRANGE', key, '+', '-', 'COUNT', 1)[1]
    local count, ended = string.match(last and last[1] or '0-0', '(%d+)-(%d)')
    if ended == '0' and count == first then
        if header ~= '' then
            redis.call('XADD', key, entry_id, 'frames', frames, 'header', header)
        elseif frames ~= '' then
            redis.call('XADD', key, entry_id, 'frames', frames)
        end
        redis.call('PEXPIRE', key, ttl)
        count, ended = string.match(entry_id, '(%d+)-(%d)')
    end
    held[i] = ended == '1' and -1 or tonumber(count)
end
return held
"""

_LOOK = """
local first = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1)[1]
return first and {first[2][4], redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1][1]}
"""

# KEYS is our own lease, and then a lease and a stream for each pair. If our own lease is missing
# too, Redis has just restarted empty: the others' keys are about to be written again.
_ORPHANS = """
local orphans = {}
if redis.call('EXISTS', KEYS[1]) == 1 then
    for i = 2, #KEYS, 2 do
        if redis.call('EXISTS', KEYS[i], KEYS[i + 1]) < 2 then table.insert(orphans, i / 2 - 1) end
    end
end
return orphans
"""

_KEEP_FOR = """
for _, key in ipairs(KEYS) do
    if redis.call('TTL', key) < tonumber(ARGV[1]) then redis.call('EXPIRE', key, ARGV[1]) end
end
"""

# In place of a pipeline, which would not pass through the client's `execute_command`.
_EACH = """
for _, command in ipairs(cjson.decode(ARGV[1])) do redis.call(unpack(command)) end
"""


class Batch(NamedTuple):
    log: Log
    first: int
    records: list[bytes]
    ends: bool
    ttl_seconds: float

    @property
    def entry_id(self) -> bytes:
        return b"%d-%d" % (self.first + len(self.records), self.ends)

    @property
    def ttl_milliseconds(self) -> int:
        return round(self.ttl_seconds * 1000)


class Claims(NamedTuple):
    """What a stream holds in Redis besides its records."""

    log: Log
    names: Sequence[LookupKey]
    max_open: int | None  # its caller's `concurrent_streams`, if it counts towards one
    started_at: float


class Commands:
    def __init__(self, redis: Redis, replica: str) -> None:
        self._replica = replica
        self._open = redis.register_script(_OPEN)
        self._name_again = redis.register_script(_NAME_AGAIN)
        self._append = redis.register_script(_APPEND)
        self._look = redis.register_script(_LOOK)
        self._orphans = redis.register_script(_ORPHANS)
        self._keep_for = redis.register_script(_KEEP_FOR)
        self._each = redis.register_script(_EACH)

    async def open(self, start: Batch, claims: Claims) -> bool:
        """Write a new stream's first batch, name it and count it, or else do none of these.

        Returns False if its caller is at the limit, and raises if one of its names is taken.
        """
        log, names, max_open, started_at = claims
        keys = [key("stream", log.id), hashed_key("open", log.owner.caller_id)]
        keys += (hashed_key("name", n.text) for n in sorted(names, key=lambda n: not n.once))
        terms = (
            PREFIX,
            self._replica,
            log.id,
            max_open or "",
            sum(n.once for n in names),
            started_at,
        )
        entry = start.entry_id, b"".join(start.records), header_of(log, self._replica)
        refusal = await self._open(keys, [*terms, *entry, start.ttl_milliseconds])
        if refusal == b"taken":
            raise DuplicateRequestError
        return refusal is None

    async def append(self, batches: Sequence[Batch]) -> list[int]:
        """For each batch, how many records Redis now holds, or ENDED."""
        arguments: list[bytes | str | int] = []
        for batch in batches:
            header = b"" if batch.first else header_of(batch.log, self._replica)
            frames = b"".join(batch.records)
            arguments += batch.first, batch.entry_id, frames, header, batch.ttl_milliseconds
        held: list[int] = await self._append([key("stream", b.log.id) for b in batches], arguments)
        return held

    async def restore(self, streams: Sequence[Claims]) -> None:
        """Name and count again the streams that Redis has lost, or that began while it was away."""
        commands: list[list[str]] = []
        chats: list[str] = []
        arguments: list[str | float] = []
        for log, names, max_open, started_at in streams:
            ttl = str(round((86_400 + log.retention.retention_seconds) * 1000))
            for name in names:
                if name.once:
                    commands.append(["SET", hashed_key("name", name.text), log.id, "PX", ttl, "NX"])
                else:
                    chats.append(hashed_key("name", name.text))
                    arguments += log.id, started_at, ttl
            if max_open and not log.ended:
                open_set, member = self._membership(log)
                commands += ["SADD", open_set, member], ["EXPIRE", open_set, "86400"]
        await self._run(commands)
        if chats:
            await self._name_again(chats, arguments)

    async def close(self, streams: Sequence[tuple[Claims, Batch]]) -> None:
        """An ended stream counts no more, and its idempotency keys expire when it does."""
        commands = []
        for (log, names, max_open, _), last in streams:
            ttl = str(last.ttl_milliseconds + 1000 * KEPT_FOR_READERS_SECONDS)
            commands += [["PEXPIRE", hashed_key("name", n.text), ttl] for n in names if n.once]
            if max_open:
                commands.append(["SREM", *self._membership(log)])
        await self._run(commands)

    async def keep_for_readers(self, stream_ids: Sequence[str]) -> None:
        """A slow reader of an ended stream may still be at it when its retention is over."""
        if stream_ids:
            keys = [key("stream", stream_id) for stream_id in stream_ids]
            await self._keep_for(keys, [KEPT_FOR_READERS_SECONDS])

    async def delete(self, stream_ids: Sequence[str]) -> None:
        await self._run([["UNLINK", key("stream", stream_id)] for stream_id in stream_ids])

    async def look(self, stream_id: str) -> tuple[bytes, bytes] | None:
        """A stream's header, and the id of its last entry."""
        found = await self._look([key("stream", stream_id)], [])
        return (found[0], found[1]) if found else None

    async def orphans(self, streams: Sequence[tuple[str, str]]) -> list[int]:
        """The positions of the (replica, stream id) pairs whose lease or stream is gone."""
        keys = [key("replica", self._replica)]
        for replica, stream_id in streams:
            keys += key("replica", replica), key("stream", stream_id)
        positions: list[int] = await self._orphans(keys, [])
        return positions

    async def tell(self, messages: Sequence[tuple[str, dict[str, str]]]) -> None:
        """Post to replicas' inboxes."""
        commands: list[list[str]] = []
        for replica, fields in messages:
            inbox, flat = key("inbox", replica), [text for pair in fields.items() for text in pair]
            commands += ["XADD", inbox, "MAXLEN", "~", "10000", "*", *flat], ["EXPIRE", inbox, "60"]
        await self._run(commands)

    async def _run(self, commands: list[list[str]]) -> None:
        if commands:
            await self._each([], [jsonio.dumps(commands)])

    def _membership(self, log: Log) -> tuple[str, str]:
        return hashed_key("open", log.owner.caller_id), f"{self._replica} {log.id}"
