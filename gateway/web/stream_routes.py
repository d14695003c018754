"""The routes that start, read and stop streams."""

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.access.callers import Caller, new_capability
from gateway.core.errors import Code, GatewayError, invalid
from gateway.streams import records
from gateway.streams.log import Reader
from gateway.streams.records import Position
from gateway.web import inputs
from gateway.web.inputs import caller_of, service_of
from gateway.web.responses import json_response, refusal_headers, short_stream
from gateway.web.streaming import stream_response, wait_for_event

_PREFETCH_HEADERS = ("sec-purpose", "purpose", "x-purpose", "x-moz")


async def stream(http: HttpRequest) -> Response:
    caller = caller_of(http)
    if position := inputs.resume_position(http):
        return await _follow(http, caller, position)
    caller.check_current()
    request, name = await inputs.repeatable_request(http)
    if http.method == "HEAD":
        return short_stream(b"")
    if any(header in http.headers for header in _PREFETCH_HEADERS):
        # Not a 2xx, or the browser would keep this in place of the answer.
        raise GatewayError(Code.FORBIDDEN, "a prefetch does not start a stream")
    service = service_of(http)
    starting = service.start_once(caller, request, name) if name else service.start(caller, request)
    return stream_response(http, Reader(await starting))


async def create(http: HttpRequest) -> Response:
    caller = caller_of(http)
    if position := inputs.resume_position(http):
        return await _follow(http, caller, position)
    caller.check_current()
    request, capability = await inputs.request_from_body(http), new_capability()
    log = await service_of(http).start(caller, request, capability=capability)
    url = f"/v1/streams/{log.id}?token={capability}"
    return json_response({"id": log.id, "url": url}, 201, {"location": url})


async def read_or_stop(http: HttpRequest) -> Response:
    caller, service = caller_of(http), service_of(http)
    stream_id = http.path_params["id"].partition(".")[0]  # an event's id will do
    if http.method == "DELETE":
        await service.store.stop(await service.find(caller, stream_id))
        return Response(status_code=204)
    position = inputs.resume_position(http) or Position(stream_id, 0)
    if position.stream_id != stream_id and position.next_number is not None:
        raise invalid("Last-Event-ID", "belongs to another stream")
    return await _follow(http, caller, position)


async def complete(http: HttpRequest) -> Response:
    caller = caller_of(http)
    caller.check_current()
    request = await inputs.request_from_body(http)
    log = await service_of(http).start(caller, request, live=False, resumable=False)
    ending = await wait_for_event(http, log)
    if ending is None:
        return Response(status_code=204)  # nobody is there to read it
    fields = {key: value for key, value in ending.items() if key != "type"}
    if ending["type"] == "error" or ending["type"] == "agent.error":
        code = Code(ending["code"])
        headers = refusal_headers(code, ending.get("retryAfterSeconds"))
        return json_response({"error": fields}, code.http_status, headers)
    return json_response(fields)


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
        service.metrics.resumes.inc()
    return stream_response(http, Reader(log, position.next_number))


ROUTES = [
    Route("/v1/stream", stream, methods=["GET", "POST"]),
    Route("/v1/streams", create, methods=["POST"]),
    Route("/v1/streams/{id}", read_or_stop, methods=["GET", "DELETE"]),
    Route("/v1/complete", complete, methods=["POST"]),
]
