"""The back end for several machines: streams in Redis. `storage/redis/keys.py` lists the keys.

Each exchange is one script, so it is atomic and takes one round trip. A stream's records are in a
Redis stream, a batch to an entry, whose id is `<records so far>-<1 if it has ended, else 0>`. An
entry has the field `frames`, and the first one also has `header`. A batch is taken only if it
follows directly on what Redis has, so a repeated or lost write is put right by the next.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from redis.asyncio import Redis

from gateway.model.limits import MIB
from gateway.storage.health import UnreachableError
from gateway.storage.redis.connection import ANSWER_SECONDS, RedisConnection
from gateway.storage.redis.keys import PREFIX, key
from gateway.streams.backends.base import (
    KEPT_FOR_READERS_SECONDS,
    LEASE_SECONDS,
    STOP,
    Batch,
    Chunk,
    Claim,
    DuplicateRequestError,
    Outcome,
    StoredStream,
    too_many_open,
)
from gateway.streams.header import Header
from gateway.streams.listing import Listed, StreamQuery
from gateway.util import jsonio
from gateway.util.clock import Clock
from gateway.util.digests import digest
from gateway.util.jsonio import JsonObject
from gateway.util.lag_tolerant_timers import lag_tolerant_timeout

_REPLY_BYTES = 2 * MIB
_FEWEST_ENTRIES, _MOST_ENTRIES = 2, 128
_LABEL_LENGTH = 16

# Every script begins with this. Its own arguments are the JSON in ARGV[3], and any bytes after it.
_COMMON = f"""
local replica, now, given = ARGV[1], tonumber(ARGV[2]), cjson.decode(ARGV[3])
local A_DAY, FOR_READERS, STOP = 86400000, {KEPT_FOR_READERS_SECONDS * 1000}, '{STOP}'
local function key(kind, name) return '{PREFIX}:' .. kind .. ':' .. name end
local function exists(name) return redis.call('EXISTS', name) == 1 end
local function keep_for(name, ttl)
    if redis.call('PTTL', name) < ttl then redis.call('PEXPIRE', name, ttl) end
end
local function length_of(id)
    local last = redis.call('XREVRANGE', key('stream', id), '+', '-', 'COUNT', 1)[1]
    local length, ended = string.match(last and last[1] or '0-0', '(%d+)-(%d)')
    return tonumber(length), ended == '1'
end
local function header_of(id)
    local first = redis.call('XRANGE', key('stream', id), '-', '+', 'COUNT', 1)[1]
    return first and first[2][4]
end
local function assign(id, owner, ttl)
    local earlier = redis.call('HGET', key('state', id), 'owner')
    if earlier then redis.call('SREM', key('running', earlier), id) end
    redis.call('HSET', key('state', id), 'owner', owner)
    redis.call('SADD', key('running', owner), id)
    redis.call('SADD', key('index', 'owners'), owner)
    keep_for(key('running', owner), ttl)
    keep_for(key('index', 'owners'), ttl)
end
"""

_WRITING = """
local ALL, RUNNING = key('index', 'all'), key('index', 'running')
local EXPIRIES = key('index', 'expiries')

local function create(id, epoch, update)
    redis.call('HSET', key('state', id), 'epoch', epoch)
    assign(id, replica, update.ttl)
    local ttl = update.ttl + A_DAY
    for _, name in ipairs(update.unique) do
        local holder = redis.call('GET', key('name', name))
        if not (holder and exists(key('stream', holder))) then
            redis.call('SET', key('name', name), id, 'PX', ttl)
        end
    end
    -- Several replicas may each have a stream of one chat, and its name is the last one's.
    for _, name in ipairs(update.names) do
        local since = key('name', name) .. ':since'
        if tonumber(update.started_at) >= tonumber(redis.call('GET', since) or 0) then
            redis.call('SET', key('name', name), id, 'PX', ttl)
            redis.call('SET', since, update.started_at, 'PX', ttl)
        end
    end
    if update.caller then
        redis.call('SADD', key('open', update.caller), id)
        redis.call('PEXPIRE', key('open', update.caller), A_DAY)
    end
    redis.call('ZADD', ALL, 0, update.listed)
    redis.call('ZADD', RUNNING, 0, update.listed)
    for _, listed in ipairs(redis.call('ZRANGEBYSCORE', EXPIRIES, 0, now, 'LIMIT', 0, 10)) do
        for _, index in ipairs({ALL, RUNNING, EXPIRIES}) do redis.call('ZREM', index, listed) end
    end
