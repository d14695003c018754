"""The scripted provider: answers each request with the script that its prompt names.

It shares a process with the load client, so both read one clock and the client can compare what
arrived with what was sent. Paced streams keep to a fixed schedule and are spread evenly over the
interval, as independent generations would be.
"""

import asyncio
import re
import socket
import struct
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, cast

import httptools

from benchmarks.wires import ARGUMENTS_CLOSE, ARGUMENTS_OPEN, FRAMES, TOKEN, Content, Wire, now

LOOPBACK = "127.0.0.1"
GOLDEN_RATIO = 0.6180339887  # its multiples spread evenly over [0, 1), however many there are

_PROMPT = re.compile(rb"Play script (\d+)")
_TAIL_BYTES = 4096  # the prompt is the last message, so a long history need not be searched
OK = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\ncontent-length: 0\r\n\r\n"
END_OF_BODY = b"0\r\n\r\n"

Mishap = Literal["cut", "reset", "stall", "5xx", "5xx once"]


@dataclass(frozen=True)
class Script:
    tokens: int
    interval_seconds: float = 0
    wire: Wire = "openai-chat"
    content: Content = "text"
    tokens_a_write: int = 1
    linger_seconds: float = 0  # between the last token and the closing frames
    mishap: Mishap | None = None  # a cut, reset or stall takes the place of the closing frames


@dataclass
class Generation:
    """One playing of a script, and the record of what it sent."""

    number: int
    script: Script
    tokens_left: int
    requests: int = 0
    send_times: list[int] = field(default_factory=list)
    started: asyncio.Event = field(default_factory=asyncio.Event)
    cancelled: asyncio.Event = field(default_factory=asyncio.Event)  # hung up on before its end

    @property
    def prompt(self) -> str:
        return f"Play script {self.number}."

    @property
    def answer(self) -> str:
        """The text or raw arguments that a client should end up with."""
        tokens = "".join(TOKEN % time for time in self.send_times)
        return (
            ARGUMENTS_OPEN + tokens + ARGUMENTS_CLOSE if self.script.content == "tool" else tokens
        )


class Provider:
    url: str

    def __init__(self) -> None:
        self.generations: dict[int, Generation] = {}
        self.connections: set[_Connection] = set()
        self._numbers = count()

    @contextmanager
    def expecting(self, script: Script) -> Iterator[Generation]:
        number = next(self._numbers)
        self.generations[number] = Generation(number, script, script.tokens)
        try:
            yield self.generations[number]
        finally:
            del self.generations[number]

    def close_idle_connections(self) -> None:
        for connection in list(self.connections):
            if not connection.busy:
                connection.transport.close()


@asynccontextmanager
async def fake_provider() -> AsyncIterator[Provider]:
    provider = Provider()
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Connection(provider), LOOPBACK, 0, backlog=4096)
    provider.url = f"http://{LOOPBACK}:{server.sockets[0].getsockname()[1]}"
    try:
        yield provider
    finally:
        server.close()
        for connection in list(provider.connections):
            connection.transport.abort()


class _Connection(asyncio.Protocol):
    def __init__(self, provider: Provider) -> None:
        self.busy = False
        self._provider = provider
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpRequestParser(self)
        self._tail = b""
        self._writable = True
        self._held = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._provider.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._provider.connections.discard(self)
        if self.busy:
            self._generation.cancelled.set()

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        if self._held:
            self._held = False
            self._loop.call_soon(self._send_tokens)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._tail = (self._tail + body[-_TAIL_BYTES:])[-_TAIL_BYTES:]

    def on_message_complete(self) -> None:
        prompt = _PROMPT.search(self._tail)
        self._tail = b""
        self._keep_alive = self._parser.should_keep_alive()
        generation = self._provider.generations.get(int(prompt[1])) if prompt else None
        if generation is None:
            self._end_response(_UNAVAILABLE)
            return
        generation.requests += 1
        mishap = generation.script.mishap
        if mishap == "5xx" or (mishap == "5xx once" and generation.requests == 1):
            self._end_response(_UNAVAILABLE)
        else:
            self._start(generation)

    def _start(self, generation: Generation) -> None:
        script = generation.script
        self.busy = True
        self._generation = generation
        self._frames = FRAMES[script.wire, script.content]
        self.transport.write(OK + self._frames.opening)
        generation.started.set()
        self._due = self._loop.time()
        if interval := script.interval_seconds:
            self._due += (generation.number * GOLDEN_RATIO * interval - self._due) % interval
        self._schedule()

    def _schedule(self) -> None:
        if interval := self._generation.script.interval_seconds:
            self._loop.call_at(self._due, self._send_tokens)
            self._due += interval
        else:
            self._loop.call_soon(self._send_tokens)

    def _send_tokens(self) -> None:
        if self.transport.is_closing():
            return
        if not self._writable:
            self._held = True
            return
        generation, token = self._generation, self._frames.token
        times = [
            now() for _ in range(min(generation.script.tokens_a_write, generation.tokens_left))
        ]
        self.transport.write(b"".join([token % time for time in times]))
        generation.send_times += times
        generation.tokens_left -= len(times)
        if generation.tokens_left:
            self._schedule()
        else:
            self._loop.call_later(generation.script.linger_seconds, self._finish)

    def _finish(self) -> None:
        if self.transport.is_closing():
            return
        match self._generation.script.mishap:
            case "stall":
                pass
            case "cut":
                self._end_response(END_OF_BODY)
            case "reset":
                no_linger = struct.pack("ii", 1, 0)
                sock = self.transport.get_extra_info("socket")
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
                self.transport.abort()
            case _:
                self._end_response(self._frames.closing + END_OF_BODY)

    def _end_response(self, last_bytes: bytes) -> None:
        self.busy = False
        self.transport.write(last_bytes)
        if not self._keep_alive:
            self.transport.close()
