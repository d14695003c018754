"""The provider for streams carried: text at a model's pace and nothing else, at the least cost."""

import re
import socket
import ssl
from collections import deque
from time import monotonic

import httptools

from benchmarks.poller import Poller
from benchmarks.provider import END_OF_BODY, LOOPBACK, OK
from benchmarks.tls import Certificate
from benchmarks.wires import WORDS, now

TOKENS_A_SECOND = 50
INTERVAL_SECONDS = 1 / TOKENS_A_SECOND

_PROMPT = re.compile(rb"Say (\d+) tokens")
_NOT_FOUND = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n"


def prompt(tokens: int) -> str:
    return f"Say {tokens} tokens."


class Pacer:
    def __init__(self, poller: Poller, certificate: Certificate | None) -> None:
        self.poller = poller
        # All answers have one pace, so a queue keeps them in the order in which they are due.
        self.due: deque[tuple[float, _Connection]] = deque()
        self._tls = certificate.server_context() if certificate else None
        self._listener = socket.create_server((LOOPBACK, 0), backlog=4096)
        port = self._listener.getsockname()[1]
        self.url = f"{'https' if certificate else 'http'}://{LOOPBACK}:{port}"
        poller.watch(self._listener, self._accept)

    def seconds_to_next(self) -> float:
        """Negative when a token is overdue."""
        return self.due[0][0] - monotonic() if self.due else INTERVAL_SECONDS

    def send_due(self) -> None:
        due, moment = self.due, monotonic()
        while due and due[0][0] <= moment:
            was_due, connection = due.popleft()
            if connection.send_token():
                due.append((was_due + INTERVAL_SECONDS, connection))

    def _accept(self) -> None:
        sock, _ = self._listener.accept()
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if self._tls:  # the first reads do the handshake
            sock = self._tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        self.poller.watch(sock, _Connection(self, sock).read)


class _Connection:
    def __init__(self, pacer: Pacer, sock: socket.socket) -> None:
        self._pacer = pacer
        self._socket = sock
        self._parser = httptools.HttpRequestParser(self)
        self._body: list[bytes] = []
        self._tokens_left = 0

    def read(self) -> None:
        try:
            data = self._socket.recv(65536)
        except ssl.SSLWantReadError:
            return
        except OSError:
            data = b""
        if data:
            self._parser.feed_data(data)
        else:
            self._pacer.poller.hang_up(self._socket)

    def on_url(self, url: bytes) -> None:
        self._frames = WORDS["anthropic" if b"/messages" in url else "openai-chat"]

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        asked = _PROMPT.search(b"".join(self._body))
        self._body.clear()
        if not asked:  # LiteLLM makes requests of its own
            self._send(_NOT_FOUND)
            return
        self._tokens_left = int(asked[1])
        if self._send(OK + self._frames.opening):
            self._pacer.due.append((monotonic() + INTERVAL_SECONDS, self))

    def send_token(self) -> bool:
        """Whether there are more to send."""
        self._tokens_left -= 1
        if self._tokens_left:
            return self._send(self._frames.token % now())
        self._send(self._frames.token % now() + self._frames.closing + END_OF_BODY)
        return False

    def _send(self, data: bytes) -> bool:
        """A whole answer fits in a loopback socket's buffer, so only a closed one takes less."""
        try:
            return self._socket.send(data) == len(data)
        except OSError:
            return False
