"""What a browser token's history may carry to a provider in its own form."""

from gateway.core.errors import Code, refused
from gateway.core.messages import AssistantMessage
from gateway.core.request import Request
from gateway.core.seals import Seals
from gateway.providers.origins import are_inline


def for_token(request: Request, seals: Seals) -> Request:
    for position, message in enumerate(request.messages):
        blocks = message.blocks if isinstance(message, AssistantMessage) else None
        if blocks and not are_inline(blocks, position):
            reason = "these may point at stored or remote content, which a token cannot use"
            raise refused(
                Code.FORBIDDEN, ("messages", position, "blocks"), f"{reason}; leave them out"
            )
    return request
