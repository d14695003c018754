"""redis-py's client, with exchanges that can be given up, and commands that go together."""

import asyncio
from collections import deque
from typing import Any, NamedTuple

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import parse_url

from gateway.core.patience import expire, patient_timeout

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
        async with patient_timeout(_GIVE_UP_SECONDS) as timeout:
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


class GatheringClient(Client):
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
