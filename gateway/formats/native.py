"""The routes that start, read and stop streams."""

from functools import partial
from typing import Literal, NotRequired

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route
from typing_extensions import TypedDict

from gateway.auth.callers import Caller, new_capability
from gateway.http import requests
from gateway.http.openapi_builders import JSON, NOTHING_LEFT, STOPPED, ok, operation, parameters
from gateway.http.requests import Posted, caller_of, config_of, prefix_of, service_of
from gateway.http.responses import EVENT_STREAM, error_headers, json_response, short_stream
from gateway.http.sse import Encoder, stream_response, wait_for_event
from gateway.model.errors import Code, GatewayError, invalid
from gateway.model.event_kinds import chosen_by
from gateway.model.events import AgentCompleted, Done, Ending, Event
from gateway.model.request import Request, parse
from gateway.service import agent_as_model
from gateway.service.middleware import WithWarnings
from gateway.service.request_context import RequestContext
from gateway.service.service import Delivery
from gateway.streams import records
from gateway.streams.log import Log, Reader
from gateway.streams.records import Position

_PREFETCH_HEADERS = ("sec-purpose", "purpose", "x-purpose", "x-moz")


class CreatedStream(TypedDict):
    id: str
    url: str


class StreamState(TypedDict):
    id: str
    state: Literal["running", "ended"]
    ending: NotRequired[Ending]


class _WithPings(Encoder):
    """An `EventSource` cannot see a comment, so it cannot tell a quiet stream from a dead one."""

    heartbeat = b'event: ping\ndata: {"type":"ping"}\n\n'


async def stream(http: HttpRequest) -> Response:
    caller = caller_of(http)
    if position := requests.resume_position(http):
        return await _follow(http, caller, position)
    caller.check_current()
    posted = await _read_request(http)
    if http.method == "HEAD":
        return short_stream(b"")
    if any(header in http.headers for header in _PREFETCH_HEADERS):
        # A browser keeps a prefetched 2xx, and would show it when the link is really followed.
        raise GatewayError(Code.FORBIDDEN, "a prefetch does not start a stream")
    encoder = _encoder(http)
    log = await _start(http, caller, posted.value, posted.delivered(Delivery()))
    return stream_response(http, Reader(log), encoder)


async def create(http: HttpRequest) -> Response:
    caller = caller_of(http)
    if position := requests.resume_position(http):
        return await _follow(http, caller, position)
    caller.check_current()
    posted = await _read_request(http)
    capability = caller.capability_for(posted.once[0]) if posted.once else new_capability()
    delivery = posted.delivered(Delivery(capability=capability))
    log = await _start(http, caller, posted.value, delivery)
    if log.owner.capability_digest != caller.as_owner(capability).capability_digest:
        why = f"it started the stream {log.id} with another credential; read that with your own"
        raise invalid("Idempotency-Key", why)
    url = f"{prefix_of(http)}/v1/streams/{log.id}?token={capability}"
    return json_response(CreatedStream(id=log.id, url=url), 201, {"location": url})


async def read_or_stop(http: HttpRequest) -> Response:
    caller, service = caller_of(http), service_of(http)
    stream_id = _stream_id(http)
    if http.method == "DELETE":
        await service.store.stop(await service.find(caller, stream_id))
        return Response(status_code=204)
    position = requests.resume_position(http) or Position(stream_id, 0)
    if position.stream_id != stream_id and position.next_number is not None:
        raise invalid("Last-Event-ID", "belongs to another stream")
    return await _follow(http, caller, position)


async def state(http: HttpRequest) -> Response:
    service = service_of(http)
    log = await service.find(caller_of(http), _stream_id(http))
    if (last := await service.store.ending_of(log)) is None:
        return json_response(StreamState(id=log.id, state="running"))
    return json_response({"id": log.id, "state": "ended", "ending": records.decode(last)})


