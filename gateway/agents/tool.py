"""What every kind of tool shares: its input is checked, and its time and result are limited."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gateway.config.agents import ToolSettings
from gateway.core.jsonio import JsonObject
from gateway.core.request import Tool


class ToolError(Exception):
    """A call has no result. The model and the client read why: name no secret and no address."""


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

    async def call(self, invocation: Invocation) -> str:
        from gateway.core.schemas import misfit_of  # jsonschema is slow to import

        if misfit := misfit_of(invocation.input, self.declaration.parameters):
            raise ToolError(f"the input does not fit the tool's schema: {misfit}")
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
