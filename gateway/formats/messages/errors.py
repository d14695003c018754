"""Refusals and bad endings, as Anthropic's errors."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from gateway.formats.encoding import why_unusable
from gateway.formats.errors import ErrorReply, of_failure
from gateway.model.events import Event

_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_TOO_LONG = "prompt is too long"  # the words on which clients compact a history


class AnthropicError(TypedDict):
    """An error as Anthropic's SDKs read it."""

    type: str
    message: str
    code: str
    details: NotRequired[dict[str, str]]


class AnthropicRefusal(TypedDict):
    """The body of an error response, or of an `error` event."""

    type: Literal["error"]
    error: AnthropicError


def of_event(event: Event, begun_call_id: str | None = None) -> ErrorReply | None:
    if event["type"] == "error":
        return of_failure(event)
    unusable = why_unusable(event, begun_call_id) if event["type"] == "done" else None
    return ErrorReply(*unusable) if unusable else None


def status_of(reply: ErrorReply) -> int:
    return 529 if reply.code == "overloaded" else reply.status


def body_of(reply: ErrorReply) -> AnthropicRefusal:
    usual = "invalid_request_error" if reply.status < 500 else "api_error"
    kind, message = _TYPES.get(status_of(reply), usual), reply.message
    if reply.code == "context_length_exceeded" and not message.startswith(_TOO_LONG):
        message = f"{_TOO_LONG}: {message}"
    error = AnthropicError(type=kind, message=message, code=reply.code)
    if reply.param == "thread":  # on this, the SDK's tool runner sends whole histories instead
        error["details"] = {"error_code": "thread_unsupported_request"}
    return {"type": "error", "error": error}
