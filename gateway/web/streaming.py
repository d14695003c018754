"""Reading a log on behalf of an HTTP client, until either of them is finished."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import cast

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gateway.core.events import Event
from gateway.streams import records
from gateway.streams.log import Log, Reader
from gateway.telemetry import logger
from gateway.web.eager import run_eagerly
from gateway.web.inputs import service_of
from gateway.web.responses import UNBUFFERED

Encode = Callable[[list[bytes]], bytes]
"""Turns a log's records into what a client is sent, which may be nothing."""

SERVERS_SEND = "gateway.send"
"""A scope's `send` before any middleware wraps it. They all look only at a response's start."""

_HEARTBEAT = ServerSentEvent(comment="", sep="\n").encode()


def stream_response(
    http: HttpRequest,
    reader: Reader,
    encode: Encode = b"".join,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Takes over `reader`, and closes it when the response ends."""
    headers = {**UNBUFFERED, "location": f"/v1/streams/{reader.log.id}", **(headers or {})}
    return _LogResponse(reader, encode, headers, service_of(http).config.streams.heartbeat_seconds)


async def wait_for_event(
    http: HttpRequest, log: Log, wanted: Callable[[Event], bool] = lambda _: False
) -> Event | None:
    """The first event that is `wanted`, or else the ending; None if the client leaves first.

    The request's body must have been read.
    """
    news = asyncio.Event()
    with closing(Reader(log)) as reader:
        reader.on_news = news.set
        leaving = asyncio.ensure_future(http.receive())
        leaving.add_done_callback(lambda _: news.set())
        try:
            while not leaving.done():
                news.clear()
                while batch := reader.take():
                    for record in batch:
                        event = records.decode(record)
                        if wanted(event) or (reader.is_over and record is batch[-1]):
                            return event
                await news.wait()
            return None
        finally:
            leaving.cancel()


class _LogResponse(EventSourceResponse):
    """Writes each event in the same turn of the loop that appended it.

    The base class pulls events through four tasks, with a cancel scope for each write, and cuts
    streams on SIGTERM. Here the request's own task only waits for the end, and a second exists only
    while the client is behind.
    """

    def __init__(
        self, reader: Reader, encode: Encode, headers: Mapping[str, str], heartbeat_seconds: float
    ) -> None:
        super().__init__(iter(()), headers=headers, ping=heartbeat_seconds)
        self._reader = reader
        self._encode = encode
        self._catching_up: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send: Send = scope[SERVERS_SEND]
        self._break_off = cast(asyncio.Task[None], asyncio.current_task()).cancel
        self._schedule_heartbeat()
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            self._reader.on_news = self._flush
            self._flush()
            while (await receive())["type"] != "http.disconnect":  # also sent when we finish
                pass
        finally:
            self._reader.close()
            self._heartbeat.cancel()
            if self._catching_up:
                self._catching_up.cancel()
                self._catching_up = None  # its traceback will lead back here, and so to the log

    def _flush(self, comment: bytes = b"") -> None:
        if self._catching_up is None or self._catching_up.done():
            self._catching_up = run_eagerly(self._write(comment))

    async def _write(self, comment: bytes) -> None:
        reader = self._reader
        try:
            while self.active and ((batch := reader.take()) or comment or reader.is_over):
                self.active = more = not reader.is_over
                body, comment = self._encode(batch) if batch else comment, b""
                await self._send({"type": "http.response.body", "body": body, "more_body": more})
        except Exception:  # noqa: BLE001 - it must break this response, not the generation
            logger.exception("internal error", id=reader.log.id)
            self.active = False
            self._break_off()

    def _schedule_heartbeat(self) -> None:
        self._heartbeat = asyncio.get_running_loop().call_later(self.ping_interval, self._beat)

    def _beat(self) -> None:
        self._schedule_heartbeat()
        self._flush(_HEARTBEAT)
