"""The store's exchanges with Redis. Each is one script: atomic, and one round trip."""

from collections.abc import Sequence
from typing import NamedTuple

from redis.asyncio import Redis

from gateway.core import jsonio
from gateway.streams.log import Log
from gateway.streams.redis.layout import PREFIX, hashed_key, header_of, key
from gateway.streams.store import Name, NameTakenError, too_many_open

ENDED = -1

# A stream leaves its caller's set when it ends. One whose replica died, or that a released replica
# ran, does not: those are looked for only when the set is full, and only in a sample of it.
_OPEN = """
local stream, open = unpack(KEYS)
local prefix, replica, id, limit, once, entry_id, frames, header, ttl = unpack(ARGV)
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
for i = 3, #KEYS do
    redis.call('SET', KEYS[i], id, 'PX', 86400000 + ttl)
end
"""

_APPEND = """
local held = {}
for i, key in ipairs(KEYS) do
    local first, entry_id, frames, header, ttl, counted = unpack(ARGV, 6 * i - 5, 6 * i)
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
    if counted ~= '' then redis.call('SREM', string.match(counted, '(%S+) (.+)')) end
    held[i] = ended == '1' and -1 or tonumber(count)
end
return held
"""

_LOOK = """
local first = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1)[1]
return first and {first[2][4], redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1][1]}
"""

# Without our own lease, Redis has just lost everything, and the owners are about to write again.
_ORPHANS = """
local orphans = {}
if redis.call('EXISTS', KEYS[1]) == 1 then
    for i = 2, #KEYS, 2 do
        if redis.call('EXISTS', KEYS[i], KEYS[i + 1]) < 2 then table.insert(orphans, i / 2 - 1) end
    end
end
return orphans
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
    is_counted: bool = False  # towards its caller's `concurrent_streams`

    @property
    def entry_id(self) -> bytes:
        return b"%d-%d" % (self.first + len(self.records), self.ends)

    @property
    def ttl_milliseconds(self) -> int:
        return round(self.ttl_seconds * 1000)


class Commands:
    def __init__(self, redis: Redis, replica: str) -> None:
        self._replica = replica
        self._open, self._append, self._look, self._orphans, self._each = (
            redis.register_script(script) for script in (_OPEN, _APPEND, _LOOK, _ORPHANS, _EACH)
        )

    async def open(self, start: Batch, names: Sequence[Name], max_open: int | None) -> None:
        """Write a new stream's first batch, name it and count it; or else do none, and raise."""
        log, replica = start.log, self._replica
        keys = [key("stream", log.id), hashed_key("open", log.owner.caller_id)]
        keys += (hashed_key("name", n.text) for n in sorted(names, key=lambda n: not n.once))
        terms = PREFIX, replica, log.id, max_open or "", sum(name.once for name in names)
        entry = start.entry_id, b"".join(start.records), header_of(log, replica)
        refusal = await self._open(keys, [*terms, *entry, start.ttl_milliseconds])
        if refusal:
            raise too_many_open(max_open) if max_open and refusal == b"full" else NameTakenError

    async def append(self, batches: Sequence[Batch]) -> list[int]:
        """For each batch, how many records Redis now holds, or ENDED."""
        arguments: list[bytes | str | int] = []
        for batch in batches:
            header = b"" if batch.first else header_of(batch.log, self._replica)
            counted = (
                " ".join(self._membership(batch.log)) if batch.ends and batch.is_counted else ""
            )
            arguments += batch.first, batch.entry_id, b"".join(batch.records), header
            arguments += batch.ttl_milliseconds, counted
        keys = [key("stream", batch.log.id) for batch in batches]
        held: list[int] = await self._append(keys, arguments)
        return held

    async def restore(self, streams: Sequence[tuple[Batch, Sequence[Name]]]) -> None:
        """Name and count again the streams that Redis has lost, or that began while it was away."""
        commands = []
        for batch, names in streams:
            log, ttl = batch.log, str(86_400_000 + batch.ttl_milliseconds)
            for name in names:  # a chat's running stream is its latest, whoever wrote first
                unless_set = ["NX"] if name.once or log.ended else []
                commands.append(
                    ["SET", hashed_key("name", name.text), log.id, "PX", ttl, *unless_set]
                )
            if batch.is_counted and not log.ended:
                open_set, member = self._membership(log)
                commands += ["SADD", open_set, member], ["EXPIRE", open_set, "86400"]
        await self._run(commands)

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
