"""The connections to Redis, and the judgement of whether it is there.

A slow answer is no sign of an outage: a long stream takes seconds on a slow link, and a busy
process reads its answers late. So only the lease's renewal, which is tiny and never queues, has a
short timeout. When that or any command fails, the link is down, and every exchange that is under
way is given up at once.
"""

import asyncio
import math
import secrets
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import parse_url

from gateway.model.errors import Code, GatewayError
from gateway.storage.redis.keys import key
from gateway.telemetry.logs import logger
from gateway.util.timeouts import expire, lag_tolerant_timeout

_GIVE_UP_SECONDS = 30  # for one connection that is dead while the others work
_COMMANDS_A_TRIP = 500


class Client(Redis):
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
    args: tuple[Any, ...]
    options: dict[str, Any]
    reply: asyncio.Future[Any]


class PipeliningClient(Client):
    """Sends all the commands that are waiting in one round trip.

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


LEASE_SECONDS = 13
ANSWER_SECONDS = 3

_REQUEST_CONNECTIONS = 12  # the rate limit's library takes one for each command
_LOOP_CONNECTIONS = 4  # one for each of the store's loops


class RedisConnection:
    def __init__(self, url: str) -> None:
        self.replica = secrets.token_urlsafe(9)
        self.is_up = True
        self.changed_at = -math.inf
        self.redis = PipeliningClient(url, _REQUEST_CONNECTIONS)
        """For clients' requests. While the link is down it fails at once."""
        self.for_loops = Client(url, _LOOP_CONNECTIONS)
        """For the store's loops, which a burst of requests must not hold up."""

    @property
    def steady_seconds(self) -> float:
        """How long the link has been up, or down."""
        return time.monotonic() - self.changed_at

    @contextmanager
    def watching_for_outage(self) -> Iterator[None]:
        """Turns a failure of Redis into `is_up = False`."""
        try:
            yield
        except (exceptions.RedisError, OSError) as error:
            if self.is_up:
                self._set_up(is_up=False)
                self.redis.give_up_exchanges()
                self.for_loops.give_up_exchanges()
                logger.warning("redis unreachable", reason=str(error)[:200] or "no answer")

    def came_up(self) -> None:
        self._set_up(is_up=True)
        logger.info("redis is back")

    async def renew_lease(self) -> bool:
        """Returns whether the lease was still there."""
        async with lag_tolerant_timeout(ANSWER_SECONDS):
            lease = key("replica", self.replica)
            return await self.for_loops.set(lease, "", ex=LEASE_SECONDS, get=True) is not None

    async def ping(self) -> None:
        async with lag_tolerant_timeout(ANSWER_SECONDS):
            await self.for_loops.ping()

    async def disconnect(self) -> None:
        await self.redis.connection_pool.disconnect()
        await self.for_loops.connection_pool.disconnect()

    def _set_up(self, *, is_up: bool) -> None:
        self.is_up, self.changed_at = is_up, time.monotonic()
        self.redis.is_refusing = not is_up


def unreachable() -> GatewayError:
    return GatewayError(Code.UNAVAILABLE, "the stream store cannot be reached just now; try again")
