"""How much the gateway takes from a client or a provider: the `[limits]` section."""

from pydantic import PositiveInt

from gateway.model.config_fields import PositiveSeconds
from gateway.model.errors import Code, GatewayError
from gateway.model.validation import Model

MIB = 1024 * 1024

# In one request. No model's context holds as many, and each takes time to check.
MAX_MESSAGES = 50_000
MAX_PARTS = 10_000  # in one message
MAX_TOOLS = 10_000


class Limits(Model):
    """Bounds on what one request, one stream, one caller and one process may use."""

    max_request_bytes: PositiveInt = 32 * MIB
    """The largest request, with all the stored things that it refers to."""
    max_frame_bytes: PositiveInt = 32 * MIB
    """The largest single message in a provider's stream."""
    max_arguments_bytes: PositiveInt = 8 * MIB
    """The largest arguments of one tool call."""
    max_stream_bytes: PositiveInt = 128 * MIB
    """The most that one stream's events may add up to."""
    max_open_streams: PositiveInt = 10_000
    """How many streams one process runs at once before it refuses new ones."""
    max_lag_seconds: PositiveSeconds = 0.2
    """How late a process's event loop may run before it refuses new streams."""
    requests_per_minute: PositiveInt | None = None
    """How many streams each key, and each end user, may start in a minute."""
    concurrent_streams: PositiveInt | None = None
    """How many streams each key, and each end user, may have open at once."""

    def stream_too_large(self) -> GatewayError:
        message = f"the stream is over {self.max_stream_bytes} bytes (limits.max_stream_bytes)"
        return GatewayError(Code.LIMIT_EXCEEDED, message)
