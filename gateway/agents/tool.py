"""What every kind of tool shares: its input is checked, and its time and result are limited."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gateway.config.agents import ToolSettings
from gateway.core.jsonio import JsonObject
from gateway.core.request import Tool


class ToolError(Exception):
    """A call has no result. The model and the client read why: name no secret and no address."""


class Outcome(NamedTuple):
    """A call's result, or why it has none."""

    content: str
    failed: bool = False

    @property
    def text(self) -> str:
        return self.content


class Invocation(NamedTuple):
    call_id: str
    input: JsonObject
    run_id: str
    subject: str | None
    delegate: Callable[[str, str], Awaitable[str]]
    """Runs the named agent on a prompt, within the caller's stream, and gives its answer."""


class AgentTool(NamedTuple):
    declaration: Tool
    settings: ToolSettings
    perform: Callable[[Invocation], Awaitable[str]]

    @property
    def needs_approval(self) -> bool:
        return self.settings.asks_before(self.declaration.name)

    async def check(self, tool_input: JsonObject) -> None:
        from gateway.core.schemas import misfit_of  # jsonschema is slow to import

        if misfit := misfit_of(tool_input, self.declaration.parameters):
            raise ToolError(f"the input does not fit the tool's schema: {misfit}")

    async def call(self, invocation: Invocation) -> str:
        await self.check(invocation.input)
        seconds = self.settings.timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                output = await self.perform(invocation)
        except TimeoutError:
            raise ToolError(f"the tool timed out after {seconds:g} s (timeout_seconds)") from None
        check_size(len(output.encode()), self.settings)
        return output


def check_size(result_bytes: int, settings: ToolSettings) -> None:
    if result_bytes > settings.max_result_bytes:
        raise ToolError(f"the result is over {settings.max_result_bytes} bytes (max_result_bytes)")
