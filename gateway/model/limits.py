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
    max_request_bytes: PositiveInt = 32 * MIB
    max_frame_bytes: PositiveInt = 32 * MIB
    max_arguments_bytes: PositiveInt = 8 * MIB
    max_stream_bytes: PositiveInt = 128 * MIB
    max_open_streams: PositiveInt = 10_000
    max_lag_seconds: PositiveSeconds = 0.2
    requests_per_minute: PositiveInt | None = None
    concurrent_streams: PositiveInt | None = None

    def stream_too_large(self) -> GatewayError:
        message = f"the stream is over {self.max_stream_bytes} bytes (limits.max_stream_bytes)"
        return GatewayError(Code.LIMIT_EXCEEDED, message)
