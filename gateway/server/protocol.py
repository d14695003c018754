"""uvicorn's HTTP protocol, with limits on clients that send too much, too slowly, or stop reading.

These belong below ASGI. A request's head is read before any application sees it, and a timeout
around each `send` would cost every token and could not free the socket: a plain close waits for the
unread bytes.
"""

import asyncio
import re
from http import HTTPStatus
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from gateway.model.errors import Code, GatewayError
from gateway.util import jsonio
from gateway.util.lag_tolerant_timers import LagTolerantTimer

MAX_HEAD_BYTES = 128 * 1024  # twice the longest URL that the parser takes

_SLOWEST_BODY_BYTES_A_SECOND = 1024
# Java's client and `curl --http2` offer this upgrade, and the parser then skips the request's body.
_H2C_OFFER = re.compile(rb"(POST /.*\n(?:[\w-]+:.*\n)*?)upgrade: *h2c\r\n", re.IGNORECASE)


class GatewayProtocol(HttpToolsProtocol):
    """One client's connection."""

    is_draining: ClassVar[bool] = False
    """Whether this process is draining. A load balancer may choose a process only once for each
    connection, so a client must connect anew for its retry to reach another."""

    # Past 30 attributes, Python gives each instance a table of its own, of 1.5 KB.
    __slots__ = (
        "_bytes_outside_body",
        "_recent_body_bytes",
        "_request_seconds",
        "_request_timer",
        "_running",
        "_stall_timer",
        "_stalled_seconds",
    )

    def __init__(
        self, *args: Any, request_seconds: float, stalled_seconds: float, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._request_seconds = request_seconds
        self._stalled_seconds = stalled_seconds
        self._request_timer: LagTolerantTimer | None = None
        self._stall_timer: LagTolerantTimer | None = None
        self._bytes_outside_body = self._recent_body_bytes = 0
        self._running: RequestResponseCycle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # `pause_writing` as soon as a write is left over
        self._time_request()

    def connection_lost(self, exc: Exception | None) -> None:
        # uvicorn tells only the latest request, which is not the running one if any is pipelined.
        self.cycle = self._running or self.cycle
        super().connection_lost(exc)
        self._stop_timing_request()
        self._stop_timing_stall()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        if self.is_draining:
            cycle.keep_alive = False
        super()._start_asgi_task(cycle, app)

    # A request that is too large, or too slow.

    def data_received(self, data: bytes) -> None:
        between_requests = self.cycle is None or not self.cycle.more_body
        if between_requests and (offer := _H2C_OFFER.match(data)):
            data = offer[1] + data[offer.end() :]
        is_idle = self.cycle is None or self.cycle.response_complete
        if is_idle and self._request_timer is None:  # even for blank lines, which begin no request
            self._time_request()
        self._bytes_outside_body += len(data)  # until the parser finds a body or an end in them
        super().data_received(data)
        if self._bytes_outside_body > MAX_HEAD_BYTES:
            reason = f"the request's URL and headers are over {MAX_HEAD_BYTES} bytes; send less"
            self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, Code.TOO_LARGE, reason)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        if self._request_timer is None:  # it is pipelined behind another
            self._time_request()

    def on_body(self, body: bytes) -> None:
        self._bytes_outside_body = 0
        self._recent_body_bytes += len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._bytes_outside_body = 0
        self._stop_timing_request()
        super().on_message_complete()

    def _time_request(self) -> None:
        self._recent_body_bytes = 0
        self._request_timer = LagTolerantTimer(self._request_seconds, self._check_request)

    def _check_request(self) -> None:
        is_moving = self._recent_body_bytes >= _SLOWEST_BODY_BYTES_A_SECOND * self._request_seconds
        # Once a request has been refused, the rest of its body gets no more time.
        if self.flow.read_paused or (is_moving and not self.cycle.response_complete):
            self._time_request()
        else:
            reason = f"the request did not arrive in {self._request_seconds:g} s; send it again"
            self._refuse(HTTPStatus.REQUEST_TIMEOUT, Code.TIMEOUT, reason)

    def _stop_timing_request(self) -> None:
        if self._request_timer:
            self._request_timer.cancel()
            self._request_timer = None

    def _refuse(self, status: HTTPStatus, code: Code, reason: str) -> None:
        cycle = self._running
        is_answered = (
            cycle and cycle.response_started and (cycle.more_body or not cycle.response_complete)
        )
        if self.scope is not None and not is_answered and not self.transport.is_closing():
            body = jsonio.dumps({"error": GatewayError(code, reason).failure()})
            self.transport.write(
                b"HTTP/1.1 %d %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
                b"connection: close\r\n\r\n%b" % (status, status.phrase.encode(), len(body), body)
            )
        self.transport.close()

    # A client that stops reading.

    def pause_writing(self) -> None:
        super().pause_writing()
        self._time_stall(self.transport.get_write_buffer_size())

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_timing_stall()

    def _time_stall(self, unsent: int) -> None:
        self._stall_timer = LagTolerantTimer(
            self._stalled_seconds, lambda: self._check_stall(unsent)
        )

    def _check_stall(self, unsent_before: int) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent < unsent_before:
            self._time_stall(unsent)  # slow, but reading
        else:
            self.transport.abort()

    def _stop_timing_stall(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
