"""Holding a request to what its token grants."""

from gateway.access.browser_tokens import Grant
from gateway.core.errors import Code, GatewayError
from gateway.core.messages import AssistantMessage, Blocks, MediaPart, UserMessage
from gateway.core.request import Request
from gateway.providers.history import open_blocks
from gateway.providers.registry import ADAPTERS


def check_granted(request: Request, grant: Grant, *, may_use_urls: bool) -> None:
    if request.model is not None and request.model not in grant.models:
        raise _forbidden(f"model: this token grants only {grant.models}")
    if request.agent is not None and request.agent not in grant.agents:
        raise _forbidden(f"agent: this token grants only {grant.agents}")
    if request.provider_options:
        raise _forbidden("providerOptions: a token cannot use these; leave them out")
    for position, message in enumerate(request.messages):
        if isinstance(message, UserMessage):
            _check_media(message, position, may_use_urls)
        elif isinstance(message, AssistantMessage) and message.blocks:
            _check_blocks(message.blocks, position)


def _check_media(message: UserMessage, position: int, may_use_urls: bool) -> None:
    # Other schemes, such as s3:// and gs://, are read with the operator's own rights.
    allowed = ("http://", "https://") if may_use_urls else ()
    for part in message.parts:
        if isinstance(part, MediaPart) and part.url and not part.url.startswith(allowed):
            raise _forbidden(f"messages[{position}]: a token cannot use this `url`; send `data`")


def _check_blocks(blocks: Blocks, position: int) -> None:
    for kind, adapter in ADAPTERS.items():
        from_here = blocks.origin.startswith(f"{kind}/")
        if from_here and not all(map(adapter.is_inline, open_blocks(blocks, position))):
            raise _forbidden(
                f"messages[{position}].blocks: these may point at stored or remote content, "
                "which a token cannot use; leave `blocks` out"
            )


def _forbidden(message: str) -> GatewayError:
    return GatewayError(Code.FORBIDDEN, message)
