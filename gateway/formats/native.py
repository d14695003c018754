"""The gateway's own format: the routes that start, read and stop streams of its events."""

from typing import Any, Literal, NotRequired

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route
from typing_extensions import TypedDict

from gateway.auth.callers import Caller, digest_of
from gateway.formats.base import Exchange, Format
from gateway.http import requests
from gateway.http.openapi_builders import JSON, NOTHING_LEFT, STOPPED, ok, operation, parameters
from gateway.http.requests import Posted, caller_of, config_of, prefix_of, service_of
from gateway.http.responses import (
    EVENT_STREAM,
    error_headers,
    error_response,
    json_response,
    short_stream,
)
from gateway.http.sse import Encoder, stream_response, wait_for_event
from gateway.model.errors import Code, GatewayError, invalid
from gateway.model.events import AgentCompleted, Done, Ending, Event
from gateway.model.request import Request
from gateway.service.job_spec import JobOptions
from gateway.streams import records
from gateway.streams.log import Log, Reader
from gateway.streams.records import Position
from gateway.util import jsonio

_PREFETCH_HEADERS = ("sec-purpose", "purpose", "x-purpose", "x-moz")


class CreatedStream(TypedDict):
    id: str
    url: str


class StreamState(TypedDict):
    id: str
    state: Literal["running", "ended"]
    ending: NotRequired[Ending]


class _WithPings(Encoder):
    """Sends heartbeats as events, since an `EventSource` cannot see a comment."""

    def __init__(self, seconds: float) -> None:
        ping = jsonio.dumps({"type": "ping", "heartbeatSeconds": seconds})
        self.heartbeat = b"event: ping\ndata: %b\n\n" % ping


class _Streamed(Exchange):
    """A request to `/v1/stream`, which is answered with its events."""

    def __init__(self, http: HttpRequest, caller: Caller, posted: Posted) -> None:
        super().__init__(http, caller, posted)
        self._data = posted.data
        self._encoder = _encoder(http)

    def decode(self) -> Any:
        data, self._data = self._data, None  # the response has no use for it
        return data

    def options(self) -> JobOptions:
        return JobOptions()

    async def respond(self, log: Log) -> Response:
        return stream_response(self.http, Reader(log), self._encoder)


class _Created(_Streamed):
    """A request to `/v1/streams`, which is answered with a URL that reads the events."""

    def __init__(self, http: HttpRequest, caller: Caller, posted: Posted) -> None:
        super().__init__(http, caller, posted)
        self._capability = caller.new_capability(posted.digest)

    def options(self) -> JobOptions:
        return JobOptions(capability_digest=digest_of(self._capability))

    async def respond(self, log: Log) -> Response:
        if log.owner.capability_digest != digest_of(self._capability):
            why = f"it started the stream {log.id} with another credential; read that with your own"
            raise invalid("Idempotency-Key", why)
        url = f"{prefix_of(self.http)}/v1/streams/{log.id}?token={self._capability}"
        return json_response(CreatedStream(id=log.id, url=url), 201, {"location": url})


class _Completed(_Streamed):
    """A request to `/v1/complete`, which is answered with its ending alone."""

    def options(self) -> JobOptions:
        return JobOptions(frozenset(), resumable=False)

    async def respond(self, log: Log) -> Response:
        ending = await wait_for_event(self.http, log)
        if ending is None:
            return Response(status_code=204)  # nobody is there to read it
        fields = {key: value for key, value in ending.items() if key != "type"}
        if ending["type"] == "error" or ending["type"] == "agent.error":
            code = Code(ending["code"])
            headers = error_headers(code, ending.get("retryAfterSeconds"))
            return json_response({"error": fields}, code.http_status, headers)
        return json_response(fields)


async def stream(http: HttpRequest) -> Response:
    if position := requests.resume_position(http):
        return await _follow(http, await caller_of(http), position)
    if http.method != "HEAD" and not any(header in http.headers for header in _PREFETCH_HEADERS):
        return await _Streamed.endpoint(http)
    await _Streamed.read(http)
    if http.method == "HEAD":
        return short_stream(b"")
    # A browser keeps a prefetched 2xx, and would show it when the link is really followed.
    raise GatewayError(Code.FORBIDDEN, "a prefetch does not start a stream")


