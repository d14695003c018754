"""An SSE gateway for LLM streams.

The public surface is the `gateway` command, its HTTP API and `create_app`. The rest is internal.
"""

from gateway.mount import create_app

__all__ = ["create_app"]
