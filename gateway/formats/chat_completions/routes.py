"""`POST /v1/chat/completions`. Its clients cannot resume, so one that leaves cancels the answer."""

from typing import cast

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.auth.callers import Caller
from gateway.formats import errors
from gateway.formats.base import Exchange, Format
from gateway.formats.chat_completions import encoder
from gateway.formats.chat_completions.decoder import Decoder
from gateway.formats.chat_completions.schema import ChatCompletionRequest
from gateway.formats.decoding import end_user
from gateway.formats.encoding import early_failure
from gateway.http.openapi_builders import JSON, ok, operation
from gateway.http.requests import Posted
from gateway.http.responses import EVENT_STREAM, json_response
from gateway.http.sse import stream_response, wait_for_event
from gateway.model.errors import FieldPath
from gateway.model.event_kinds import EventTypes
from gateway.model.events import Done, Event
from gateway.service.job_spec import JobOptions
from gateway.streams.log import Log, Reader
from gateway.util.jsonio import JsonObject

_STREAMED: EventTypes = frozenset(
    {"delta", "reasoning", "tool-args", "tool-call", "phase", "recovered"}
)
# An ending has all of a whole answer but its reasoning. Text that is not logged as it comes does
# not stand in the way of a retry.
_WHOLE: EventTypes = frozenset({"reasoning"})


class _ChatCompletion(Exchange):
    def __init__(self, http: HttpRequest, caller: Caller, posted: Posted) -> None:
        super().__init__(http, caller, posted)
        self._decoder = Decoder(posted.data)
        self._body = self._decoder.body

    def decode(self) -> JsonObject:
        user = end_user(self.caller, self._body.user or self._body.safety_identifier)
        return self._decoder.unified() | {"user": user}

    def options(self) -> JobOptions:
        event_types = _STREAMED if self._body.stream else _WHOLE
        if self._body.reasoning and self._body.reasoning.exclude:
            event_types -= {"reasoning"}
        return JobOptions(
            event_types, resumable=False, keeps_turns=True, warnings=self._decoder.warnings()
        )

    def client_field(self, field: FieldPath) -> FieldPath:
        return self._decoder.client_field(field)

    async def respond(self, log: Log) -> Response:
        return await (self._streamed if self._body.stream else self._whole)(log)

    async def _whole(self, log: Log) -> Response:
        thoughts: list[str] = []

        def collect_reasoning(event: Event) -> None:
            if event["type"] == "reasoning":
                thoughts.append(event["delta"])

        ending = await wait_for_event(self.http, log, collect_reasoning)
        if ending is None:
            return Response(status_code=204)  # the client has left
        return self._failure_in(ending) or json_response(
            encoder.completion(log.id, self._body, cast(Done, ending), "".join(thoughts))
        )

    async def _streamed(self, log: Log) -> Response:
        if failed := await early_failure(self.http, log, self._failure_in):
            return failed
        return stream_response(self.http, Reader(log), encoder.ChunkEncoder(log.id, self._body))

    def _failure_in(self, event: Event) -> Response | None:
        return errors.response_to(event, wants_one_call=self._body.wants_one_call)


CHAT_COMPLETIONS = Format(
    routes=[Route("/v1/chat/completions", _ChatCompletion.endpoint, methods=["POST"])],
    refuse=errors.refuse,
    paths={
        "/v1/chat/completions": {
            "post": operation(
                "Answer in OpenAI's Chat Completions format",
                ok(JSON, EVENT_STREAM),
                ChatCompletionRequest,
                errors.OpenAIRefusal,
            ),
        },
    },
)
