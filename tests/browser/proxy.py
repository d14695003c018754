"""A site in front of a gateway: it serves a test's pages, and breaks connections on purpose."""

import re
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum
from socketserver import StreamRequestHandler

from tests.support.threaded import LocalServer

BLANK = (
    '<!doctype html><meta charset="utf-8"><pre id="output"></pre><button id="stop">Stop</button>'
)


@dataclass
class Cut:
    """Relays this many bytes of the body. Then it `drops`, `ends` cleanly, or `hangs`.

    On a drop Chromium discards what it has not yet given to the page, which may be everything.
    """

    after_bytes: int
    then: str = "drops"


@dataclass
class Reply:
    """Answers in the gateway's place."""

    status: int = 200
    body: str = ""
    media_type: str = "text/html"


@dataclass
class Late:
    """The gateway gets the request at once, but the browser hears nothing until `release`."""

    release: threading.Event = field(default_factory=threading.Event)


class Outage(Enum):
    """How a network fails. A connection that an outage has touched never works again."""

    DROP = "both sides notice at once"
    STALL = "neither side notices"
    HALF_OPEN = "only the gateway notices"


class Proxy(LocalServer):
    def __init__(self, gateway):
        super().__init__(_Handler)
        self.upstream = gateway and ("127.0.0.1", gateway.base_url.port)
        self.pages = {"/blank": Reply(body=BLANK), "/favicon.ico": Reply(404)}
        self.hidden_header = None
        self.prefix = ""  # under which the gateway is served
        self.methods = []  # of the requests to stream routes
        self.present_outage = None
        self.relays = set()
        self._plans = iter(())

    def __exit__(self, *failure):
        for relay in list(self.relays):  # or the gateway would wait for them as it shuts down
            relay.sever(Outage.DROP)
        super().__exit__(*failure)

    def inject(self, plans):
        """One for each request to a stream route. None, or running out, lets it through."""
        self._plans = iter(plans)

    @contextmanager
    def outage(self, kind):
        self.present_outage = kind
        for relay in list(self.relays):
            relay.sever(kind)
        yield
        self.present_outage = None

    def host(self, script):
        """The address of a page that runs this module."""
        self.pages["/app"] = Reply(body=f'{BLANK}<script type="module">{script}</script>')
        return f"{self.url}/app"

    def plan_for(self, method, path):
        if path in self.pages:
            return self.pages[path]
        if not path.startswith(f"{self.prefix}/"):
            return Reply(404)
        if not path.startswith(f"{self.prefix}/v1/stream"):
            return None
        self.methods.append(method)
        return next(self._plans, None)


class _Handler(StreamRequestHandler):
    """One request a connection, so that each meets its own plan."""

    disable_nagle_algorithm = True
    _outage = None

    def handle(self):
        if not (head := _read_head(self.rfile)):
            return  # browsers open spare connections
        length = re.search(rb"(?im)^content-length: (\d+)", head)
        body = self.rfile.read(int(length[1])) if length else b""
        self._outage = self.server.present_outage
        if not self._outage:
            self._answer(head, body, self.server.plan_for(*head.decode().split()[:2]))
        if self._outage in (Outage.STALL, Outage.HALF_OPEN):
            self.rfile.read()  # until the browser gives up

    def sever(self, outage):
        self._outage = outage
        if outage is not Outage.STALL:
            with suppress(OSError):  # it has just ended by itself
                self._upstream.shutdown(socket.SHUT_RDWR)

    def _answer(self, head, body, plan):
        if isinstance(plan, Reply):
            head = f"HTTP/1.0 {plan.status} -\r\ncontent-type: {plan.media_type}\r\n\r\n"
            self._write((head + plan.body).encode())
            return
        head = _without("connection", head.replace(f" {self.server.prefix}/".encode(), b" /", 1))
        with socket.create_connection(self.server.upstream) as self._upstream:
            self.server.relays.add(self)
            self._upstream.sendall(head + b"connection: close\r\n\r\n" + body)
            if isinstance(plan, Late):
                plan.release.wait(20)
            with self._upstream.makefile("rb") as response:
                self._relay(response, plan if isinstance(plan, Cut) else Cut(sys.maxsize))

    def finish(self):
        self.server.relays.discard(self)
        super().finish()

    def _write(self, data):
        if not self._outage:
            self.wfile.write(data)

    def _relay(self, response, cut):
        head = _read_head(response)
        self._write(_without(self.server.hidden_header, head) + b"\r\n")
        if b"chunked" not in head:
            self._write(response.read())
            return
        left = cut.after_bytes
        while left > 0 and (size := int(response.readline() or b"0", 16)):
            # An EventSource would wait a second after each cut.
            chunk = response.read(size + 2)[:-2].replace(b"retry: 1000", b"retry: 10")[:left]
            self._write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            left -= len(chunk)
        if left > 0 or cut.then == "ends":
            self._write(b"0\r\n\r\n")
        elif cut.then == "hangs":
            self.rfile.read()


def _read_head(file):
    lines = []
    while (line := file.readline()).strip():
        lines.append(line)
    return b"".join(lines)


def _without(name, head):
    return re.sub(rb"(?im)^%b:.*\n" % name.encode(), b"", head) if name else head