end

local function finish(id, update)
    redis.call('UNLINK', key('job', id))
    redis.call('SREM', key('running', replica), id)
    redis.call('ZREM', RUNNING, update.listed)
    if update.caller then redis.call('SREM', key('open', update.caller), id) end
    for _, name in ipairs(update.unique) do
        redis.call('PEXPIRE', key('name', name), update.ttl + FOR_READERS)
    end
end

local function write(batch, frames, spec)
    local id, epoch, _, length, update = unpack(batch)
    local entry_id = length .. (update and update.ends and '-1' or '-0')
    if update and update.header then
        redis.call('XADD', key('stream', id), entry_id, 'frames', frames, 'header', update.header)
        create(id, epoch, update)
    elseif frames ~= '' then
        redis.call('XADD', key('stream', id), entry_id, 'frames', frames)
    end
    if not update then return length end
    if spec then redis.call('HSET', key('job', id), 'spec', spec) end
    for _, checkpoint in ipairs(update.checkpoints) do
        redis.call('HSET', key('job', id), unpack(checkpoint))
    end
    redis.call('HSET', key('state', id), 'summary', update.summary, 'written_at', now)
    redis.call('ZADD', EXPIRIES, now + update.ttl, update.listed)
    for _, kind in ipairs({'stream', 'state', 'job'}) do
        redis.call('PEXPIRE', key(kind, id), update.ttl)
    end
    for _, name in ipairs({ALL, RUNNING, EXPIRIES, key('running', replica), key('index', 'owners')})
    do keep_for(name, update.ttl) end
    if update.hands_over then assign(id, '', update.ttl) end
    if update.ends then finish(id, update) end
    return update.ends and 'ended' or length
end
"""

# A stream that expired without an ending stays in its caller's set. Such streams are looked for
# only when the set is full, and only in a sample of it.
_CREATE = f"""{_WRITING}
local update = given[5]
for _, name in ipairs(update.unique) do
    local holder = redis.call('GET', key('name', name))
    if holder and exists(key('stream', holder)) then return 'taken' end
end
if update.caller then
    local open = key('open', update.caller)
    if redis.call('SCARD', open) >= update.max_open then
        for _, id in ipairs(redis.call('SRANDMEMBER', open, 64)) do
            if not exists(key('state', id)) then redis.call('SREM', open, id) end
        end
        if redis.call('SCARD', open) >= update.max_open then return 'full' end
    end
end
write(given, ARGV[4], ARGV[5])
"""

_APPEND = f"""{_WRITING}
local function append(batch, frames)
    local id, epoch, first, _, update = unpack(batch)
    local stored_epoch = tonumber(redis.call('HGET', key('state', id), 'epoch'))
    if stored_epoch and stored_epoch ~= epoch then return 'fenced' end
    local length, has_ended = length_of(id)
    if has_ended then return 'ended' end
    if update and update.header then
        redis.call('UNLINK', key('stream', id), key('job', id))
    elseif not stored_epoch or length == 0 then
        return 'missing'
    elseif length ~= first then
        if length < first then redis.call('UNLINK', key('job', id)) end
        return length
    end
    return write(batch, frames)
end
local outcomes = {{}}
for i, batch in ipairs(given) do outcomes[i] = append(batch, ARGV[3 + i]) end
return outcomes
"""

_DELETE = """
for _, id in ipairs(given) do
    if redis.call('HGET', key('state', id), 'owner') == replica then
        redis.call('UNLINK', key('stream', id), key('state', id), key('job', id))
        redis.call('SREM', key('running', replica), id)
    end
