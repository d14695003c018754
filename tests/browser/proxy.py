"""A site in front of a gateway: it serves a test's pages, and breaks connections on purpose."""

import re
import socket
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from socketserver import StreamRequestHandler

from tests.support.threaded import LocalServer

BLANK = (
    '<!doctype html><meta charset="utf-8"><pre id="output"></pre><p id="notice"></p>'
    '<button id="stop">Stop</button>'
)


@dataclass
class Cut:
    """Forwards this many bytes of the body. Then it `drops`, `ends` cleanly, or `hangs`.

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


class Lost:
    """The request never reaches the gateway, and the browser hears nothing."""


class Proxy(LocalServer):
    """It has a plan for each request: a page of its own, a fault, or the gateway's answer."""

    def __init__(self, gateway):
        super().__init__(_Handler)
        self.upstream = gateway and ("127.0.0.1", gateway.base_url.port)
        self.pages = {"/blank": Reply(body=BLANK), "/favicon.ico": Reply(404)}
        self.hidden_header = None
        self.prefix = ""  # under which the gateway is served
        self.methods = []  # of the requests to stream routes
        self.upstreams = set()
        self._plans = iter(())

    def __exit__(self, *failure):
        self.hang_up()
        super().__exit__(*failure)

    def hang_up(self):
        """Close the connections to the gateway, which would wait for them as it shuts down."""
        for upstream in list(self.upstreams):
            with suppress(OSError):  # It has just ended by itself.
                upstream.shutdown(socket.SHUT_RDWR)

    def inject(self, plans):
        """Give a plan for each request to a stream route. None, or running out, lets it through."""
        self._plans = iter(plans)

    def host(self, script):
        """Give the address of a page that runs this module."""
        self.pages["/app"] = Reply(body=f'{BLANK}<script type="module">{script}</script>')
        return f"{self.url}/app"

    def plan_for(self, method, path):
        if path in self.pages:
            return self.pages[path]
        if not path.startswith(f"{self.prefix}/"):
            return Reply(404)
        if not path.startswith(f"{self.prefix}/v1/stream"):
            return None
        tunnelled = re.search(r"[?&]_method=(\w+)", path)
        self.methods.append(tunnelled[1] if tunnelled else method)
        return next(self._plans, None)


class _Handler(StreamRequestHandler):
    """One request a connection, so that each meets its own plan."""

    disable_nagle_algorithm = True

    def handle(self):
        if not (head := _read_head(self.rfile)):
            return  # browsers open spare connections
        length = re.search(rb"(?im)^content-length: (\d+)", head)
        body = self.rfile.read(int(length[1])) if length else b""
        self._answer(head, body, self.server.plan_for(*head.decode().split()[:2]))

    def _answer(self, head, body, plan):
        if isinstance(plan, Lost):
            self.rfile.read()
            return
        if isinstance(plan, Reply):
            head = f"HTTP/1.0 {plan.status} -\r\ncontent-type: {plan.media_type}\r\n"
            head += "access-control-allow-origin: *\r\ncache-control: no-store\r\n\r\n"
            self.wfile.write((head + plan.body).encode())
            return
        head = _without("connection", head.replace(f" {self.server.prefix}/".encode(), b" /", 1))
        with socket.create_connection(self.server.upstream) as upstream:
            self.server.upstreams.add(upstream)
            threading.Thread(target=self._pass_on_hang_up, args=[upstream], daemon=True).start()
            upstream.sendall(head + b"connection: close\r\n\r\n" + body)
            if isinstance(plan, Late):
                plan.release.wait(20)
            with upstream.makefile("rb") as response:
                self._forward(response, plan if isinstance(plan, Cut) else Cut(sys.maxsize))

    def _pass_on_hang_up(self, upstream):
        with suppress(OSError):
            self.connection.recv(1)
        with suppress(OSError):
            upstream.shutdown(socket.SHUT_RDWR)

    def _forward(self, response, cut):
        head = _read_head(response)
        self.wfile.write(_without(self.server.hidden_header, head) + b"\r\n")
        if b"chunked" not in head:
            self.wfile.write(response.read())
            return
        left = cut.after_bytes
        while left > 0 and (size := int(response.readline() or b"0", 16)):
            # An EventSource would wait a second after each cut.
            chunk = response.read(size + 2)[:-2].replace(b"retry: 1000", b"retry: 10")[:left]
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            left -= len(chunk)
        if left > 0 or cut.then == "ends":
            self.wfile.write(b"0\r\n\r\n")
        elif cut.then == "hangs":
            self.rfile.read()


def _read_head(file):
    lines = []
    while (line := file.readline()).strip():
        lines.append(line)
    return b"".join(lines)


def _without(name, head):
    return re.sub(rb"(?im)^%b:.*\n" % name.encode(), b"", head) if name else head
