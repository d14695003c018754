"""The load client: one request a connection.

While a load runs it only notes each read and its time. HTTP, SSE and JSON are decoded afterwards,
so a subject's output format costs the measurement nothing.
"""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from typing import cast

import httptools

from benchmarks.provider import LOOPBACK
from benchmarks.wires import elapsed_ms, now

_ID = re.compile(rb"^id: (.+)$", re.MULTILINE)


def http_request(method: str, path: str, headers: Mapping[str, str], body: bytes = b"") -> bytes:
    lines = [
        f"{method} {path} HTTP/1.1",
        f"host: {LOOPBACK}",
        "connection: close",
        "content-type: application/json",
        f"content-length: {len(body)}",
        *(f"{name}: {value}" for name, value in headers.items()),
    ]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


@dataclass(frozen=True, slots=True)
class Event:
    arrived: int
    id: str
    data: str


class Exchange(asyncio.Protocol):
    """A request, and as much of its response as has come."""

    def __init__(self, request: bytes) -> None:
        self.request = request
        self.reads: list[tuple[int, bytes]] = []
        self.answered = asyncio.Event()
        self.closed = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.sent = now()
        self.transport.write(self.request)

    def data_received(self, data: bytes) -> None:
        self.reads.append((now(), data))
        self.answered.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    @property
    def raw(self) -> bytes:
        return b"".join(data for _, data in self.reads)

    @property
    def status(self) -> int | None:
        return int(self.reads[0][1].split(maxsplit=2)[1]) if self.reads else None

    @property
    def wait_ms(self) -> float:
        """From the request to the first byte of the response."""
        return elapsed_ms(self.sent, self.reads[0][0])

    def has_header(self, name: str) -> bool:
        head, _, _ = self.raw.partition(b"\r\n\r\n")
        return f"\r\n{name}:".encode() in head.lower()

    @property
    def last_event_id(self) -> str | None:
        """That of the last whole event, without the cost of decoding them all."""
        whole, _, _ = self.body.rpartition(b"\n\n")
        ids = _ID.findall(whole)
        return ids[-1].decode() if ids else None

    @property
    def body(self) -> bytes:
        body = _Body()
        httptools.HttpResponseParser(body).feed_data(self.raw)
        return b"".join(body.pending)

    def events(self) -> Iterator[Event]:
        """The whole SSE events received, each timed by the read that completed it."""
        body = _Body()
        parser = httptools.HttpResponseParser(body)
        for arrived, data in self.reads:
            parser.feed_data(data)
            for frame in body.take_frames():
                lines = (line.partition(":") for line in frame.decode().splitlines())
                fields = {name: value.strip() for name, _, value in lines}
                if "data" in fields:
                    yield Event(arrived, fields.get("id", ""), fields["data"])


class _Body:
    def __init__(self) -> None:
        self.pending: list[bytes] = []

    def on_body(self, body: bytes) -> None:
        self.pending.append(body)

    def take_frames(self) -> list[bytes]:
        *frames, rest = b"".join(self.pending).replace(b"\r\n", b"\n").split(b"\n\n")
        self.pending = [rest]
        return frames


@asynccontextmanager
async def sending(port: int, exchange: Exchange, *, narrow: bool = False) -> AsyncIterator[None]:
    """Sends the request, and hangs up on the way out.

    A `narrow` connection has the small buffers of a poor link, so the server soon feels a stall.
    """
    loop = asyncio.get_running_loop()
    with closing(socket.socket()) as sock:
        sock.setblocking(False)
        if narrow:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 * 1024)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        await loop.sock_connect(sock, (LOOPBACK, port))
        await loop.create_connection(lambda: exchange, sock=socket.socket(fileno=sock.detach()))
    try:
        yield
    finally:
        exchange.transport.abort()


async def fetch(port: int, request: bytes) -> Exchange:
    exchange = Exchange(request)
    async with sending(port, exchange):
        await exchange.closed.wait()
    return exchange