end
"""

# If our own lease is missing, Redis has just restarted empty, and the others' leases are about to
# be written again.
_CLAIM = """
local claims, known = {}, {}
if not exists(key('replica', replica)) then return claims end
for _, id in ipairs(given.running_here or {}) do known[id] = true end
local function claim(id, owner)
    local state = key('state', id)
    if not exists(state) then return redis.call('SREM', key('running', owner), id) end
    assign(id, replica, redis.call('PTTL', state))
    local epoch = redis.call('HINCRBY', state, 'epoch', 1)
    local crashes = redis.call('HINCRBY', state, 'crashes', owner == '' and 0 or 1)
    local idle = now - (redis.call('HGET', state, 'written_at') or now)
    known[id] = true
    table.insert(claims, {id, epoch, crashes, owner == '' and 1 or 0, idle})
end
for _, owner in ipairs(redis.call('SMEMBERS', key('index', 'owners'))) do
    local is_gone = owner == '' or (given.trusts_leases and not exists(key('replica', owner)))
    if is_gone or (owner == replica and given.running_here) then
        for _, id in ipairs(redis.call('SMEMBERS', key('running', owner))) do
            if #claims == given.limit then return claims end
            if owner ~= replica or not known[id] then claim(id, owner) end
        end
        if not exists(key('running', owner)) then
            redis.call('SREM', key('index', 'owners'), owner)
        end
    end
end
return claims
"""

# An earlier release kept no state beside a stream. One that it left without an ending is given
# some here, so that it is claimed and ended like any other.
_ADOPTING = """
local function adopt(id)
    local header = not exists(key('state', id)) and header_of(id)
    if header and not select(2, length_of(id)) then
        local owner = cjson.decode(header).replica or ''
        if not exists(key('replica', owner)) then
            local ttl = math.max(FOR_READERS, redis.call('PTTL', key('stream', id)))
            assign(id, '', ttl)
            redis.call('PEXPIRE', key('state', id), ttl)
        end
    end
end
"""

_LOOK = f"""{_ADOPTING}
local header, length, has_ended = header_of(given), length_of(given)
if not header then return false end
adopt(given)
local state = redis.call('HMGET', key('state', given), 'stopped', 'summary')
return {{header, length, has_ended, state[1], state[2]}}
"""

_KEEP = f"""{_ADOPTING}
for _, id in ipairs(given.slow) do keep_for(key('stream', id), FOR_READERS) end
local gone = {{}}
for _, id in ipairs(exists(key('replica', replica)) and given.all or {{}}) do
    if exists(key('stream', id)) then adopt(id) else table.insert(gone, id) end
end
return gone
"""

_SEND = """
local posts = {[replica] = {}}  -- even an empty one ends our own wait for the inbox
for id, message in pairs(given) do
    local owner = redis.call('HGET', key('state', id), 'owner')
    if owner and message == STOP then redis.call('HSET', key('state', id), 'stopped', 1) end
    if owner and owner ~= '' then
        posts[owner] = posts[owner] or {}
        posts[owner][id] = message
    end
end
for owner, messages in pairs(posts) do
    local inbox = key('inbox', owner)
    redis.call('XADD', inbox, 'MAXLEN', '~', 10000, '*', 'messages', cjson.encode(messages))
    redis.call('EXPIRE', inbox, 60)
end
"""

# A member of the index is a stream's cursor and then its labels. One call looks at a bounded number
# of them, and answers with what it found and with where the next call is to go on.
_LIST = """
local running = key('index', 'running')
local index = given.state == 'running' and running or key('index', 'all')
local members = redis.call('ZREVRANGEBYLEX', index, '(' .. given.before, '-', 'LIMIT', 0, 2000)
local found = {}
for _, member in ipairs(members) do
    local matches = true
    for _, label in ipairs(given.labels) do
        matches = matches and string.find(member, label, 1, true)
    end
    local has_ended = matches and not redis.call('ZSCORE', running, member)
    if matches and (has_ended or given.state ~= 'ended') then
        local cursor, id = string.match(member, '^(%d+%-(%S+))')
        local summary = redis.call('HGET', key('state', id), 'summary')
        if summary then table.insert(found, {cursor, has_ended, summary}) end
        if #found == given.limit then return {found, false} end
    end
