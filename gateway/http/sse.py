"""Reading a log on behalf of an HTTP client, until either of them is finished."""

import asyncio
import math
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Self

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from gateway.http.requests import config_of, prefix_of
from gateway.http.responses import UNBUFFERED
from gateway.model.errors import Code, GatewayError
from gateway.model.events import Event
from gateway.streams import records
from gateway.streams.log import Log, Reader
from gateway.util.jsonio import LARGE_BYTES
from gateway.util.offload import offload_if_large

# After so many records a reader lets other tasks run. A replay never has to wait for its next
# batch, so it would otherwise hold the loop until its end.
_LONG_BATCH = 64


class Encoder:
    """Turns a log's records into what a client is sent: by default, the records themselves.

    A large batch, such as one with a generated image, is encoded in another thread.
    """

    heartbeat = ServerSentEvent(comment="", sep="\n").encode()

    def encode(self, batch: list[bytes]) -> bytes:
        return b"".join(batch)

    def next_heartbeat(self) -> bytes:
        """Give what is sent after a silence, in a form that this format's clients count."""
        return self.heartbeat

    def interrupted(self) -> bytes:
        """Give the end of a response whose process can follow the stream no further.

        By default there is none: without an ending, a client of our own format reconnects.
        """
        return b""


def stream_response(
    http: HttpRequest, reader: Reader, encoder: Encoder, headers: Mapping[str, str] | None = None
) -> Response:
    """Make the SSE response that sends what `reader` reads, and closes it at the end."""
    settings = config_of(http).streams
    response = EventSourceResponse(
        _Body(reader, encoder, settings.heartbeat_seconds),
        headers={
            **UNBUFFERED,
            "location": f"{prefix_of(http)}/v1/streams/{reader.log.id}",
            "x-stream-id": reader.log.id,
            # The browser client works out from these how long it may wait for silence to end.
            "x-heartbeat-seconds": f"{settings.heartbeat_seconds:g}",
            "x-grace-seconds": f"{settings.disconnect_grace_seconds:g}",
            **(headers or {}),
        },
        ping=0,  # the library's heartbeat takes a task for each stream, and ours only a timer
        # By default SIGTERM ends every response cleanly, which SDKs take for a whole answer.
        shutdown_grace_period=math.inf,
    )
    # The library always says `keep-alive`, also to a client that has asked for `close`.
    del response.headers["connection"]
    return response


async def read_log(http: HttpRequest, log: Log, is_enough: Callable[[bytes], bool]) -> bytes | None:
    """Show `is_enough` each record from the first. Return the one that was enough, or the ending.

    None if the client leaves first. For a large record, `is_enough` runs in another thread.
    """
    news = asyncio.Event()
    with closing(Reader(log)) as reader:
        reader.on_news = news.set
        leaving = asyncio.ensure_future(_disconnect(http))
        leaving.add_done_callback(lambda _: news.set())
        try:
            while not leaving.done():
                news.clear()
                while batch := reader.take():
                    has_ending = reader.is_over
                    for record in batch:
                        if await offload_if_large(len(record), partial(is_enough, record)):
                            return record
                    if has_ending:
                        return batch[-1]
                    if len(batch) >= _LONG_BATCH:
                        await asyncio.sleep(0)
                if reader.is_over:
                    raise cannot_follow()
                await news.wait()
            return None
        finally:
            leaving.cancel()


async def wait_for_event(
    http: HttpRequest, log: Log, wanted: Callable[[Event], bool | None] = lambda _: False
) -> Event | None:
    """Return the first event that is `wanted`, or else the ending. None if the client leaves."""
    latest: Event | None = None

    def is_enough(record: bytes) -> bool:
        nonlocal latest
        return not records.format_record_in(record) and bool(
            wanted(latest := records.decode(record))
        )

    return latest if await read_log(http, log, is_enough) else None


def cannot_follow() -> GatewayError:
    return GatewayError(Code.UNAVAILABLE, "this replica cannot follow the stream; ask again")


async def _disconnect(http: HttpRequest) -> None:
    while (await http.receive())["type"] != "http.disconnect":
        pass  # a body that the route had no use for


class _Body:
    """The chunks of a response. Each holds all the records that have arrived since the last.

    It is not a generator, because one that has not begun runs no `finally` when it is closed, and a
    client can leave before the first chunk.
    """

    def __init__(self, reader: Reader, encoder: Encoder, heartbeat_seconds: float) -> None:
        self._reader = reader
        self._encoder = encoder
        self._heartbeat_seconds = heartbeat_seconds
        # Firefox shows a page no response until its first byte, and a resume may have none to send.
        self._heartbeat_is_due = reader.position > 0
        self._is_finished = False
        self._loop = asyncio.get_running_loop()
        self._news = self._loop.create_future()  # an Event would take 700 bytes more
        reader.on_news = self._wake
        self._schedule_heartbeat()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        reader = self._reader
        while not self._is_finished:
            if batch := reader.take():
                self._is_finished = reader.is_over
                if len(batch) >= _LONG_BATCH:
                    await asyncio.sleep(0)
                if (size := sum(map(len, batch))) < LARGE_BYTES:  # spares each token a coroutine
                    chunk = self._encoder.encode(batch)
                else:
                    chunk = await offload_if_large(size, partial(self._encoder.encode, batch))
                if chunk:
                    self._heartbeat_is_due = False
                    return chunk
            elif reader.is_over:
                self._is_finished = True
                return self._encoder.interrupted()
            elif self._heartbeat_is_due:
                self._heartbeat_is_due = False
                return self._encoder.next_heartbeat()
            else:
                self._news = self._loop.create_future()
                await self._news
        raise StopAsyncIteration

    async def aclose(self) -> None:
        self._timer.cancel()
        self._reader.close()

    def _wake(self) -> None:
        if not self._news.done():
            self._news.set_result(None)

    def _schedule_heartbeat(self) -> None:
        self._timer = self._loop.call_later(self._heartbeat_seconds, self._beat)

    def _beat(self) -> None:
        self._heartbeat_is_due = True
        self._wake()
        self._schedule_heartbeat()
