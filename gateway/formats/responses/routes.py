"""`POST /v1/responses`, and the routes that retrieve, resume and cancel a response."""

import re

from starlette.requests import Request as HttpRequest
from starlette.responses import Response as HttpResponse
from starlette.routing import Route

from gateway.auth import permissions
from gateway.auth.callers import Caller
from gateway.formats import errors
from gateway.formats.base import Exchange, Format
from gateway.formats.decoding import end_user
from gateway.formats.encoding import early_failure
from gateway.formats.responses import references, stored
from gateway.formats.responses.decoder import Decoder
from gateway.formats.responses.encoder import EventEncoder, events_in
from gateway.formats.responses.response import Response, head_of
from gateway.formats.responses.schema import ResponsesRequest, left_out
from gateway.formats.responses.websocket import DECLINE_WEBSOCKET
from gateway.http.openapi_builders import JSON, ok, operation, parameters
from gateway.http.requests import Posted, caller_of, service_of
from gateway.http.responses import EVENT_STREAM, json_response, naming_stream, short_stream
from gateway.http.sse import read_log, stream_response
from gateway.model.errors import Code, FieldPath, GatewayError, invalid
from gateway.model.event_kinds import EventTypes
from gateway.model.request import parse
from gateway.service.job_spec import JobOptions
from gateway.streams import records
from gateway.streams.log import Log, Reader
from gateway.util.jsonio import JsonObject

# An ending has the rest of a whole answer. What is not logged does not stand in the way of a retry.
_WHOLE: EventTypes = frozenset({"reasoning", "provider-tool", "source"})
_STREAMED: EventTypes = _WHOLE | {"delta", "tool-args", "citation", "file", "phase", "recovered"}


class _Creation(Exchange):
    def __init__(self, http: HttpRequest, caller: Caller, posted: Posted) -> None:
        super().__init__(http, caller, posted)
        self._body = parse(ResponsesRequest, posted.data)
        self._keys_left_out = left_out(posted.data)

    async def load_references(self) -> int:
        self._user = end_user(self.caller, self._body.user or self._body.safety_identifier)
        caller = permissions.end_user(self.caller, self._user)
        self._conversations = service_of(self.http).conversations(caller)
        self._input = await references.whole_input(self._conversations, self._body)
        return self._conversations.bytes_read

    def decode(self) -> JsonObject:
        self._decoder = Decoder(self._body, self._input.items, self._keys_left_out)
        return self._decoder.unified() | {"user": self._user}

    def options(self) -> JobOptions:
        body, head = self._body, head_of(self._body, self._decoder.tools.origins)
        middleware = {}
        if body.store and self._conversations.is_on:
            middleware[stored.MIDDLEWARE] = self._input.to_store
        return JobOptions(
            _STREAMED if body.stream else _WHOLE,
            resumable=body.background,
            response_id=head["echo"]["id"] if body.store or body.background else None,
            format_record=records.FormatRecord("response", head),
            keeps_turns=True,
            is_private=not (body.store or body.background),
            warnings=self._decoder.warnings(),
            middleware=middleware,
        )

    def client_field(self, field: FieldPath) -> FieldPath:
        return self._decoder.client_field(field)

    async def respond(self, log: Log) -> HttpResponse:
        http, body = self.http, self._body
        if body.background:  # its client needs the id at once
            return await (_streamed if body.stream else _as_it_stands)(http, log)
        if body.stream:
            failed = await early_failure(http, log, errors.response_to)
            return failed or await _streamed(http, log)
        response = await _ended(http, log)
        return response.failure.as_response() if response.failure else _json(response)


async def _retrieve(http: HttpRequest) -> HttpResponse:
    is_streamed = http.query_params.get("stream", "").lower() in ("true", "1")
    log = await _log_of(http)
    if log is None:
        return await _stored_response(http, is_streamed=is_streamed)
    if not is_streamed:
        return naming_stream(log.id, await _as_it_stands(http, log))
    if http.method == "HEAD":
        return short_stream(b"")
    after = http.query_params.get("starting_after", "-1")
    if not re.fullmatch(r"-1|[0-9]{1,12}", after):
        raise invalid("starting_after", "should be the `sequence_number` of the last event read")
    service_of(http).count_resume()
    return await _streamed(http, log, int(after))


