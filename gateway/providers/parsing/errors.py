"""Providers' errors, from an HTTP refusal or from mid-stream, as the gateway's own codes.

The vendors' names for their errors do not collide, and compatible servers borrow from each other,
so one reading serves every wire: first the names in the body, then the status.
"""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from gateway.core import jsonio
from gateway.core.errors import Code, GatewayError
from gateway.core.jsonio import JsonObject

# Names that say more than the status does: a 429 may be spent quota, and a 400 a bad key.
_TELLING_NAMES = {
    Code.PROVIDER_QUOTA: (
        "quota_exceeded|insufficient_quota|billing_|credit_balance|spend_limit|usage_limit|PerDay"
        "|exceeded_current_quota"
    ),
    Code.PROVIDER_AUTH: "API_KEY_INVALID|invalid_api_key|wrong_api_key",
    Code.CONTEXT_LENGTH: "context_length|context_size|context_window",
    Code.NOT_FOUND: "model_not_found",
    Code.RATE_LIMITED: "rate_limit",
    Code.PROVIDER_ERROR: "tool_use_failed",  # Groq's 400 for a call that its model botched
}
# Names that stand in for a status, which an error in mid-stream does not have.
_STATUS_NAMES = {
    Code.RATE_LIMITED: "rate_limit|throttling|resource_exhausted",
    Code.OVERLOADED: "overloaded|unavailable|insufficient_system_resource",
    Code.TIMEOUT: "timeout|deadline_exceeded",
    Code.PROVIDER_AUTH: "authentication|permission|accessdenied",
    Code.NOT_FOUND: "not_found",
    Code.INVALID_REQUEST: "invalid_|validation|policy|content_filter|image_|too_large",
}
_STATUSES = {
    401: Code.PROVIDER_AUTH,
    402: Code.PROVIDER_QUOTA,
    403: Code.PROVIDER_AUTH,
    404: Code.NOT_FOUND,
    408: Code.TIMEOUT,
    409: Code.PROVIDER_ERROR,
    424: Code.PROVIDER_ERROR,
    429: Code.RATE_LIMITED,
    503: Code.OVERLOADED,
    504: Code.TIMEOUT,
    529: Code.OVERLOADED,
}
# Errors that only their wording tells from a bad request or a bad key.
_TELLING_WORDS = {
    Code.CONTEXT_LENGTH: (
        "(prompt|input) is too long|max(imum)? context length|exceeds the (available )?context"
        "|input token count.{0,40} exceeds|input tokens exceeded|reduce the length of the messages"
    ),
    Code.PROVIDER_QUOTA: "credit balance",
    Code.PROVIDER_AUTH: "incorrect api key",
    Code.NOT_FOUND: "model identifier is invalid",
    Code.INVALID_REQUEST: "input was flagged",  # OpenRouter's 403 for moderation
}
_NAME_KEYS = {"type", "code", "status", "reason", "error_code", "quotaId"}


def stream_error(payload: Any) -> GatewayError:
    """An error that came after the 200."""
    details = _details(payload)
    numbers = (details.get(key) for key in ("status_code", "code", "status"))
    status = next((n for n in numbers if isinstance(n, int) and 400 <= n < 600), None)
    return _classified(details, status)


def http_error(status: int, headers: Mapping[str, str], body: bytes) -> GatewayError:
    try:
        details = _details(jsonio.loads(body))
    except ValueError:
        text = body.decode(errors="replace").strip()
        details = {} if text.startswith(("<", "{")) else {"message": text}  # a page says nothing
    error = _classified(details, status)
    error.status = status
    error.retry_after_seconds = _retry_after(headers) or error.retry_after_seconds
    if status < 400 or headers.get("x-should-retry") == "false":
        error.retryable = False
    return error


def _details(payload: Any) -> JsonObject:
    if isinstance(payload, list) and payload:  # Gemini wraps a refusal like its answers
        payload = payload[0]
    while isinstance(payload, dict) and payload.get("error"):
        payload = payload["error"]
    return payload if isinstance(payload, dict) else {"message": payload}


def _classified(details: JsonObject, status: int | None) -> GatewayError:
    fields = list(_string_fields(details))
    names = " ".join(value for key, value in fields if key in _NAME_KEYS)
    said = [value for key, value in fields if key in ("message", "Message", "detail", "msg", "raw")]
    message = ": ".join(dict.fromkeys(filter(None, said))) or names
    message = message or (f"HTTP {status} with no reason given" if status else "no reason given")
    delays = (re.fullmatch(r"(\d+\.?\d*)s", value) for key, value in fields if key == "retryDelay")
    delay = next((float(found[1]) for found in delays if found), None)
    return GatewayError(_code(names, message, status), message, retry_after_seconds=delay)


def _code(names: str, message: str, status: int | None) -> Code:
    code = _named(_TELLING_NAMES, names)
    if code is None and status is not None:
        code = _STATUSES.get(status, Code.INVALID_REQUEST if status // 100 == 4 else None)
    elif code is None:
        code = _named(_STATUS_NAMES, names)
    if code in (None, Code.INVALID_REQUEST, Code.PROVIDER_AUTH):
        code = _named(_TELLING_WORDS, message) or code
    return code or Code.PROVIDER_ERROR


def _named(patterns: Mapping[Code, str], names: str) -> Code | None:
    matches = (code for code, pattern in patterns.items() if re.search(pattern, names, re.I))
    return next(matches, None)


def _string_fields(value: Any, key: str = "", depth: int = 8) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif key == "loc" and isinstance(value, list):  # the field that a validation error is about
        yield "msg", ".".join(map(str, value))
    elif isinstance(value, list) and depth:
        for item in value:
            yield from _string_fields(item, key, depth - 1)
    elif isinstance(value, dict) and depth:
        for name, item in value.items():
            if name != "input":  # a validation error repeats the request there
                yield from _string_fields(item, name, depth - 1)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    milliseconds = headers.get("retry-after-ms") or headers.get("x-amz-retry-after") or ""
    value = headers.get("retry-after", "")
    for text, unit in (milliseconds, 0.001), (value, 1):
        if re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", text):
            return float(text) * unit
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
