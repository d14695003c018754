"""Signing a turn's blocks, and limiting the blocks that a browser token may send back.

The signature is the blocks' `seal`. Blocks with a valid one go to the provider as they are. Others
may hold only text, reasoning and calls, and lose the fields that the gateway never writes.
"""

import hmac

from gateway.model.errors import Code, refused
from gateway.model.messages import AssistantMessage, Blocks, ToolCall
from gateway.model.request import Request
from gateway.providers.adapt.history import CALL_METADATA, open_blocks
from gateway.providers.block_rules import is_known, unsealed_form
from gateway.util import jsonio
from gateway.util.json_shapes import narrowed


class BlockSigner:
    """Makes and checks seals. Without a secret there are no browser tokens, and so no seals."""

    def __init__(self, token_secret: str | None) -> None:
        # A key of its own, so that no seal can ever pass for a token's signature.
        self._key = token_secret and hmac.digest(token_secret.encode(), b"blocks seal", "sha256")

    def __bool__(self) -> bool:
        return bool(self._key)

    def seal(self, origin: str, data: str) -> str:
        if not self._key:
            return ""
        mac = hmac.new(self._key, f"{len(origin)}:{origin}".encode(), "sha256")
        mac.update(data.encode())
        return mac.hexdigest()

    def is_intact(self, origin: str, data: str, seal: str | None) -> bool:
        if not seal:
            return False
        return hmac.compare_digest(self.seal(origin, data).encode(), seal.encode())


def restrict_blocks(request: Request, signer: BlockSigner) -> Request:
    """Return a token's request with only the blocks and call metadata that it may send."""
    messages = list(request.messages)
    for position, message in enumerate(messages):
        if isinstance(message, AssistantMessage) and (message.blocks or message.tool_calls):
            blocks = message.blocks and _allowed(message.blocks, position, signer)
            calls = list(map(_with_known_metadata, message.tool_calls))
            messages[position] = message.model_copy(update={"blocks": blocks, "tool_calls": calls})
    return request.model_copy(update={"messages": messages}) if messages else request


def _allowed(blocks: Blocks, position: int, signer: BlockSigner) -> Blocks:
    if not is_known(blocks.origin) or signer.is_intact(blocks.origin, blocks.data, blocks.seal):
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
