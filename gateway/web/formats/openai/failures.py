"""Refusals and bad endings, as OpenAI's errors."""

from typing import NamedTuple

from typing_extensions import TypedDict

from gateway.core.errors import Code, GatewayError, written
from gateway.core.events import Done, Event, Failure
from gateway.web.formats.openai.schema import ChatCompletionRequest
from gateway.web.responses import refusal_headers

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# Frameworks trim a history when they see OpenAI's own code for a full context.
_CODES = {Code.CONTEXT_LENGTH: "context_length_exceeded"}


class OpenAIError(TypedDict):
    message: str
    type: str
    param: str | None
    code: str


class OpenAIRefusal(TypedDict):
    error: OpenAIError


class ErrorReply(NamedTuple):
    status: int
    code: str
    message: str
    param: str | None = None
    retryable: bool = False
    advice_headers: tuple[tuple[str, str], ...] = ()

    @property
    def body(self) -> OpenAIRefusal:
        usual = "invalid_request_error" if self.status < 500 else "server_error"
        kind = _TYPES.get(self.status, usual)
        error = OpenAIError(message=self.message, type=kind, param=self.param, code=self.code)
        return {"error": error}

    @property
    def headers(self) -> dict[str, str]:
        # By status alone the SDKs would retry every 5xx, a provider's bad key included.
        return {"x-should-retry": str(self.retryable).lower(), **dict(self.advice_headers)}


def of_refusal(error: GatewayError) -> ErrorReply:
    return of_failure(error.failure())._replace(param=written(error.field) or None)


def of_event(event: Event, body: ChatCompletionRequest) -> ErrorReply | None:
    if event["type"] == "error":
        return of_failure(event)
    return of_done(event, body) if event["type"] == "done" else None


def of_failure(failure: Failure) -> ErrorReply:
    code = Code(failure["code"])
    headers = refusal_headers(code, failure.get("retryAfterSeconds"))
    return ErrorReply(
        code.http_status,
        _CODES.get(code, str(code)),
        failure["message"],
        retryable=failure["retryable"],
        advice_headers=tuple(headers.items()),
    )


def of_done(
    done: Done, body: ChatCompletionRequest, begun_call_id: str | None = None
) -> ErrorReply | None:
    """Why this ending must not pass for an answer, if so.

    A finish reason can account for an invalid call, but not for one that the client has begun to
    receive: frameworks repair cut JSON, and would run it.
    """
    if done["finishReason"] == "cancelled":
        return ErrorReply(409, "cancelled", "the stream was stopped before the answer was whole")
    accounted_for = done["finishReason"] in ("length", "content_filter")
    for call in done.get("invalidToolCalls", ()):
        if not accounted_for or call["id"] == begun_call_id:
            message = f"the model's call of {call['name'][:80]!r} is unusable: {call['reason']}"
            return ErrorReply(502, "invalid_tool_call", message)
    # Frameworks force one call to get a structured answer, and would drop a second unseen.
    wants_one = body.parallel_tool_calls is False and isinstance(body.tool_choice, dict)
    if wants_one and (count := len(done["message"].get("toolCalls", ()))) > 1:
        message = f"the model made {count} calls, but parallel_tool_calls is false"
        return ErrorReply(502, "invalid_tool_call", message)
    return None
