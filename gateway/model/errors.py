"""Every way to fail.

    ConfigError       the operator's mistake; stops start-up with one line
    GatewayError      refuses a request or ends a stream; its `Code` says who is to blame
    FieldError        raised in a validator, to become one of the two above

A message says what was expected, what came and what to do. It never holds a key or a prompt. The
field that an error is about is kept apart from its reason, as a path, so that each client format
can give the field under the name that its clients use.
"""

from enum import Enum

from gateway.model.events import Failure

FieldPath = tuple[str | int, ...]
"""Keys and list positions: `("messages", 2, "content")` is `messages[2].content`."""

_MAX_KEY_LENGTH = 80


class ConfigError(Exception):
    """A mistake in the configuration, as one line for the operator."""


class FieldError(ValueError):
    """A field's invalid value. `field` starts from the model whose validator raises this."""

    def __init__(self, field: FieldPath, reason: str) -> None:
        super().__init__(_sentence(field, reason))
        self.field = field
        self.reason = reason


class Code(Enum):
    """The stable codes: name on the wire, HTTP status, and whether trying again may help."""

    # Caused by the caller.
    INVALID_REQUEST = "invalid_request", 400, False
    UNSUPPORTED = "unsupported", 400, False
    CONTEXT_LENGTH = "context_length", 400, False
    UNAUTHORIZED = "unauthorized", 401, False
    BUDGET_EXCEEDED = "budget_exceeded", 402, False
    FORBIDDEN = "forbidden", 403, False
    NOT_FOUND = "not_found", 404, False
    TOO_LARGE = "too_large", 413, False
    RATE_LIMITED = "rate_limited", 429, True
    ABANDONED = "abandoned", 408, True
    # Caused by the provider, or by the account with it.
    PROVIDER_AUTH = "provider_auth", 502, False
    PROVIDER_QUOTA = "provider_quota", 502, False
    PROVIDER_ERROR = "provider_error", 502, True
    OVERLOADED = "overloaded", 503, True
    TIMEOUT = "timeout", 504, True
    INCOMPLETE = "incomplete", 502, True
    LIMIT_EXCEEDED = "limit_exceeded", 502, False
    MAX_TRIPS = "max_trips", 422, False
    # Caused by the gateway.
    UNAVAILABLE = "unavailable", 503, True
    INTERNAL = "internal", 500, False

    http_status: int
    retryable: bool

    def __new__(cls, value: str, http_status: int = 500, retryable: bool = False) -> "Code":
        code = object.__new__(cls)
        code._value_ = value
        code.http_status = http_status
        code.retryable = retryable
        return code

    def __str__(self) -> str:
        return str(self.value)


class GatewayError(Exception):
    """A failure that a client is told of, as a refusal or as a stream's ending."""

    def __init__(
        self,
        code: Code,
        reason: str,
        *,
        field: FieldPath = (),
        retryable: bool | None = None,
        status: int | None = None,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(reason)
        self.code = code
        self.reason = reason
        self.field = field
        self.retryable = code.retryable if retryable is None else retryable
        self.status = status  # the provider's HTTP status, not ours
        self.retry_after_seconds = retry_after_seconds

    def __str__(self) -> str:
        return self.message

    @property
    def message(self) -> str:
        return _sentence(self.field, self.reason)

    def failure(self) -> Failure:
        failure = Failure(code=str(self.code), message=self.message, retryable=self.retryable)
        if self.status is not None:
            failure["status"] = self.status
        if self.retry_after_seconds and self.retryable:
            failure["retryAfterSeconds"] = round(self.retry_after_seconds, 3)
        return failure


def invalid(field: str | FieldPath, reason: str) -> GatewayError:
    return refused(Code.INVALID_REQUEST, field, reason)


def unsupported(field: str | FieldPath, reason: str) -> GatewayError:
    return refused(Code.UNSUPPORTED, field, reason)


def refused(code: Code, field: str | FieldPath, reason: str) -> GatewayError:
    """Make an error about one field of a request. A string is a path of one key."""
    return GatewayError(code, reason, field=(field,) if isinstance(field, str) else field)


def format_path(field: FieldPath) -> str:
    """Write a path as people do. A client may have chosen a key, so keys are cut and escaped."""
    text = ""
    for step in field:
        if isinstance(step, int):
            text += f"[{step}]"
        else:
            key = step[:_MAX_KEY_LENGTH]
            text += f".{key}" if step.isprintable() else f".{key!r}"
    return text.removeprefix(".")


def _sentence(field: FieldPath, reason: str) -> str:
    return f"{format_path(field)}: {reason}" if field else reason
