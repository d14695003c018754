"""Clients in a closed loop: each asks again as soon as its answer has ended.

While the load runs they only note each read and its time. Tokens are picked out afterwards, so a
subject's output format costs the measurement nothing.

Reading every token as it comes would not fit on one core beside the provider. So a random sample
of the calls does, and gives the delays. The others read a few tokens at a time.
"""

import heapq
import random
import select
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle
from time import monotonic

import httptools

from benchmarks.client import Event
from benchmarks.dialects import CHAT, Dialect
from benchmarks.pacer import TOKENS_A_SECOND, prompt
from benchmarks.poller import Poller
from benchmarks.processes import BenchmarkError
from benchmarks.provider import LOOPBACK
from benchmarks.subjects import Server
from benchmarks.wires import STAMP, WORD, elapsed_ms, now

ANSWER_TOKENS = 300
ANSWER_SECONDS = ANSWER_TOKENS / TOKENS_A_SECOND
HISTORY = CHAT.history
JOINS_A_SECOND = 50  # each costs a TLS handshake, and a faster rush would reach into the window
RETRY_SECONDS = 1
TIMED_STREAMS = 100
UNTIMED_READ_BYTES = 2048

_TOKEN_BYTES = len(WORD % 0)


@dataclass
class Tally:
    """What reached the clients in one stretch of time."""

    tokens: int = 0
    delays_ms: list[float] = field(default_factory=list)  # of the timed calls' tokens
    refused: int = 0
    broken: int = 0


class Crowd:
    def __init__(self, poller: Poller, servers: Sequence[Server]) -> None:
        self.poller = poller
        self.tally = Tally()  # reads belong to whichever is here when they arrive
        self._size = 0
        self._rng = random.Random(0)
        self._servers = cycle(servers)
        self._usual = {server.port: _request(server, ANSWER_TOKENS) for server in servers}
        self._waiting: list[tuple[float, int]] = []  # a heap of when to ask, and for how much
        self._calls: list[_Call] = []

    def grow_to(self, size: int) -> float:
        """Newcomers' first answers are shortened so that they end evenly over an answer's length.

        The load is then steady as soon as the last has joined. Returns the seconds until then.
        """
        newcomers, self._size = size - self._size, size
        joining_seconds = newcomers / JOINS_A_SECOND
        for index in range(newcomers):
            share = (index + 1) / newcomers
            joins, ends = share * joining_seconds, joining_seconds + share * ANSWER_SECONDS
            self.ask_in(joins, round((ends - joins) * TOKENS_A_SECOND))
        return joining_seconds

    def ask_in(self, seconds: float, tokens: int = ANSWER_TOKENS) -> None:
        heapq.heappush(self._waiting, (monotonic() + seconds, tokens))

    def ask_due(self) -> None:
        while self._waiting and self._waiting[0][0] <= monotonic():
            _, tokens = heapq.heappop(self._waiting)
            server = next(self._servers)
            usual = tokens == ANSWER_TOKENS
            request = self._usual[server.port] if usual else _request(server, tokens)
            timed = self._rng.random() < TIMED_STREAMS / self._size
            self._calls.append(_Call(self, server, request, tokens, timed=timed))

    def fill_tallies(self) -> None:
        while self._calls:
            self._calls.pop().fill_tallies()


def _request(server: Server, tokens: int) -> bytes:
    return server.request([*server.workload.history, {"role": "user", "content": prompt(tokens)}])


class _Call:
    """One request, on a connection of its own."""

    def __init__(
        self, crowd: Crowd, server: Server, request: bytes, tokens: int, *, timed: bool
    ) -> None:
        self._crowd = crowd
        self._timed = timed
        self._server = server
        self._unsent = request
        self._tokens = tokens
        self._reads: list[tuple[Tally, int, bytes]] = []
        self._ended_in: Tally | None = None
        self._socket = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        if not timed:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, UNTIMED_READ_BYTES)
        with suppress(BlockingIOError):
            self._socket.connect((LOOPBACK, server.port))
        crowd.poller.watch(self._socket, self._write, select.EPOLLOUT)

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[self._socket.send(self._unsent) :]
        except ConnectionError:
            self._unsent = b""
        if not self._unsent:
            self._crowd.poller.watch(self._socket, self._read)

    def _read(self) -> None:
        try:
            data = self._socket.recv(65536)
        except ConnectionError:
            data = b""
        if data:
            self._reads.append((self._crowd.tally, now(), data))
            return
        self._ended_in = self._crowd.tally
        self._crowd.poller.hang_up(self._socket)
        self._crowd.ask_in(0 if self._has_status(200) else RETRY_SECONDS)

    def _has_status(self, status: int) -> bool:
        return bool(self._reads) and self._reads[0][2].startswith(b"HTTP/1.1 %d" % status)

    def fill_tallies(self) -> None:
        if self._has_status(200) and self._server.required_header not in self._reads[0][2]:
            raise BenchmarkError(f"a response lacks {self._server.required_header.decode()}")
        body = _Body(timed=self._timed)
        parser = httptools.HttpResponseParser(body)
        for body.tally, body.arrived, data in self._reads:
            parser.feed_data(data)
        if not self._ended_in:
            return
        if self._has_status(503):
            self._ended_in.refused += 1
        elif len(body.stamps) != self._tokens or not body.ends_well(self._server.dialect):
            self._ended_in.broken += 1


class _Body:
    """Adds each token to the tally of the read that brought it."""

    tally: Tally
    arrived: int

    def __init__(self, *, timed: bool) -> None:
        self._timed = timed
        self.stamps: set[bytes] = set()
        self._pieces = [b""]

    def on_body(self, piece: bytes) -> None:
        # A token may straddle two pieces, and an ending may repeat them all.
        for stamp in STAMP.findall(self._pieces[-1][-_TOKEN_BYTES:] + piece):
            if stamp not in self.stamps:
                self.stamps.add(stamp)
                self.tally.tokens += 1
                if self._timed:
                    self.tally.delays_ms.append(elapsed_ms(int(stamp, 16), self.arrived))
        self._pieces.append(piece)

    def ends_well(self, dialect: Dialect) -> bool:
        _, _, data = b"".join(self._pieces).rpartition(b"\ndata: ")
        return dialect.read([Event(self.arrived, "", data.decode().strip())]).ends_in("done")
