"""An SSE gateway for LLM streams.

The public surface is the `gateway` command, its HTTP API and the names below. The rest is internal.
Each name is imported on its first use, so that a program that is only a client loads no server.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.agents.tools.base import ToolError
    from gateway.agents.tools.function import ToolContext, tool
    from gateway.client import Client, ClientError
    from gateway.model.errors import ConfigError
    from gateway.mount import create_app
    from gateway.service.end_hooks import EndedStream
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'gateway' has no attribute {name!r}")
        return getattr(import_module(f"gateway.{_MODULES[name]}"), name)


__all__ = [
    "Client",
    "ClientError",
    "ConfigError",
    "EndedStream",
    "ToolContext",
    "ToolError",
    "create_app",
    "tool",
]

_MODULES = {
    "Client": "client",
    "ClientError": "client",
    "ConfigError": "model.errors",
    "EndedStream": "service.end_hooks",
    "ToolContext": "agents.tools.function",
    "ToolError": "agents.tools.base",
    "create_app": "mount",
    "tool": "agents.tools.function",
}
