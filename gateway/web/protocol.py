"""uvicorn's HTTP protocol, with a timeout for clients that stop reading.

A timeout around each `send` would cost every token, and could not free the socket: a plain close
waits for the unread bytes. Here a healthy connection costs nothing, and a stalled one is aborted.
"""

import asyncio
import re
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# Java's client and `curl --http2` offer this upgrade, and the parser then skips the request's body.
_H2C_OFFER = re.compile(rb"(POST /.*\n(?:[\w-]+:.*\n)*?)upgrade: *h2c\r\n", re.IGNORECASE)


class GatewayProtocol(HttpToolsProtocol):
    def __init__(self, *args: Any, stalled_seconds: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._stalled_seconds = stalled_seconds
        self._stall_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # `pause_writing` as soon as a write is left over

    def data_received(self, data: bytes) -> None:
        between_requests = self.cycle is None or not self.cycle.more_body
        if between_requests and (offer := _H2C_OFFER.match(data)):
            data = offer[1] + data[offer.end() :]
        super().data_received(data)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch(self.transport.get_write_buffer_size())

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_watching()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_watching()

    def _watch(self, unsent: int) -> None:
        self._stall_timer = self.loop.call_later(self._stalled_seconds, self._check, unsent)

    def _check(self, unsent_before: int) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent < unsent_before:
            self._watch(unsent)  # slow, but reading
        else:
            self.transport.abort()

    def _stop_watching(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
