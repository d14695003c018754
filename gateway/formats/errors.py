"""Refusals and bad endings, as OpenAI's errors."""

from typing import NamedTuple

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from typing_extensions import TypedDict

from gateway.formats.encoding import why_unusable
from gateway.http.responses import error_headers, json_response
from gateway.model.errors import Code, GatewayError, format_path
from gateway.model.events import Done, Event, Failure

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# Frameworks trim a history when they see OpenAI's own code for a full context.
_CODES = {Code.CONTEXT_LENGTH: "context_length_exceeded"}


class OpenAIError(TypedDict):
    """An error as OpenAI's SDKs read it."""

    message: str
    type: str
    param: str | None
    code: str


class OpenAIRefusal(TypedDict):
    """The body of an error response, or of an error in a stream."""

    error: OpenAIError


class ErrorReply(NamedTuple):
    """An error for a vendor's SDK: its status, its body's fields and its advice on retrying."""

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

    def as_response(self) -> Response:
        return json_response(self.body, self.status, self.headers)


def refuse(http: HttpRequest, error: GatewayError) -> Response:
    return of_refusal(error).as_response()


def response_to(event: Event, *, wants_one_call: bool = False) -> Response | None:
    """Make the error response for an event, if it is an ending that must not pass for an answer."""
    reply = None
    if event["type"] == "error":
        reply = of_failure(event)
    elif event["type"] == "done":
        reply = of_done(event, wants_one_call=wants_one_call)
    return reply.as_response() if reply else None


def of_refusal(error: GatewayError) -> ErrorReply:
    return of_failure(error.failure())._replace(param=format_path(error.field) or None)


def of_failure(failure: Failure) -> ErrorReply:
    code = Code(failure["code"])
    headers = error_headers(code, failure.get("retryAfterSeconds"))
    return ErrorReply(
        code.http_status,
        _CODES.get(code, str(code)),
        failure["message"],
        retryable=failure["retryable"],
        advice_headers=tuple(headers.items()),
    )


def of_done(
    done: Done, begun_call_id: str | None = None, *, wants_one_call: bool = False
) -> ErrorReply | None:
    """Say why this ending must not pass for an answer, if it must not."""
    if unusable := why_unusable(done, begun_call_id):
        return ErrorReply(*unusable)
    if wants_one_call and (count := len(done["message"].get("toolCalls", ()))) > 1:
        message = f"the model made {count} calls, but parallel_tool_calls is false"
        return ErrorReply(502, "invalid_tool_call", message)
    return None