async def _cancel(http: HttpRequest) -> HttpResponse:
    """Stop a response and return it. One that has ended is left as it is."""
    log = await _log_of(http)
    if log is None:
        return await _stored_response(http)
    await service_of(http).stop(log)
    return naming_stream(log.id, _json(await _ended(http, log)))


async def _log_of(http: HttpRequest) -> Log | None:
    return await service_of(http).find_response(await caller_of(http), http.path_params["id"])


async def _stored_response(http: HttpRequest, *, is_streamed: bool = False) -> HttpResponse:
    caller = await caller_of(http)
    caller.check_current()
    response_id = http.path_params["id"]
    kept = await stored.responses(service_of(http).conversations(caller), [response_id])
    if not kept:
        why = "this response is unknown, is no longer kept, or was made with `store: false`"
        raise GatewayError(Code.NOT_FOUND, why)
    if is_streamed:
        why = "this response's events are no longer kept; retrieve it without `stream`"
        raise GatewayError(Code.NOT_FOUND, why)
    return json_response(kept[response_id]["response"])


async def _begun(http: HttpRequest, log: Log) -> Response:
    """Read a response's head from its log, since the request may be a repeat of the first."""
    record = await read_log(http, log, lambda record: records.format_record_in(record) is not None)
    if head := record and records.format_record_in(record):
        return Response(head.value)
    raise _client_left()


async def _ended(http: HttpRequest, log: Log) -> Response:
    response = await _begun(http, log)

    def take(record: bytes) -> bool:
        for event in events_in([record]):
            response.take(event)
        return False

    if await read_log(http, log, take) is None:
        raise _client_left()
    return response


async def _as_it_stands(http: HttpRequest, log: Log) -> HttpResponse:
    has_ended = await service_of(http).ending_of(log) is not None
    return _json(await (_ended if has_ended else _begun)(http, log))


async def _streamed(http: HttpRequest, log: Log, starting_after: int = -1) -> HttpResponse:
    encoder = EventEncoder(await _begun(http, log), starting_after)
    return stream_response(http, Reader(log), encoder)


def _json(response: Response) -> HttpResponse:
    return json_response(response.as_json())


def _client_left() -> GatewayError:
    return GatewayError(Code.ABANDONED, "the client left before the answer")


RESPONSES = Format(
    routes=[
        DECLINE_WEBSOCKET,
        Route("/v1/responses", _Creation.endpoint, methods=["POST"]),
        Route("/v1/responses/{id}", _retrieve),
        Route("/v1/responses/{id}/cancel", _cancel, methods=["POST"]),
    ],
    middleware={stored.MIDDLEWARE: stored.ResponseKeeper},
    refuse=errors.refuse,
    paths={
        "/v1/responses": {
            "post": operation(
                "Answer in OpenAI's Responses format",
                ok(JSON, EVENT_STREAM),
                ResponsesRequest,
                errors.OpenAIRefusal,
            ),
            "get": operation(
                "Decline a WebSocket, so that the client uses POST",
                {"426": {"description": "There is no WebSocket"}},
                refusal=errors.OpenAIRefusal,
            ),
        },
        "/v1/responses/{id}": {
            "parameters": parameters("path", "id"),
            "get": operation(
                "Retrieve a response, or resume its stream",
                ok(JSON, EVENT_STREAM),
                refusal=errors.OpenAIRefusal,
                parameters=parameters("query", "stream", "starting_after"),
            ),
        },
        "/v1/responses/{id}/cancel": {
            "parameters": parameters("path", "id"),
            "post": operation("Cancel a response", ok(JSON), refusal=errors.OpenAIRefusal),
        },
    },
)
