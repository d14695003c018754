"""Bytes in, frames out.

A framer has `feed(chunk)`, which yields the frames that the chunk completes, and `finish()` for the
end of the body. None of them knows a provider, and each does linear work however a frame is cut.
"""

from gateway.core.errors import Code, GatewayError


def frame_too_large(max_frame_bytes: int) -> GatewayError:
    return GatewayError(
        Code.LIMIT_EXCEEDED,
        f"the provider sent a frame of over {max_frame_bytes} bytes (limits.max_frame_bytes)",
    )