end
return {found, #members == 2000 and members[#members]}
"""


class RedisBackend:
    """The `Backend` that replicas share."""

    is_embedded = False
    write_interval_seconds = 0.01

    def __init__(self, connection: RedisConnection, clock: Clock) -> None:
        self.replica = connection.replica
        self.health = self._connection = connection
        self._for_requests, self._for_loops = connection.redis, connection.for_loops
        self._clock = clock
        self._entries_a_stream = _FEWEST_ENTRIES
        self._followed: set[str] = set()
        self._scripts = {
            body: connection.redis.register_script(_COMMON + body)
            for body in (_CREATE, _APPEND, _DELETE, _CLAIM, _LOOK, _KEEP, _SEND, _LIST)
        }

    async def connect(self) -> None:
        await self._connection.connect()

    def came_up(self) -> None:
        self._connection.came_up()

    async def renew_lease(self) -> bool:
        with self._connection.raising_outage():
            async with lag_tolerant_timeout(ANSWER_SECONDS):
                lease = key("replica", self.replica)
                return await self._for_loops.set(lease, "", ex=LEASE_SECONDS, get=True) is not None

    async def maintain(self) -> None:
        """Do nothing, since Redis expires its keys by itself."""

    async def aclose(self) -> None:
        if self._connection.is_up:
            with suppress(UnreachableError), self._connection.raising_outage():
                async with lag_tolerant_timeout(ANSWER_SECONDS):
                    await self._for_loops.delete(key("replica", self.replica))
        await self._connection.disconnect()

    async def create(self, start: Batch, spec: bytes | None) -> None:
        blobs = b"".join(start.records), *([spec] if spec else [])
        refusal = await self._run(self._for_requests, _CREATE, _described(start), *blobs)
        if refusal == b"taken":
            raise DuplicateRequestError
        if refusal == b"full":
            raise too_many_open(start.header.max_open or 0)

    async def append(self, batches: Sequence[Batch]) -> list[Outcome]:
        frames = (b"".join(batch.records) for batch in batches)
        outcomes = await self._run(self._for_loops, _APPEND, [*map(_described, batches)], *frames)
        return [outcome if isinstance(outcome, int) else outcome.decode() for outcome in outcomes]

    async def sync(self) -> None:
        """Do nothing, since Redis's own settings decide what reaches its disk."""

    async def forbid_takeover(self, stream_id: str, epoch: int) -> bool:
        return False  # other replicas may reach the Redis that we cannot

    async def delete(self, stream_ids: Sequence[str]) -> None:
        await self._run(self._for_loops, _DELETE, stream_ids)

    async def claim(
        self, limit: int, running_here: Collection[str] | None, *, trusts_leases: bool
    ) -> list[Claim]:
        given = {"limit": limit, "running_here": running_here is not None and list(running_here)}
        rows = await self._run(self._for_loops, _CLAIM, given | {"trusts_leases": trusts_leases})
        return [
            Claim(stream_id.decode(), epoch, crashes, bool(was_handed_over), idle / 1000)
            for stream_id, epoch, crashes, was_handed_over, idle in rows
        ]

    async def load_job(self, stream_id: str) -> tuple[bytes | None, list[bytes]]:
        with self._connection.raising_outage():
            fields: Any = await self._for_requests.hgetall(key("job", stream_id))
        spec = fields.pop(b"spec", None)
        return spec, [fields[number] for number in sorted(fields, key=int)]

    async def look(self, stream_id: str) -> StoredStream | None:
        if (found := await self._run(self._for_requests, _LOOK, stream_id)) is None:
            return None
        header, length, has_ended, is_stopped, summary = found
        flags = bool(has_ended), bool(is_stopped)
        return StoredStream(Header.decode(stream_id, header), length, *flags, summary)

    async def resolve(self, digests: Sequence[str]) -> str | None:
        with self._connection.raising_outage():
            found: Any = await self._for_requests.mget([key("name", name) for name in digests])
        return next((stream_id.decode() for stream_id in found if stream_id), None)

    async def read(self, stream_id: str, start: int) -> list[Chunk]:
        with self._connection.raising_outage():
            name, first = key("stream", stream_id), f"{start + 1}-0"
            return _chunks(await self._for_requests.xrange(name, first, count=_MOST_ENTRIES))

    async def follow(
        self, starts: Mapping[str, int], wait_seconds: float
    ) -> tuple[dict[str, list[Chunk]], list[tuple[str, str]]]:
        if starts.keys() - self._followed:  # a new stream may have a long backlog of large entries
            self._entries_a_stream = min(self._entries_a_stream, _MOST_ENTRIES // len(starts) or 1)
        self._followed = set(starts)
        inbox = key("inbox", self.replica)
        cursors: Any = {key("stream", stream_id): f"{n}-0" for stream_id, n in starts.items()}
        cursors[inbox] = "0-0"  # a message is deleted once it has been read
        with self._connection.raising_outage():
            count, milliseconds = self._entries_a_stream, round(wait_seconds * 1000)
            replies: Any = await self._for_loops.xread(cursors, count, milliseconds)
            entries = {name.decode(): found for name, found in replies}
            if posts := dict(entries.pop(inbox, ())):
                await self._for_loops.xdel(inbox, *posts)
        chunks = {name.rpartition(":")[2]: _chunks(found) for name, found in entries.items()}
        self._adjust_reads([len(chunk.records) for found in chunks.values() for chunk in found])
        messages = (dict(jsonio.loads(fields[b"messages"])) for fields in posts.values())
        return chunks, [pair for post in messages for pair in post.items()]

    async def send(self, messages: Mapping[str, str]) -> None:
        await self._run(self._for_requests, _SEND, messages)

    async def keep(self, stream_ids: Sequence[str], slow_ids: Sequence[str]) -> list[str]:
        gone = await self._run(self._for_requests, _KEEP, {"all": stream_ids, "slow": slow_ids})
        return [stream_id.decode() for stream_id in gone]

    async def list_streams(self, query: StreamQuery) -> list[Listed]:
        given = {"state": query.state, "labels": _labels(query.key, query.subject, query.model)}
        listed: list[Listed] = []
        before = query.before
        while before:
            page = {"before": before, "limit": query.limit - len(listed)}
            found, last = await self._run(self._for_requests, _LIST, given | page)
            listed += (Listed(cursor.decode(), bool(ended), data) for cursor, ended, data in found)
            before = last and last.decode()
        return listed

    def _adjust_reads(self, sizes: list[int]) -> None:
        """Choose how many entries to read next. An entry holds one token or a thousand."""
        wanted = self._entries_a_stream * 2
        if sum(sizes) > _REPLY_BYTES:
            wanted = self._entries_a_stream // 2
        self._entries_a_stream = max(_FEWEST_ENTRIES, min(wanted, _MOST_ENTRIES))

    async def _run(self, client: Redis, body: str, given: object, *blobs: bytes) -> Any:
        arguments: Any = self.replica, round(self._clock.now() * 1000), jsonio.dumps(given), *blobs
        with self._connection.raising_outage():
            return await self._scripts[body]([], arguments, client)


def _described(batch: Batch) -> list[object]:
    """Describe a batch to a script. Lua takes JSON's false for nothing, but not its null."""
    header, update = batch.header, batch.update
    fields: JsonObject | bool = False
    if update:
        labels = _labels(header.owner.key_name, header.subject, header.model)
        fields = {
            "summary": update.summary.decode(),
            "ttl": round(update.ttl_seconds * 1000),
            "checkpoints": [[number, entry.decode()] for number, entry in update.checkpoints],
            "header": update.creates and header.encode().decode(),
            "ends": update.ends,
            "hands_over": update.hands_over,
            "listed": header.cursor + "".join(labels),
            "started_at": repr(header.started_at),
            "unique": [name.text for name in header.lookup_keys if name.is_unique],
            "names": [name.text for name in header.lookup_keys if not name.is_unique],
            "caller": bool(header.max_open) and digest(header.owner.caller_id),
            "max_open": header.max_open,
        }
    return [header.id, batch.epoch, batch.first, batch.end, fields]


def _labels(key_name: str | None, subject: str | None, model: str | None) -> list[str]:
    """Return the texts by which the index of streams is filtered."""
    labels = {"k": key_name, "s": subject, "m": model}
    return [
        f" {kind}:{digest(text)[:_LABEL_LENGTH]}"
        for kind, text in labels.items()
        if text is not None
    ]


def _chunks(entries: Any) -> list[Chunk]:
    ids = (entry_id.split(b"-") for entry_id, _ in entries)
    return [
        Chunk(int(end), ends == b"1", fields[b"frames"])
        for (end, ends), (_, fields) in zip(ids, entries, strict=True)
    ]
