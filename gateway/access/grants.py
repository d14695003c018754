"""Holding a request to what its browser token grants."""

from gateway.access.browser_tokens import Grant
from gateway.core.errors import Code, refused
from gateway.core.messages import MediaPart, ToolMessage, UserMessage
from gateway.core.request import Request


def check_granted(request: Request, grant: Grant, *, may_use_urls: bool) -> None:
    if request.model is not None and request.model not in grant.models:
        raise refused(Code.FORBIDDEN, "model", f"this token grants only {grant.models}")
    if request.agent is not None and request.agent not in grant.agents:
        raise refused(Code.FORBIDDEN, "agent", f"this token grants only {grant.agents}")
    if request.provider_options:
        raise refused(Code.FORBIDDEN, "providerOptions", "a token cannot use these; leave them out")
    for switch in "restart", "background":  # each can cost more than the page waits for
        if getattr(request, switch) and not getattr(grant, switch):
            raise refused(
                Code.FORBIDDEN, switch, f"mint the token with `{switch}: true` to use this"
            )
    for position, message in enumerate(request.messages):
        if isinstance(message, UserMessage | ToolMessage):
            _check_media(message, position, may_use_urls)


def _check_media(message: UserMessage | ToolMessage, position: int, may_use_urls: bool) -> None:
    # A provider reads other schemes, such as s3:// and gs://, with the operator's own rights.
    allowed = ("http://", "https://") if may_use_urls else ()
    for part in [] if isinstance(message.content, str) else message.content:
        if isinstance(part, MediaPart) and part.url and not part.url.startswith(allowed):
            reason = "a token cannot use this URL; send the bytes inline"
            raise refused(Code.FORBIDDEN, ("messages", position), reason)
