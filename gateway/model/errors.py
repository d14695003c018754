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
    """The gateway or the provider found a mistake in the request."""
    UNSUPPORTED = "unsupported", 400, False
    """The provider cannot honour one of the request's fields."""
    CONTEXT_LENGTH = "context_length", 400, False
    """The history is too long for the model."""
    UNAUTHORIZED = "unauthorized", 401, False
    """The credential is missing, wrong or expired."""
    BUDGET_EXCEEDED = "budget_exceeded", 402, False
    """The key's or the end user's budget is spent."""
    FORBIDDEN = "forbidden", 403, False
    """The credential does not allow this, or its holder is suspended."""
    NOT_FOUND = "not_found", 404, False
    """There is no such route, model, agent or stream, or the model is retired."""
    TOO_LARGE = "too_large", 413, False
    """The request is over `max_request_bytes`, or its token's `maxInputBytes`."""
    RATE_LIMITED = "rate_limited", 429, True
    """The gateway asks the caller to wait, or the provider does if there is a `status`."""
    ABANDONED = "abandoned", 408, True
    """Nobody was reading, so the answer was stopped."""
    # Caused by the provider, or by the account with it.
    PROVIDER_AUTH = "provider_auth", 502, False
    """The provider refused the gateway's credentials, or has barred the account."""
    PROVIDER_QUOTA = "provider_quota", 502, False
    """The provider account's quota or credit is spent, or its billing is off."""
    PROVIDER_ERROR = "provider_error", 502, True
    """The provider failed, or could not be reached."""
    OVERLOADED = "overloaded", 503, True
    """The provider is too busy."""
    TIMEOUT = "timeout", 504, True
    """The provider took too long to connect, to say something or to finish."""
    INCOMPLETE = "incomplete", 502, True
    """The provider's stream ended before its answer did."""
    LIMIT_EXCEEDED = "limit_exceeded", 502, False
    """The provider's output passed one of the `[limits]`."""
    MAX_TRIPS = "max_trips", 422, False
    """An agent still wanted tools on its last trip."""
    # Caused by the gateway.
    UNAVAILABLE = "unavailable", 503, True
    """The gateway is full or shutting down, or could not go on with an interrupted stream."""
    INTERNAL = "internal", 500, False
    """The gateway has a bug, and its log has the details."""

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
