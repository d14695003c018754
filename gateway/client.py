"""A client for workers and scripts. It starts a stream once, and reads each of its events once."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from typing import Any, Self, cast
from urllib.parse import quote

import httpx

from gateway.model.events import Ending, Event

_FIRST_CONTACT_SECONDS = 30  # A wrong address should not take five minutes to show.
_LONGEST_PAUSE_SECONDS = 2
_MISSED_HEARTBEATS = 3


class ClientError(Exception):
    """The gateway refused a request, or stayed out of reach. A failed answer is an event."""

    def __init__(
        self,
        code: str,
        message: str,
        status: int | None = None,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.retry_after_seconds = retry_after_seconds


class Client:
    """Connections to one gateway, to use in `async with`."""

    def __init__(
        self, url: str, key: str | None = None, *, retry_seconds: float = 300, **options: Any
    ) -> None:
        """`key` is an API key or a token, and `options` are those of `httpx.AsyncClient`.

        A request is tried again until the gateway has been out of reach for `retry_seconds`.
        """
        defaults: dict[str, Any] = {
            "timeout": httpx.Timeout(30, read=None),  # a stream counts its heartbeats instead
            "limits": httpx.Limits(max_connections=None),
        }
        self._http = httpx.AsyncClient(base_url=url, **defaults | options)
        if key:
            self._http.headers["authorization"] = f"Bearer {key}"
        self._retry_seconds = retry_seconds
        self._silence_seconds = 15.0 * _MISSED_HEARTBEATS
        self._has_connected = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._http.aclose()

    def stream(self, request: Mapping[str, Any], *, idempotency_key: str | None = None) -> "Stream":
        """Ask for an answer, which starts when it is first read.

        A repeat with the same `idempotency_key`, from any process, joins the first one's stream.
        """
        return Stream(self, request, idempotency_key or secrets.token_urlsafe(16))

    def resume(self, position: str) -> "Stream":
        """Read a stream from its start, given its `id`, or from after a `last_event_id`."""
        stream = Stream(self, {}, "")
        stream.id = position.partition(".")[0]
        stream.last_event_id = position if "." in position else None
        return stream

    async def stop(self, stream_id: str) -> None:
        """Stop a stream. Its readers get an ending with what there is of the answer."""
        await self._call("DELETE", _path(stream_id))

    async def _call(self, method: str, path: str) -> httpx.Response:
        backoff = _Backoff(self)
        while True:
            try:
                async with asyncio.timeout(self._silence_seconds):
                    return await self._checked(await self._http.request(method, path))
            except (httpx.TransportError, TimeoutError, ClientError) as error:
                await backoff.pause(error)

    async def _checked(self, response: httpx.Response) -> httpx.Response:
        """Raise the refusal that a response holds, if any."""
        self._has_connected = True
        if response.is_success:
            return response
        status = response.status_code
        try:
            error = json.loads(await response.aread())["error"]
            refusal = error["code"], error["message"], status, error.get("retryAfterSeconds")
        except (ValueError, LookupError, TypeError):  # a proxy's own page
            code = "unavailable" if status >= 500 else "unexpected"
            raise ClientError(code, f"the server answered with status {status}", status) from None
        finally:
            await response.aclose()
        raise ClientError(*refusal)


class Stream:
    """One stream's events. Iterating it again goes on after the last event that was read."""

    def __init__(self, client: Client, request: Mapping[str, Any], idempotency_key: str) -> None:
        self.id: str | None = None
        self.last_event_id: str | None = None
        self._client = client
        self._request = dict(request)
        self._idempotency_key = idempotency_key
        self._first_sent_at: float | None = None
        self._ending: Ending | None = None

    async def __aiter__(self) -> AsyncIterator[Event]:
        backoff = _Backoff(self._client)
        while not self._has_ended:
            try:
                async with aclosing(self._read_once()) as events:
                    async for event in events:
                        if event:
                            yield event
                        backoff.reset()
                if not self._has_ended:
                    raise ClientError("unavailable", "the response ended before the stream did")
            except (httpx.TransportError, TimeoutError, ClientError) as error:
                await backoff.pause(error)

    async def ending(self) -> Ending:
        """Read the rest of the stream, and give its last event."""
        async for _ in self:
            pass
        if self._ending is None:  # it was resumed from after its ending
            state = await self._client._call("GET", f"{_path(self.id or '')}/state")
            self._ending = state.json()["ending"]
        return cast(Ending, self._ending)

    async def stop(self) -> None:
        """Stop the stream, if it has been asked for."""
        backoff = _Backoff(self._client)
        while self.id is None and self._first_sent_at:  # a repeat of the request tells its id
            try:
                await (await self._open()).aclose()
            except (httpx.TransportError, TimeoutError, ClientError) as error:
                await backoff.pause(error)
        if self.id:
            await self._client.stop(self.id)

    @property
    def _has_ended(self) -> bool:
        return (self.last_event_id or "").endswith(".end")

    async def _open(self) -> httpx.Response:
        client, http = self._client, self._client._http
        if self.id:
            headers = {"last-event-id": self.last_event_id} if self.last_event_id else {}
            request = http.build_request("GET", _path(self.id), headers=headers)
        else:
            self._first_sent_at = self._first_sent_at or time.time()
            request = http.build_request(
                "POST",
                "/v1/stream",
                json=self._request,
                headers={"idempotency-key": self._idempotency_key},
                # With this the gateway refuses a repeat whose first answer it may have forgotten.
                params={"repeatAfter": int(max(0, time.time() - self._first_sent_at))},
            )
        async with asyncio.timeout(client._silence_seconds):
            response = await client._checked(await http.send(request, stream=True))
        if seconds := response.headers.get("x-heartbeat-seconds"):
            client._silence_seconds = max(float(seconds) * _MISSED_HEARTBEATS, 1)
        self.id = self.id or response.headers.get("location", "").rpartition("/")[2]
        if not self.id:
            await response.aclose()
            raise ClientError("unexpected", "the server is not a gateway", response.status_code)
        return response

    async def _read_once(self) -> AsyncGenerator[Event | None]:
        """Give the events of one response, and None for each heartbeat."""
        async with aclosing(await self._open()) as response:
            chunks, unread = response.aiter_bytes(), bytearray()
            while True:
                async with asyncio.timeout(self._client._silence_seconds):
                    if (chunk := await anext(chunks, None)) is None:
                        return
                unread += chunk
                if b"\n" not in chunk:
                    continue
                # Not httpx's lines, which also end at characters that JSON leaves unescaped.
                *records, unread = unread.split(b"\n\n")
                for record in records:
                    fields = dict(line.partition(": ")[::2] for line in record.decode().split("\n"))
                    if "id" in fields:
                        event, self.last_event_id = json.loads(fields["data"]), fields["id"]
                        self._ending = event if self._has_ended else None
                        yield event
                    elif "" in fields:
                        yield None


class _Backoff:
    """Paces the tries of one request, and gives up when the gateway stays out of reach."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.reset()

    def reset(self) -> None:
        self._failing_since: float | None = None
        self._seconds = 0.05

    async def pause(self, error: Exception) -> None:
        """Wait before the next try, or raise if there is to be none."""
        if isinstance(error, ClientError) and error.code != "unavailable":
            raise error
        limit = self._client._retry_seconds
        if not self._client._has_connected:
            limit = min(limit, _FIRST_CONTACT_SECONDS)
        self._failing_since = self._failing_since or time.monotonic()
        if time.monotonic() - self._failing_since >= limit:
            reason = f"the gateway was out of reach for {limit:g} s: {error!r}"
            raise ClientError("unavailable", reason) from error
        await asyncio.sleep(self._seconds)
        self._seconds = min(2 * self._seconds, _LONGEST_PAUSE_SECONDS)


def _path(stream_id: str) -> str:
    return f"/v1/streams/{quote(stream_id, safe='')}"
