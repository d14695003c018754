"""Declining a WebSocket on `/v1/responses`.

Codex tries one first when it takes the gateway for OpenAI. On 426 it falls back to HTTP at once,
and on any other status only after its retries.
"""

from starlette.datastructures import Headers
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Scope

from gateway.formats.errors import ErrorReply

_NO_WEBSOCKET = ErrorReply(426, "unsupported", "this route has no WebSocket; POST to it instead")


class _UpgradeRoute(Route):
    """A route that matches only a request for a WebSocket, and leaves others to the next."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        wants_one = (
            scope["type"] == "http"
            and Headers(scope=scope).get("upgrade", "").lower() == "websocket"
        )
        return super().matches(scope) if wants_one else (Match.NONE, {})


async def _decline(_: HttpRequest) -> Response:
    return _NO_WEBSOCKET.as_response()


DECLINE_WEBSOCKET = _UpgradeRoute("/v1/responses", _decline)
