"""Reading a log on behalf of an HTTP client, until either of them is finished."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import closing

from sse_starlette import EventSourceResponse, ServerSentEvent
from sse_starlette.sse import AppStatus
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from gateway.events import Event
from gateway.streams import frames
from gateway.streams.log import Log, Reader
from gateway.web.inputs import service_of
from gateway.web.responses import UNBUFFERED

Encode = Callable[[list[bytes]], bytes]
"""Turns a log's frames into what a client is sent, which may be nothing."""

_HEARTBEAT = ServerSentEvent(comment="", sep="\n")

# By default the library cuts every stream on SIGTERM. Ours are drained, and get an ending.
AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]


def stream_response(
    http: HttpRequest,
    reader: Reader,
    encode: Encode = b"".join,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Takes over `reader`, and closes it when the response ends."""
    return EventSourceResponse(
        _Body(reader, encode),
        headers={**UNBUFFERED, "location": f"/v1/streams/{reader.log.id}", **(headers or {})},
        ping=service_of(http).config.streams.heartbeat_seconds,
        ping_message_factory=lambda: _HEARTBEAT,
    )


async def wait_for_event(
    http: HttpRequest, log: Log, wanted: Callable[[Event], bool] = lambda _: False
) -> Event | None:
    """The first event that is `wanted`, or else the ending; None if the client leaves first.

    The request's body must have been read.
    """
    with closing(Reader(log)) as reader:
        leaving = asyncio.ensure_future(http.receive())
        leaving.add_done_callback(lambda _: reader.close())
        try:
            while batch := await reader.read():
                for frame in batch:
                    event = frames.decode(frame)
                    if wanted(event) or (log.ended and frame is log.frames[-1]):
                        return event
            return None
        finally:
            leaving.cancel()


class _Body:
    def __init__(self, reader: Reader, encode: Encode) -> None:
        self._reader = reader
        self._encode = encode

    def __aiter__(self) -> "_Body":
        return self

    async def __anext__(self) -> bytes:
        if batch := await self._reader.read():
            return self._encode(batch)
        raise StopAsyncIteration

    async def aclose(self) -> None:
        self._reader.close()
