"""The connection to Redis, and the layout of what is kept there.

Every key starts with the format's version, and every key expires:

    gateway:v1:stream:<id>        a Redis stream of batches of SSE records
    gateway:v1:replica:<id>       a lease, which a replica renews for as long as it lives
    gateway:v1:inbox:<replica>    a Redis stream of Stop requests and reports of readers
    gateway:v1:open:<caller>      a set of "<replica> <stream>", for the concurrency limit
    gateway:v1:name:<name>        the id of the latest stream with that name
    gateway:v1:shelf:<name>       a value on the shelf; `shelved:` and `shelf-books:` account for it
    gateway:v1:rate:...           the request counts of the `limits` library

A batch's entry id is `<records so far>-<1 if the stream has ended, else 0>`. It has the field
`frames`, and the first one also has `header`. A batch is appended only if it follows directly on
what Redis holds, so a repeated write adds nothing and a stream can end only once.
"""

import hashlib
import math
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import RedisError

from gateway.core import jsonio
from gateway.core.errors import Code, GatewayError
from gateway.core.owner import Owner
from gateway.streams.log import Log
from gateway.streams.store import Name, NameTakenError, too_many_open
from gateway.telemetry.logs import logger

PREFIX = "gateway:v1"
LEASE_SECONDS = 8
ENDED = -1

_TIMEOUT_SECONDS = 3
_MAX_CONNECTIONS = 16

_APPEND = """
local held = {}
for i, key in ipairs(KEYS) do
    local first, entry_id, records, header, ttl = unpack(ARGV, 5 * i - 4, 5 * i)
    local last = redis.call('XREVRANGE', key, '+', '-', 'COUNT', 1)[1]
    local count, ended = string.match(last and last[1] or '0-0', '(%d+)-(%d)')
    if ended == '0' and count == first then
        if header ~= '' then
            redis.call('XADD', key, entry_id, 'frames', records, 'header', header)
        elseif records ~= '' then
            redis.call('XADD', key, entry_id, 'frames', records)
        end
        redis.call('PEXPIRE', key, ttl)
        count, ended = string.match(entry_id, '(%d+)-(%d)')
    end
    held[i] = ended == '1' and -1 or tonumber(count)
end
return held
"""

# A stream counts until it ends or its replica dies, so a crash leaves nothing to give back.
_CLAIM = """
local open, name = unpack(KEYS)
local prefix, replica, stream, limit, once = unpack(ARGV)
local function refuse(reason)
    redis.call('DEL', prefix .. ':stream:' .. stream)
    return reason
end
local holder = once == '1' and redis.call('GET', name)
if holder and redis.call('EXISTS', prefix .. ':stream:' .. holder) == 1 then
    return refuse('taken')
end
for _, member in ipairs(redis.call('SMEMBERS', open)) do
    local its_replica, its_stream = string.match(member, '(%S+) (%S+)')
    local its_key = prefix .. ':stream:' .. its_stream
    local last = redis.call('XREVRANGE', its_key, '+', '-', 'COUNT', 1)[1]
    local alive = redis.call('EXISTS', prefix .. ':replica:' .. its_replica) == 1
    if not (alive and last and string.sub(last[1], -2) == '-0') then
        redis.call('SREM', open, member)
    end
end
if limit ~= '' then
    if redis.call('SCARD', open) >= tonumber(limit) then
        return refuse('full')
    end
    redis.call('SADD', open, replica .. ' ' .. stream)
    redis.call('EXPIRE', open, 86400)
end
if name then
    redis.call('SET', name, stream, 'EX', 86400)
end
"""


class Batch(NamedTuple):
    log: Log
    first: int
    records: list[bytes]
    ends: bool
    ttl_seconds: float


class Mirror(Log):
    """A copy of a log that another replica writes."""

    def __init__(self, stream_id: str, header: bytes) -> None:
        fields = jsonio.loads(header)
        owner = Owner(fields["caller"], fields["token"], fields["capability"])
        super().__init__(stream_id, owner, fields["endingIfLost"])
        self.replica: str = fields["replica"]
        self.cursor = b"0-0"
        self.ownerless_since: float | None = None


def key(kind: str, name: str) -> str:
    return f"{PREFIX}:{kind}:{name}"


def hashed_key(kind: str, text: str) -> str:
    """A key of bounded length, for text that a client chose, such as a subject or a chat id."""
    return key(kind, digest(text))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def unreachable() -> GatewayError:
    return GatewayError(Code.UNAVAILABLE, "the stream store cannot be reached just now; try again")


class Link:
    def __init__(self, url: str) -> None:
        self.replica = secrets.token_urlsafe(9)
        self.is_up = True
        self.changed_at = -math.inf
        self.pool = BlockingConnectionPool.from_url(
            url,
            protocol=2,
            max_connections=_MAX_CONNECTIONS,
            timeout=_TIMEOUT_SECONDS,
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
        )
        self.redis = Redis.from_pool(self.pool)
        self._append = self.redis.register_script(_APPEND)
        self._claim = self.redis.register_script(_CLAIM)

    @contextmanager
    def watching_for_outage(self) -> Iterator[None]:
        """Turns a failure of Redis into `is_up = False`."""
        try:
            yield
        except (RedisError, OSError) as error:
            if self.is_up:
                self.is_up, self.changed_at = False, time.monotonic()
                logger.warning("redis unreachable", reason=str(error)[:200])

    def came_up(self) -> None:
        self.is_up, self.changed_at = True, time.monotonic()
        logger.info("redis is back")

    async def renew_lease(self) -> bool:
        """Returns whether the lease was still there."""
        lease = key("replica", self.replica)
        return await self.redis.set(lease, "", ex=LEASE_SECONDS, get=True) is not None

    async def append(self, batches: Sequence[Batch]) -> list[int]:
        """For each batch, how many records Redis now holds, or ENDED."""
        arguments: list[bytes | str | int] = []
        for log, first, records, ends, ttl_seconds in batches:
            entry_id = b"%d-%d" % (first + len(records), ends)
            header = b"" if first else self._header(log)
            arguments += first, entry_id, b"".join(records), header, round(ttl_seconds * 1000)
        held: list[int] = await self._append([key("stream", b.log.id) for b in batches], arguments)
        return held

    async def claim(self, log: Log, name: Name | None, max_open: int | None) -> None:
        """Name a stream that was just appended and count it, or else delete it and raise."""
        keys = [hashed_key("open", log.owner.caller_id)]
        if name:
            keys.append(hashed_key("name", name.text))
        once = int(name is not None and name.once)
        refusal = await self._claim(keys, [PREFIX, self.replica, log.id, max_open or "", once])
        if refusal:
            raise too_many_open(max_open) if max_open and refusal == b"full" else NameTakenError

    async def tell(self, messages: Sequence[tuple[str, dict[str, str]]]) -> None:
        """Post to replicas' inboxes."""
        pipeline = self.redis.pipeline()
        for replica, fields in messages:
            pipeline.xadd(key("inbox", replica), {**fields}, maxlen=10_000)  # type: ignore[dict-item]
            pipeline.expire(key("inbox", replica), 60)
        await pipeline.execute()

    def _header(self, log: Log) -> bytes:
        return jsonio.dumps(
            {
                "replica": self.replica,
                "caller": log.owner.caller_id,
                "token": log.owner.token_id,
                "capability": log.owner.capability_digest,
                "endingIfLost": log.ending_if_lost,
            }
        )
