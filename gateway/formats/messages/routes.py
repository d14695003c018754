"""`POST /v1/messages`. Its clients cannot resume, so one that leaves cancels the answer."""

import re

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.auth.callers import Caller
from gateway.auth.permissions import is_agent
from gateway.billing import token_estimates
from gateway.formats.base import Exchange, Format
from gateway.formats.decoding import end_user
from gateway.formats.encoding import early_failure
from gateway.formats.errors import ErrorReply, of_refusal
from gateway.formats.messages import errors
from gateway.formats.messages.count_tokens import InputTokens, count_tokens
from gateway.formats.messages.decoder import Decoder
from gateway.formats.messages.encoder import MessageEncoder
from gateway.formats.messages.non_streaming import all_events, whole_message
from gateway.formats.messages.schema import MessagesRequest
from gateway.http.openapi_builders import JSON, ok, operation, parameters
from gateway.http.requests import Posted, config_of
from gateway.http.responses import EVENT_STREAM, json_response
from gateway.http.sse import stream_response
from gateway.model.errors import Code, FieldPath, GatewayError, refused
from gateway.model.event_kinds import EventTypes
from gateway.model.events import Event
from gateway.model.request import Request
from gateway.service.job_spec import JobOptions
from gateway.streams.log import Log, Reader
from gateway.util.jsonio import JsonObject

# For a whole answer, the log needs only what its ending does not repeat.
_WHOLE: EventTypes = frozenset({"reasoning", "provider-tool", "passthrough", "recovered"})
_STREAMED: EventTypes = _WHOLE | {
    "delta",
    "tool-args",
    "tool-call",
    "usage",
    "source",
    "citation",
    "phase",
}
_BETA = re.compile(r"[\w.-]+", re.ASCII)


class _Message(Exchange):
    def __init__(self, http: HttpRequest, caller: Caller, posted: Posted) -> None:
        super().__init__(http, caller, posted)
        self._decoder = Decoder(posted.data)
        self._body = self._decoder.body
        is_for_agent = is_agent(self._body.model.strip(), config_of(http))
        # A token and an agent may not use `providerOptions`, so neither gets a passthrough.
        self._gets_passthrough = not (caller.grant or is_for_agent)
        self._input_tokens = 0

    def decode(self) -> JsonObject:
        unified = self._decoder.unified()
        unified["user"] = end_user(self.caller, self._decoder.user_id)
        if not self._gets_passthrough:
            self._restrict(unified)
        return unified

    def complete(self, request: Request) -> Request:
        # Context meters read the input's size from `message_start`, before a provider has told it.
        self._input_tokens = token_estimates.input_tokens(request)
        if not self._gets_passthrough:
            return request
        betas = _BETA.findall(",".join(self.http.headers.getlist("anthropic-beta")))
        return request.model_copy(update={"passthrough": self._decoder.passthrough(request, betas)})

    def _restrict(self, unified: JsonObject) -> None:
        """Refuse, or leave out with a warning, what a token or an agent cannot use."""
        decoder, grant = self._decoder, self.caller.grant
        code, who = (Code.FORBIDDEN, "a token") if grant else (Code.UNSUPPORTED, "an agent")
        if decoder.essential:
            raise refused(code, decoder.essential, f"{who} cannot use this; leave it out")
        if decoder.has_extras:
            decoder.warn("model", f"fields and tools that {who} cannot use were left out")
        if grant and (offered := unified["providerTools"]):
            kept = [t for t in offered if grant.may_ask_for(t["type"]) or not t["optional"]]
            unified["providerTools"] = kept or None
            if kept != offered:
                decoder.warn("tools", "those that this token does not grant were left out")

    def options(self) -> JobOptions:
        event_types = _STREAMED if self._body.stream else _WHOLE
        return JobOptions(
            event_types, resumable=False, keeps_turns=True, warnings=self._decoder.warnings()
        )

    def client_field(self, field: FieldPath) -> FieldPath:
        return self._decoder.client_field(field)

    async def respond(self, log: Log) -> Response:
        http = self.http
        encoder = MessageEncoder(log.id, self._body.model, self.client_field, self._input_tokens)
        if self._body.stream:
            failed = await early_failure(http, log, _failure_in)
            return failed or stream_response(http, Reader(log), encoder)
        if (events := await all_events(http, log)) is None:
            return Response(status_code=204)  # the client has left
        return _failure_in(events[-1]) or json_response(whole_message(encoder, events))


def _failure_in(event: Event) -> Response | None:
    reply = errors.of_event(event)
    return _failed(reply) if reply else None


def _refuse(http: HttpRequest, error: GatewayError) -> Response:
    return _failed(of_refusal(error))


def _failed(reply: ErrorReply) -> Response:
    return json_response(errors.body_of(reply), errors.status_of(reply), reply.headers)


MESSAGES = Format(
    routes=[
        Route("/v1/messages", _Message.endpoint, methods=["POST"]),
        Route("/v1/messages/count_tokens", count_tokens, methods=["POST"]),
    ],
    refuse=_refuse,
    paths={
        "/v1/messages": {
            "parameters": parameters("header", "anthropic-beta"),
            "post": operation(
                "Answer in Anthropic's Messages format",
                ok(JSON, EVENT_STREAM),
                MessagesRequest,
                errors.AnthropicRefusal,
            ),
        },
        "/v1/messages/count_tokens": {
            "post": operation(
                "Estimate the input tokens of a Messages request",
                ok(JSON, of=InputTokens),
                MessagesRequest,
                errors.AnthropicRefusal,
            ),
        },
    },
)
