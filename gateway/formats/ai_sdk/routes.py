"""`POST /v1/ai-sdk/chat`, and the route on which the SDK resumes a chat."""

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.auth.callers import Caller
from gateway.formats.ai_sdk.continued_message import ContinuedMessage
from gateway.formats.ai_sdk.decoder import Decoder
from gateway.formats.ai_sdk.encoder import UIMessageEncoder
from gateway.formats.ai_sdk.schema import ChatRequest
from gateway.formats.base import Exchange, Format
from gateway.http.openapi_builders import NOTHING_LEFT, STOPPED, ok, operation, parameters
from gateway.http.requests import Posted, caller_of, service_of
from gateway.http.responses import EVENT_STREAM, error_response, short_stream
from gateway.http.sse import stream_response
from gateway.model.errors import FieldPath
from gateway.service.job_spec import JobOptions
from gateway.streams.log import Log, Reader
from gateway.util.jsonio import JsonObject

_HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}


class _Chat(Exchange):
    def __init__(self, http: HttpRequest, caller: Caller, posted: Posted) -> None:
        super().__init__(http, caller, posted)
        self._decoder = Decoder(posted.data, http.query_params, caller)
        self._continued = ContinuedMessage.of(self._decoder.chat, posted.data)
        self._format_record = self._continued.as_record()

    def decode(self) -> JsonObject:
        return self._decoder.unified()

    def options(self) -> JobOptions:
        options = JobOptions(keeps_turns=True, warnings=self._decoder.warnings())
        if chat_id := self._decoder.chat.id:
            return options._replace(chat_id=chat_id, format_record=self._format_record)
        return options._replace(resumable=False)  # Without an id, nothing can resume it.

    def client_field(self, field: FieldPath) -> FieldPath:
        return self._decoder.client_field(field)

    async def respond(self, log: Log) -> Response:
        return _response(self.http, log, self._continued)


async def _resume_or_stop(http: HttpRequest) -> Response:
    """Replay a chat's latest stream, even a finished one: the page may lack its end."""
    service = service_of(http)
    if (log := await service.find_chat(await caller_of(http), http.path_params["chatId"])) is None:
        return Response(status_code=204)
    if http.method == "DELETE":
        await service.stop(log)
        return Response(status_code=204)
    if http.method == "HEAD":
        return short_stream(b"")
    service.count_resume()
    return _response(http, log)


def _response(http: HttpRequest, log: Log, posted: ContinuedMessage | None = None) -> Response:
    encoder = UIMessageEncoder(log.id, posted)
    return stream_response(http, Reader(log), encoder, _HEADERS)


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
