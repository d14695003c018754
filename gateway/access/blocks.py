"""What a browser token's history may carry to a provider in its own form.

Blocks with an intact seal go as they are. Any others may hold only text, reasoning and calls, and
lose the fields that the gateway never writes, such as `cache_control`.
"""

from gateway.core import jsonio
from gateway.core.errors import Code, refused
from gateway.core.messages import AssistantMessage, Blocks, ToolCall
from gateway.core.request import Request
from gateway.core.seals import Seals
from gateway.providers.history import CALL_METADATA, open_blocks
from gateway.providers.origins import is_known, unsealed_form
from gateway.providers.shapes import narrowed


def for_token(request: Request, seals: Seals) -> Request:
    messages = list(request.messages)
    for position, message in enumerate(messages):
        if isinstance(message, AssistantMessage) and (message.blocks or message.tool_calls):
            blocks = message.blocks and _allowed(message.blocks, position, seals)
            calls = list(map(_with_known_metadata, message.tool_calls))
            messages[position] = message.model_copy(update={"blocks": blocks, "tool_calls": calls})
    return request.model_copy(update={"messages": messages}) if messages else request


def _allowed(blocks: Blocks, position: int, seals: Seals) -> Blocks:
    if not is_known(blocks.origin) or seals.is_intact(blocks.origin, blocks.data, blocks.seal):
        return blocks
    given = open_blocks(blocks, position)
    allowed = unsealed_form(blocks.origin, given)
    if allowed is None:
        raise refused(
            Code.FORBIDDEN,
            ("messages", position, "blocks"),
            "these may point at stored or remote content, so a token can send them only as the "
            "gateway sealed them; leave them out",
        )
    if allowed == given:
        return blocks
    return blocks.model_copy(update={"data": jsonio.dumps(allowed).decode()})


def _with_known_metadata(call: ToolCall) -> ToolCall:
    if not call.provider_metadata:
        return call
    metadata = narrowed(call.provider_metadata, CALL_METADATA)
    return call.model_copy(update={"provider_metadata": metadata})
