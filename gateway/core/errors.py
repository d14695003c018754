"""Every way to fail.

    ConfigError       the operator's fault; stops start-up with one line
    GatewayError      refuses a request or ends a stream; its `Code` says whose fault it was

A message says what was expected, what came and what to do. It never holds a key or a prompt.
"""

from enum import Enum

from gateway.core.events import Failure


class ConfigError(Exception):
    pass


class Code(Enum):
    """The stable codes: name on the wire, HTTP status, and whether trying again may help."""

    # The caller's fault.
    INVALID_REQUEST = "invalid_request", 400, False
    UNSUPPORTED = "unsupported", 400, False
    CONTEXT_LENGTH = "context_length", 400, False
    UNAUTHORIZED = "unauthorized", 401, False
    FORBIDDEN = "forbidden", 403, False
    NOT_FOUND = "not_found", 404, False
    TOO_LARGE = "too_large", 413, False
    RATE_LIMITED = "rate_limited", 429, True
    ABANDONED = "abandoned", 408, True
    # The provider's fault, or that of the account with it.
    PROVIDER_AUTH = "provider_auth", 502, False
    PROVIDER_QUOTA = "provider_quota", 502, False
    PROVIDER_ERROR = "provider_error", 502, True
    OVERLOADED = "overloaded", 503, True
    TIMEOUT = "timeout", 504, True
    INCOMPLETE = "incomplete", 502, True
    LIMIT_EXCEEDED = "limit_exceeded", 502, False
    MAX_TRIPS = "max_trips", 422, False
    # The gateway's fault.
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
    def __init__(
        self,
        code: Code,
        message: str,
        *,
        retryable: bool | None = None,
        status: int | None = None,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retryable = code.retryable if retryable is None else retryable
        self.status = status  # the provider's HTTP status, not ours
        self.retry_after_seconds = retry_after_seconds

    def failure(self) -> Failure:
        failure = Failure(code=str(self.code), message=self.message, retryable=self.retryable)
        if self.status is not None:
            failure["status"] = self.status
        if self.retry_after_seconds and self.retryable:
            failure["retryAfterSeconds"] = round(self.retry_after_seconds, 3)
        return failure


def invalid(field: str, why: str) -> GatewayError:
    return GatewayError(Code.INVALID_REQUEST, f"{field}: {why}")
