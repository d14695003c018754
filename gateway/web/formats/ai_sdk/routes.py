"""`POST /v1/ai-sdk/chat`, and the route on which the SDK resumes a chat."""

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.core.errors import Code, GatewayError
from gateway.streams import records
from gateway.streams.log import Reader
from gateway.web.formats.ai_sdk.decoder import Decoder
from gateway.web.formats.ai_sdk.encoder import Encoder
from gateway.web.formats.ai_sdk.prologue import Prologue
from gateway.web.inputs import caller_of, read_json, service_of
from gateway.web.responses import short_stream
from gateway.web.streaming import stream_response

_HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}
_RELEASED = GatewayError(
    Code.UNAVAILABLE, "this replica can no longer follow the stream; resume it"
)


async def chat(http: HttpRequest) -> Response:
    caller = caller_of(http)
    caller.check_current()
    posted = await read_json(http)
    decoder = Decoder(posted, http.query_params)
    request, chat_id = decoder.request(), decoder.chat.id
    prologue = Prologue.of(decoder.chat, posted).encode()
    with decoder.in_its_words():
        log = await service_of(http).start(
            caller, request, resumable=bool(chat_id), name=chat_id and _name(chat_id)
        )
    log.extend([prologue])  # no await since `start`, so it precedes the generation's events
    return stream_response(http, Reader(log), Encoder(log.id, is_replay=False), _HEADERS)


async def resume_or_stop(http: HttpRequest) -> Response:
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
    service.metrics.resumes.inc()
    return stream_response(http, _ReaderToAnEnding(log), Encoder(log.id, is_replay=True), _HEADERS)


def _name(chat_id: str) -> str:
    return f"ai-sdk/{chat_id}"


class _ReaderToAnEnding(Reader):
    """A replica may release its readers early, and the SDK takes any clean end for success."""

    _is_released = False

    def release(self) -> None:
        self._is_released = True
        self.on_news()

    def take(self) -> list[bytes]:
        batch = super().take()
        if batch or self.is_over or not self._is_released:
            return batch
        self.is_over = True
        return [records.encode_ending(b"", {"type": "error", **_RELEASED.failure()})]


ROUTES = [
    Route("/v1/ai-sdk/chat", chat, methods=["POST"]),
    Route("/v1/ai-sdk/chat/{chatId:path}/stream", resume_or_stop, methods=["GET", "DELETE"]),
]
