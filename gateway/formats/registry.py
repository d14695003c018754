"""The client formats that the gateway serves."""

from starlette.routing import Match
from starlette.types import Scope

from gateway.formats.ai_sdk.routes import AI_SDK
from gateway.formats.base import Format
from gateway.formats.chat_completions.routes import CHAT_COMPLETIONS
from gateway.formats.messages.routes import MESSAGES
from gateway.formats.native import NATIVE
from gateway.formats.responses.routes import RESPONSES

FORMATS = [NATIVE, CHAT_COMPLETIONS, RESPONSES, MESSAGES, AI_SDK]


def format_of(scope: Scope) -> Format | None:
    """Find the format that has a route at this request's path, whatever its method."""
    for client_format in FORMATS:
        if any(route.matches(scope)[0] is not Match.NONE for route in client_format.routes):
            return client_format
    return None
