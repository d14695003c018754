"""`POST /v1/ai-sdk/chat`, and the route on which the SDK resumes a chat."""

from typing import Any

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.formats.ai_sdk.decoder import Decoder
from gateway.formats.ai_sdk.encoder import UIMessageEncoder
from gateway.formats.ai_sdk.prologue import Prologue
from gateway.formats.ai_sdk.schema import ChatRequest
from gateway.formats.base import Format, Translation
from gateway.http.openapi_builders import NOTHING_LEFT, STOPPED, ok, operation, parameters
from gateway.http.requests import caller_of, service_of
from gateway.http.responses import EVENT_STREAM, error_response, short_stream
from gateway.http.sse import stream_response
from gateway.model.errors import Code, FieldPath, GatewayError
from gateway.service.service import Delivery
from gateway.streams.log import Log, Reader
from gateway.streams.store import LookupKey
from gateway.util.jsonio import JsonObject

_HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}


class _Chat(Translation):
    def __init__(self, http: HttpRequest, posted: Any) -> None:
        self._http = http
        self._decoder = Decoder(posted, http.query_params, from_token=bool(caller_of(http).grant))
        self._prologue = Prologue.of(self._decoder.chat, posted)
        self._note = self._prologue.as_note()

    def decode(self) -> JsonObject:
        return self._decoder.decode()

    def delivery(self) -> Delivery:
        chat_id = self._decoder.chat.id
        if not chat_id:  # nothing can resume it
            return Delivery(resumable=False)
        return Delivery(name=LookupKey(_name(chat_id)), note=self._note)

    def client_field(self, field: FieldPath) -> FieldPath:
        return self._decoder.client_field(field)

    async def respond(self, log: Log) -> Response:
        return _response(self._http, log, self._prologue)


async def _resume_or_stop(http: HttpRequest) -> Response:
    """A finished stream is replayed too: only the page knows whether it has the whole message."""
    caller, service = caller_of(http), service_of(http)
    try:
        log = await service.find_named(caller, _name(http.path_params["chatId"]))
    except GatewayError as error:
        if error.code is Code.NOT_FOUND:
            return Response(status_code=204)
        raise
    if http.method == "DELETE":
        await service.store.stop(log)
        return Response(status_code=204)
    if http.method == "HEAD":
        return short_stream(b"")
    service.observer.stream_resumed()
    return _response(http, log)


def _response(http: HttpRequest, log: Log, posted: Prologue | None = None) -> Response:
    encoder = UIMessageEncoder(log.id, posted)
    return stream_response(http, Reader(log), encoder, _HEADERS)


def _name(chat_id: str) -> str:
    return f"ai-sdk/{chat_id}"


AI_SDK = Format(
    routes=[
        Route("/v1/ai-sdk/chat", _Chat.endpoint, methods=["POST"]),
        Route("/v1/ai-sdk/chat/{chatId:path}/stream", _resume_or_stop, methods=["GET", "DELETE"]),
    ],
    refuse=error_response,
    paths={
        "/v1/ai-sdk/chat": {
            "post": operation(
                "Answer `useChat` with a UI message stream",
                ok(EVENT_STREAM),
                ChatRequest,
                parameters=parameters("query", "model", "agent"),
            ),
        },
        "/v1/ai-sdk/chat/{chatId}/stream": {
            "parameters": parameters("path", "chatId"),
            "get": operation(
                "Replay a chat's latest stream, then follow it", ok(EVENT_STREAM) | NOTHING_LEFT
            ),
            "delete": operation("Stop a chat's latest stream", STOPPED),
        },
    },
)
