"""What every kind of tool shares: its input is checked, and its time and result are limited."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import NamedTuple

from gateway.config.agents import ToolSettings
from gateway.model.messages import MediaPart
from gateway.model.request import Tool
from gateway.util.jsonio import JsonObject

Content = str | list[JsonObject]
"""A result as a tool message holds it: text, or parts if it has an image."""

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_QUICK_CHECK_SECONDS = 0.002
_CHECK_SECONDS = 1
# Not the loop's own executor, where slow checks would hold up DNS lookups.
_SLOW_CHECKS = ThreadPoolExecutor(2, "schema")


class ToolError(Exception):
    """Raised by a tool to fail its call.

    The model and the client both read the reason, so it must name no secret and no address.
    """

    def __init__(self, reason: str, code: str = "failed") -> None:
        """`code` is for the log and the metrics, since `reason` may quote the call's input."""
        super().__init__(reason)
        self.code = code


class Outcome(NamedTuple):
    """A call's result, or why it has none."""

    content: Content
    failed: bool = False


def text_of(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", "[image]") for part in content)


class TimeLimit:
    """The time that one call may take. It stands still while a nested run waits for a reader."""

    def __init__(self, timeout: asyncio.Timeout) -> None:
        self._timeout = timeout
        self._pauses = 0
        self._seconds_left = 0.0

    @contextmanager
    def paused(self) -> Iterator[None]:
        timeout, now = self._timeout, asyncio.get_running_loop().time
        if (deadline := timeout.when()) is not None and not timeout.expired():
            self._seconds_left = deadline - now()
            timeout.reschedule(None)
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses and not timeout.expired():
                timeout.reschedule(now() + self._seconds_left)


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[TimeLimit]:
    try:
        async with asyncio.timeout(seconds) as timeout:
            yield TimeLimit(timeout)
    except TimeoutError:
        reason = f"the tool timed out after {seconds:g} s (timeout_seconds)"
        raise ToolError(reason, "timeout") from None


class Invocation(NamedTuple):
    """One call, as the tool that performs it gets it."""

    call_id: str
    input: JsonObject
    run_id: str
    subject: str | None
    delegate: Callable[[str, str], Awaitable[str]]
    """Runs the named agent on a prompt, within the caller's stream, and gives its answer."""


class AgentTool(NamedTuple):
    """A tool that the gateway runs: what the model is told of it, and how to perform a call."""

    declaration: Tool
    settings: ToolSettings
    perform: Callable[[Invocation], Awaitable[Content]]

    @property
    def needs_approval(self) -> bool:
        return self.settings.asks_before(self.declaration.name)

    @property
    def is_idempotent(self) -> bool:
        return self.settings.may_repeat(self.declaration.name)

    async def check(self, tool_input: JsonObject) -> None:
        """Raise ToolError for input that does not match the tool's schema."""
        from gateway.util.json_schema import validation_error  # jsonschema is slow to import

        check = partial(validation_error, tool_input, self.declaration.parameters)
        try:
            mismatch = check(_QUICK_CHECK_SECONDS)
        except TimeoutError:
            loop = asyncio.get_running_loop()
            try:
                mismatch = await loop.run_in_executor(_SLOW_CHECKS, check, _CHECK_SECONDS)
            except TimeoutError:
                mismatch = "it takes too long to check"
        if mismatch:
            raise ToolError(f"the input does not fit the tool's schema: {mismatch}", "bad_input")


def with_images(text: str, images: list[tuple[str, str]], max_bytes: int) -> Content:
    """Make a result from text and images, each a media type and base64.

    An image that cannot be sent becomes a note.
    """
    lines, parts = [text] if text else [], []
    room = max_bytes - size_of(text)
    for media_type, data in images:
        if len(data) > room:
            lines.append("[image left out: it is too large (max_result_bytes)]")
        elif part := _image_part(media_type, data):
            parts.append(part)
            room -= len(data)
        else:
            lines.append("[image left out: it is no PNG, JPEG, GIF or WebP]")
    text = "\n".join(lines)
    return [{"type": "text", "text": text}, *parts] if text and parts else parts or text


def _image_part(media_type: str, data: str) -> JsonObject | None:
    try:
        part = MediaPart.model_validate({"type": "image", "mediaType": media_type, "data": data})
    except ValueError:
        return None
    is_usual = part.media_type in IMAGE_TYPES
    return part.model_dump(by_alias=True, exclude_none=True) if is_usual else None


def size_of(content: Content) -> int:
    if isinstance(content, str):
        return len(content.encode())
    return sum(size_of(part.get("text") or part["data"]) for part in content)


def check_size(result_bytes: int, settings: ToolSettings) -> None:
    if result_bytes > settings.max_result_bytes:
        raise ToolError(
            f"the result is over {settings.max_result_bytes} bytes (max_result_bytes)", "too_large"
        )