async def create(http: HttpRequest) -> Response:
    if position := requests.resume_position(http):
        return await _follow(http, await caller_of(http), position)
    return await _Created.endpoint(http)


async def read_or_stop(http: HttpRequest) -> Response:
    caller, service = await caller_of(http), service_of(http)
    stream_id = _stream_id(http)
    if http.method == "DELETE":
        await service.stop(await service.find(caller, stream_id))
        return Response(status_code=204)
    position = requests.resume_position(http) or Position(stream_id, 0)
    if position.stream_id != stream_id and position.next_number is not None:
        raise invalid("Last-Event-ID", "belongs to another stream")
    return await _follow(http, caller, position)


async def state(http: HttpRequest) -> Response:
    service = service_of(http)
    log = await service.find(await caller_of(http), _stream_id(http))
    if (last := await service.ending_of(log)) is None:
        return json_response(StreamState(id=log.id, state="running"))
    return json_response({"id": log.id, "state": "ended", "ending": records.decode(last)})


async def _follow(http: HttpRequest, caller: Caller, position: Position) -> Response:
    if position.next_number is None:
        return Response(status_code=204)  # the one answer that stops an EventSource for good
    service, is_watching = service_of(http), requests.query_switch(http, "watch")
    try:
        log = await service.find(caller, position.stream_id, is_watching=is_watching)
    except GatewayError as error:
        if error.code is Code.UNAVAILABLE:
            return short_stream(records.RETRY + b"\n")
        raise
    if http.method == "HEAD":
        return short_stream(b"")
    if position.next_number and not is_watching:
        service.count_resume()
    encoder = _encoder(http)
    return stream_response(http, Reader(log, position.next_number, passive=is_watching), encoder)


def _stream_id(http: HttpRequest) -> str:
    """Read the stream's id from the path, which may hold an event's id instead."""
    return str(http.path_params["id"]).partition(".")[0]


def _encoder(http: HttpRequest) -> Encoder:
    if requests.query_switch(http, "ping"):
        return _WithPings(config_of(http).streams.heartbeat_seconds)
    return Encoder()


_ROUTES = [
    Route("/v1/stream", stream, methods=["GET", "POST"]),
    Route("/v1/streams", create, methods=["POST"]),
    Route("/v1/streams/{id}", read_or_stop, methods=["GET", "DELETE"]),
    Route("/v1/streams/{id}/state", state),
    Route("/v1/complete", _Completed.endpoint, methods=["POST"]),
]

_EVENTS = ok(EVENT_STREAM, of=Event) | NOTHING_LEFT
_READING = parameters("header", "Last-Event-ID") + parameters("query", "lastEventId", "ping")
_IDEMPOTENCY = parameters("header", "Idempotency-Key") + parameters(
    "query", "idempotencyKey", "repeatAfter"
)
_IN_QUERY = parameters("query", "model", "agent", "prompt", "system", "request")

_PATHS = {
    "/v1/stream": {
        "parameters": _READING + _IDEMPOTENCY,
        "post": operation("Stream an answer", _EVENTS, Request),
        "get": operation("Stream an answer to an EventSource", _EVENTS, parameters=_IN_QUERY),
    },
    "/v1/streams": {
        "parameters": _IDEMPOTENCY,
        "post": operation("Start a stream", ok(JSON, of=CreatedStream, status="201"), Request),
    },
    "/v1/streams/{id}": {
        "parameters": parameters("path", "id"),
        "get": operation(
            "Replay a stream, then follow it",
            _EVENTS,
            parameters=_READING + parameters("query", "watch"),
        ),
        "delete": operation("Stop a stream", STOPPED),
    },
    "/v1/streams/{id}/state": {
        "parameters": parameters("path", "id"),
        "get": operation("Say whether a stream has ended, and how", ok(JSON, of=StreamState)),
    },
    "/v1/complete": {
        "parameters": _IDEMPOTENCY,
        "post": operation(
            "Get an answer in one piece", ok(JSON, of=Done | AgentCompleted), Request
        ),
    },
}

NATIVE = Format(_ROUTES, error_response, _PATHS)
