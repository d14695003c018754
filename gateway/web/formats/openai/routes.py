"""`POST /v1/chat/completions`. Its clients cannot resume, so one that leaves cancels the answer."""

import asyncio
from contextlib import suppress
from typing import Any, cast

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.core.errors import FieldPath, GatewayError
from gateway.core.events import Done
from gateway.core.jsonio import JsonObject
from gateway.core.kinds import EventTypes
from gateway.core.request import parse
from gateway.service import Delivery
from gateway.streams.log import Log, Reader
from gateway.web.description import JSON, ok, operation
from gateway.web.formats.openai import decoder, encoder, failures, fields
from gateway.web.formats.openai.schema import ChatCompletionRequest
from gateway.web.formats.seam import Format, Translation
from gateway.web.responses import EVENT_STREAM, json_response
from gateway.web.streaming import stream_response, wait_for_event

HOLD_SECONDS = 25.0
"""How long a stream's status waits for content. Proxies give up on silence from about 30 s."""

_STREAMED: EventTypes = frozenset({"delta", "reasoning", "tool-args", "tool-call"})
# An ending has all of a whole answer but its reasoning. Text that is not logged as it comes does
# not stand in the way of a retry.
_WHOLE: EventTypes = frozenset({"reasoning"})


class _ChatCompletion(Translation):
    def __init__(self, http: HttpRequest, posted: Any) -> None:
        self._http = http
        self._body = parse(ChatCompletionRequest, posted)

    def decode(self) -> JsonObject:
        return decoder.decode(self._body)

    def delivery(self) -> Delivery:
        event_types = _STREAMED if self._body.stream else _WHOLE
        if self._body.reasoning and self._body.reasoning.exclude:
            event_types -= {"reasoning"}
        return Delivery(event_types, resumable=False)

    def spell(self, field: FieldPath) -> FieldPath:
        return fields.spell(field, self._body)

    async def respond(self, log: Log) -> Response:
        return await (self._streamed if self._body.stream else self._whole)(log)

    async def _whole(self, log: Log) -> Response:
        ending = await wait_for_event(self._http, log)
        if ending is None:
            return Response(status_code=204)  # the client has left
        if reply := failures.of_event(ending, self._body):
            return _failed(reply)
        return json_response(encoder.completion(log, self._body, cast(Done, ending)))

    async def _streamed(self, log: Log) -> Response:
        with suppress(TimeoutError):
            async with asyncio.timeout(HOLD_SECONDS):
                first = await wait_for_event(self._http, log, lambda e: e["type"] != "start")
            if first is None:
                return Response(status_code=204)
            if reply := failures.of_event(first, self._body):
                return _failed(reply)
        return stream_response(self._http, Reader(log), encoder.ChunkEncoder(log.id, self._body))


def _refuse(http: HttpRequest, error: GatewayError) -> Response:
    return _failed(failures.of_refusal(error))


def _failed(reply: failures.ErrorReply) -> Response:
    return json_response(reply.body, reply.status, reply.headers)


CHAT_COMPLETIONS = Format(
    routes=[Route("/v1/chat/completions", _ChatCompletion.endpoint, methods=["POST"])],
    refuse=_refuse,
    paths={
        "/v1/chat/completions": {
            "post": operation(
                "Answer in OpenAI's Chat Completions format",
                ok(JSON, EVENT_STREAM),
                ChatCompletionRequest,
                failures.OpenAIRefusal,
            ),
        },
    },
)