async def complete(http: HttpRequest) -> Response:
    caller = caller_of(http)
    caller.check_current()
    posted = await _read_request(http)
    delivery = posted.delivered(Delivery(frozenset(), resumable=False))
    log = await _start(http, caller, posted.value, delivery)
    ending = await wait_for_event(http, log)
    if ending is None:
        return Response(status_code=204)  # nobody is there to read it
    fields = {key: value for key, value in ending.items() if key != "type"}
    if ending["type"] == "error" or ending["type"] == "agent.error":
        code = Code(ending["code"])
        headers = error_headers(code, ending.get("retryAfterSeconds"))
        return json_response({"error": fields}, code.http_status, headers)
    return json_response(fields)


async def _read_request(http: HttpRequest) -> Posted[Request]:
    return await requests.read_posted(http, partial(parse, Request))


async def _start(http: HttpRequest, caller: Caller, request: Request, delivery: Delivery) -> Log:
    """`/v1/models` lists agents among the models, so each must also answer as a `model`."""
    service = service_of(http)
    if not agent_as_model.names_an_agent(request, config_of(http)):
        return await service.start(caller, request, delivery)
    passage, event_types = RequestContext(request), delivery.event_types
    if event_types is None:  # without `reset`, which would take back the earlier trips' text too
        event_types = chosen_by(request.stream_chunks) - {"reset"}
    agent_as_model.address(passage, caller, event_types)
    if passage.warnings:
        passage.wrappers.append(partial(WithWarnings, passage.warnings))
    delivery = delivery._replace(event_types=event_types, wrappers=passage.wrappers)
    return await service.start(caller, passage.request, delivery)


async def _follow(http: HttpRequest, caller: Caller, position: Position) -> Response:
    if position.next_number is None:
        return Response(status_code=204)  # the one answer that stops an EventSource for good
    service = service_of(http)
    try:
        log = await service.find(caller, position.stream_id)
    except GatewayError as error:
        if error.code is Code.UNAVAILABLE:
            return short_stream(records.RETRY + b"\n")
        raise
    if http.method == "HEAD":
        return short_stream(b"")
    if position.next_number:
        service.observer.stream_resumed()
    encoder = _encoder(http)
    return stream_response(http, Reader(log, position.next_number), encoder)


def _stream_id(http: HttpRequest) -> str:
    """An event's id will do, since an EventSource knows no other."""
    return str(http.path_params["id"]).partition(".")[0]


def _encoder(http: HttpRequest) -> Encoder:
    match http.query_params.get("ping", "false").lower():
        case "true" | "1":
            return _WithPings()
        case "false" | "0":
            return Encoder()
    raise invalid("ping", "should be true or false")


ROUTES = [
    Route("/v1/stream", stream, methods=["GET", "POST"]),
    Route("/v1/streams", create, methods=["POST"]),
    Route("/v1/streams/{id}", read_or_stop, methods=["GET", "DELETE"]),
    Route("/v1/streams/{id}/state", state),
    Route("/v1/complete", complete, methods=["POST"]),
]

_EVENTS = ok(EVENT_STREAM, of=Event) | NOTHING_LEFT
_READING = parameters("header", "Last-Event-ID") + parameters("query", "lastEventId", "ping")
_ONCE = parameters("header", "Idempotency-Key") + parameters("query", "idempotencyKey")
_IN_QUERY = parameters("query", "model", "agent", "prompt", "system", "request")

PATHS = {
    "/v1/stream": {
        "parameters": _READING + _ONCE,
        "post": operation("Stream an answer", _EVENTS, Request),
        "get": operation("Stream an answer to an EventSource", _EVENTS, parameters=_IN_QUERY),
    },
    "/v1/streams": {
        "parameters": _ONCE,
        "post": operation("Start a stream", ok(JSON, of=CreatedStream, status="201"), Request),
    },
    "/v1/streams/{id}": {
        "parameters": parameters("path", "id"),
        "get": operation("Replay a stream, then follow it", _EVENTS, parameters=_READING),
        "delete": operation("Stop a stream", STOPPED),
    },
    "/v1/streams/{id}/state": {
        "parameters": parameters("path", "id"),
        "get": operation("Whether a stream has ended, and how", ok(JSON, of=StreamState)),
    },
    "/v1/complete": {
        "parameters": _ONCE,
        "post": operation(
            "Get an answer in one piece", ok(JSON, of=Done | AgentCompleted), Request
        ),
    },
}
