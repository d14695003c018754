"""Providers' errors, from an HTTP refusal or from mid-stream, as the gateway's own codes.

The vendors' names for their errors do not collide, and compatible servers borrow from each other,
so one reading serves every wire: first the names in the body, then the status, and last the shape
of the message, for the errors that servers send under any name and status.
"""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from gateway.model.errors import Code, GatewayError
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

# Names that say more than the status does: a 429 may be spent quota, and a 400 a bad key.
_TELLING_NAMES = {
    Code.PROVIDER_QUOTA: (
        "quota_exceeded|insufficient_quota|billing_|credit_balance|spend_limit|usage_limit|PerDay"
        "|exceeded_current_quota|ServiceQuotaExceeded|arrearage"
    ),
    Code.PROVIDER_AUTH: "API_KEY_INVALID|invalid_api_key|wrong_api_key",
    Code.CONTEXT_LENGTH: "context_length|context_size|context_window",
    Code.NOT_FOUND: r"model_(not_found|decommissioned|deprecated|retired)|invalid_model\b",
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
    498: Code.OVERLOADED,  # Groq, when its flex tier is full
    503: Code.OVERLOADED,
    504: Code.TIMEOUT,
    529: Code.OVERLOADED,
}
# A shape is a subject and a complaint about it, in any order within one message.
# These go on to repeat a client's own words, which could read like any of the shapes below.
_QUOTES_THE_REQUEST = re.compile(r"\binvalid (schema|value)\b", re.I)
_SHAPES = {
    Code.PROVIDER_QUOTA: [
        (
            r"\b(balance|credits?|funds)\b",
            "insufficient|too low|exhausted|depleted|not enough|out of|used all|requires more",
        ),
        (r"(usage|spend(ing)?|monthly|weekly) (limit|cap)", "reached|exceeded|exhausted"),
        ("billing", r"\b(enabled?|disabled|not active)\b"),
    ],
    Code.CONTEXT_LENGTH: [
        (
            r"context[ _](length|window|limit|size)|(available|the) context|model token limit"
            r"|(prompt|input|conversation) (tokens?|length|(is )?too long)|length of the messages"
            r"|number of tokens allowed",
            r"exceed|too (long|large|many)|longer than|overflow|\bmax(imum)?\b|reduce|range of",
        )
    ],
    Code.PROVIDER_AUTH: [
        ("api key", "incorrect|not valid|expired"),
        (
            r"\b(account|organi[sz]ation) (is|was|has been)\b",
            "suspended|disabled|deactivated|banned|restricted|terminated",
        ),
        (r"\baccess to\b", r"not allowed (for this account|from)"),
        (r"\b(country|countries|region|location)\b", r"not (supported|available) (for the api|in)"),
    ],
    Code.NOT_FOUND: [
        (r"\bmodel\b", r"decommissioned|\bretired\b|end of (its )?life|identifier is invalid"),
    ],
    Code.INVALID_REQUEST: [
        ("input", "was flagged"),  # OpenRouter's 403 for moderation
        ("image", "unknown format"),  # Ollama's 500 for an image that it cannot decode
    ],
}
# A rate limit that lifts soon, whatever the provider calls it: Cerebras says "quota".
_SHORT_PERIOD = re.compile(r"per[ -](second|min)|\b[TR]PM\b", re.I)
_LIMIT_AND_SIZE = re.compile(r"Limit (\d{1,12}), Requested (\d{1,12})")
# A router quotes the error of the provider behind it as JSON inside a string.
_QUOTED_NAME = re.compile(r'"(?:type|code|status|reason|quotaId)": ?"([\w.-]+)"')
_MAX_READ_LENGTH = 4000
_MESSAGE_KEYS = {"message", "Message", "detail", "msg", "raw", "status_msg"}
_NAME_KEYS = {"type", "code", "status", "reason", "error_code", "quotaId"}


def is_error(frame: JsonObject) -> bool:
    """Whether a frame with no content is an error, in any of the forms that come under a 200."""
    status = frame.get("base_resp") or {}  # MiniMax's, which is 0 when all is well
    has_reason = frame.get("code") not in (None, 0, 200) and not _MESSAGE_KEYS.isdisjoint(frame)
    return bool(frame.get("error") or status.get("status_code") or has_reason)


def stream_error(payload: Any) -> GatewayError:
    """Classify an error that came after the 200."""
    details = _details(payload)
    numbers = (details.get(key) for key in ("originalStatusCode", "status_code", "code", "status"))
    status = next((n for n in numbers if isinstance(n, int) and 400 <= n < 600), None)
    return _classified(details, status)


def http_error(status: int, headers: Mapping[str, str], body: bytes) -> GatewayError:
    try:
        details = _details(jsonio.loads(body))
    except ValueError:
        text = body.decode(errors="replace").strip()
        details = {} if text.startswith(("<", "{")) else {"message": text}  # a page says nothing
    if name := headers.get("x-amzn-errortype"):
        details = details | {"error_code": name.partition(":")[0]}
    # Bedrock wraps a model's own refusal in a 424.
    original = details.get("originalStatusCode")
    error = _classified(details, original if isinstance(original, int) else status)
    if headers.get("x-should-retry") == "true" and error.code is Code.INVALID_REQUEST:
        error = GatewayError(Code.PROVIDER_ERROR, error.message)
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
    said = [value for key, value in fields if key in _MESSAGE_KEYS]
    message = ": ".join(dict.fromkeys(filter(None, said))) or names
    message = message or (f"HTTP {status} with no reason given" if status else "no reason given")
    delays = (re.fullmatch(r"(\d+\.?\d*)s", value) for key, value in fields if key == "retryDelay")
    delay = next((float(found[1]) for found in delays if found), None)
    read = message[:_MAX_READ_LENGTH]
    code = _code(" ".join([names, *_QUOTED_NAME.findall(read)]), read, status)
    # A request that is larger than a whole minute's limit will not fit in the next one either.
    counts = _LIMIT_AND_SIZE.search(read)
    never_fits = counts and int(counts[2]) > int(counts[1])
    retryable = False if never_fits else None
    return GatewayError(code, message, retryable=retryable, retry_after_seconds=delay)


def _code(names: str, message: str, status: int | None) -> Code:
    named = _named(_TELLING_NAMES, names)
    if named is not None or status is None:
        code = named or _named(_STATUS_NAMES, names)
    else:
        code = _STATUSES.get(status, Code.INVALID_REQUEST if status // 100 == 4 else None)
    is_limit = code in (Code.PROVIDER_QUOTA, Code.RATE_LIMITED) or status == 413
    if is_limit and _SHORT_PERIOD.search(message) and "PerDay" not in names:
        return Code.RATE_LIMITED
    if named in (None, Code.RATE_LIMITED) and not _QUOTES_THE_REQUEST.search(message):
        shaped = _shaped(message)
        # Throttling speaks of too many tokens too, so only spent credit can overrule it.
        if shaped and (code is not Code.RATE_LIMITED or shaped is Code.PROVIDER_QUOTA):
            return shaped
    return code or Code.PROVIDER_ERROR


def _shaped(message: str) -> Code | None:
    for code, shapes in _SHAPES.items():
        if any(all(re.search(half, message, re.I) for half in shape) for shape in shapes):
            return code
    return None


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
