"""The connections to Redis, and the judgement of whether it is there.

A slow answer is no sign of an outage: a long stream takes seconds on a slow link, and a busy
process reads its answers late. So only the lease's renewal, which is tiny and never queues, has a
short timeout. When that or any command fails, Redis is down, and every exchange that is under
way is given up at once.
"""

import asyncio
import secrets
from collections import deque
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any, NamedTuple

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import parse_url

from gateway.model.errors import ConfigError
from gateway.storage.health import Health, UnreachableError
from gateway.storage.redis.keys import key
from gateway.telemetry.logs import logger
from gateway.util.clock import SYSTEM_CLOCK, Clock
from gateway.util.lag_tolerant_timers import expire, lag_tolerant_timeout

ANSWER_SECONDS = 3

_GIVE_UP_SECONDS = 30  # for one connection that is dead while the others work
_COMMANDS_A_TRIP = 500
_REQUEST_CONNECTIONS = 2
_LOOP_CONNECTIONS = 5  # one for each of the store's loops
_IN_CLUSTER_MODE = (
    "streams.store: this Redis is in cluster mode, which the gateway does not support; "
    "use one with cluster mode disabled"
)


class Client(Redis):
    """A Redis client whose exchanges can all be given up at once."""

    def __init__(self, url: str, connections: int) -> None:
        options: dict[str, Any] = {"socket_timeout": None, "socket_connect_timeout": None}
        options |= {**parse_url(url), "protocol": 2, "timeout": None}
        options["max_connections"] = connections
        super().__init__(connection_pool=BlockingConnectionPool(**options))
        self.auto_close_connection_pool = True
        self.is_refusing = False
        self._exchanges: set[asyncio.Timeout] = set()

    async def execute_command(self, *args: Any, **options: Any) -> Any:
        if self.is_refusing:
            raise exceptions.ConnectionError("Redis is away")
        async with lag_tolerant_timeout(_GIVE_UP_SECONDS) as timeout:
            self._exchanges.add(timeout)
            try:
                return await self._exchange(args, options)
            finally:
                self._exchanges.remove(timeout)

    def give_up_exchanges(self) -> None:
        for timeout in self._exchanges:
            expire(timeout)

    async def _exchange(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return await super().execute_command(*args, **options)  # type: ignore[no-untyped-call]


class _Command(NamedTuple):
    """A command that is waiting to be sent."""

    args: tuple[Any, ...]
    options: dict[str, Any]
    reply: asyncio.Future[Any]


class PipeliningClient(Client):
    """A client that sends all the commands that are waiting in one round trip.

    A round trip takes several turns of the loop. With a connection for each command, a full core
    would serve a few dozen a second, and a burst of requests would queue without end.
    """

    def __init__(self, url: str, connections: int) -> None:
        super().__init__(url, connections)
        self._waiting: deque[_Command] = deque()
        self._sender: asyncio.Task[None] | None = None

    def give_up_exchanges(self) -> None:
        super().give_up_exchanges()
        if self._sender:
            self._sender.cancel()
        self._sender = None

    async def _exchange(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append(_Command(args, options, reply))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_waiting())
        return await reply

    async def _send_waiting(self) -> None:
        while self._waiting:
            count = min(len(self._waiting), _COMMANDS_A_TRIP)
            taken = (self._waiting.popleft() for _ in range(count))
            await self._send([command for command in taken if not command.reply.cancelled()])

    async def _send(self, commands: list[_Command]) -> None:
        pipeline = self.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command.args, **command.options)
        try:
            results = await pipeline.execute(raise_on_error=False)
        except Exception as error:  # noqa: BLE001 - it is raised to each command's sender
            results = [error] * len(commands)
        for command, result in zip(commands, results, strict=True):
            if command.reply.cancelled():
                continue
            if isinstance(result, Exception):
                command.reply.set_exception(result)
            else:
                command.reply.set_result(result)


class RedisConnection(Health):
    """One process's connections to Redis."""

    def __init__(self, url: str, clock: Clock = SYSTEM_CLOCK) -> None:
        super().__init__(clock)
        self.replica = secrets.token_urlsafe(9)
        self.redis = PipeliningClient(url, _REQUEST_CONNECTIONS)
        """For clients' requests. While Redis is down it fails at once."""
        self.for_loops = Client(url, _LOOP_CONNECTIONS)
        """For the store's loops, which a burst of requests must not hold up."""

    @contextmanager
    def raising_outage(self) -> Iterator[None]:
        """Turn a failure of Redis into `UnreachableError`, and take the connection down."""
        try:
            yield
        except (exceptions.RedisError, OSError) as error:
            if self.is_up:
                self.set_up(is_up=False)
                self.redis.is_refusing = True
                self.redis.give_up_exchanges()
                self.for_loops.give_up_exchanges()
                logger.warning("redis unreachable", reason=str(error)[:200] or "no answer")
            raise UnreachableError from None

    @contextmanager
    def watching_for_outage(self) -> Iterator[None]:
        """Take the connection down if Redis fails in this block, and raise nothing."""
        with suppress(UnreachableError), self.raising_outage():
            yield

    def came_up(self) -> None:
        if not self.is_up:
            logger.info("redis is back")
        self.set_up(is_up=True)
        self.redis.is_refusing = False

    async def connect(self) -> None:
        """Connect anew, since after a failover old connections lead to the old primary."""
        with self.raising_outage():
            await self.disconnect()
            await _refuse_cluster(self.for_loops)

    async def disconnect(self) -> None:
        await self.redis.connection_pool.disconnect()
        await self.for_loops.connection_pool.disconnect()


async def check_server(url: str) -> None:
    """Raise `ConfigError` if this Redis will not do. One that is away may yet come."""
    with suppress(exceptions.RedisError, OSError):
        async with aclosing(Client(url, 1)) as client:
            await _refuse_cluster(client)


async def _refuse_cluster(client: Client) -> None:
    # Unlike INFO, this needs no further permission. A cluster refuses keys of two slots.
    try:
        async with lag_tolerant_timeout(ANSWER_SECONDS):
            await client.exists(key("probe", "a"), key("probe", "b"))
    except (exceptions.ClusterError, exceptions.ClusterCrossSlotError):
        raise ConfigError(_IN_CLUSTER_MODE) from None
