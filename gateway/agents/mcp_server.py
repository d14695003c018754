"""The tools of an MCP server, through the official SDK.

All runs share one connection. Each run lists the tools first, which is safe to repeat, and so finds
and replaces a dead connection before a call depends on it. A call itself is never repeated.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from decimal import Context, Decimal
from functools import partial
from typing import cast
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from gateway.agents.tool import AgentTool, Invocation, ToolError
from gateway.config.agents import ToolSettings
from gateway.core import jsonio
from gateway.core.addresses import is_loopback
from gateway.core.errors import Code, GatewayError
from gateway.core.jsonio import JsonObject
from gateway.core.request import Tool
from gateway.core.schemas import check_schema
from gateway.core.settings import redact
from gateway.core.validation import unknown
from gateway.telemetry.logs import logger

_MAX_ERROR_LENGTH = 2000
_ENVELOPE_BYTES = 1024 * 1024


class _Connection:
    """A task that holds a client open, because the SDK must be entered and left by one task."""

    def __init__(self, name: str, settings: ToolSettings) -> None:
        self._name = name
        self._settings = settings
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._users = 0
        self._is_retired = False
        # Unlike `Task.cancel`, a scope lets the SDK finish stopping its child process.
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._hold())
        self.task.add_done_callback(self._on_end)

    @property
    def is_over(self) -> bool:
        return self.task.done() or self._is_retired

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        self._users += 1
        try:
            await self._settled.wait()
            if self._client is None:
                raise ToolError("the tool's server could not be reached")
            yield self._client
        finally:
            self._users -= 1
            self._close_if_unused()

    def retire(self) -> None:
        """Take no more calls, and close after those under way: they may yet succeed."""
        self._is_retired = True
        self._close_if_unused()

    def _close_if_unused(self) -> None:
        if self._is_retired and not self._users:
            self._scope.cancel()

    async def _hold(self) -> None:
        with self._scope:
            async with AsyncExitStack() as stack:
                self._client = await stack.enter_async_context(await self._new_client(stack))
                self._settled.set()
                try:
                    await anyio.sleep_forever()
                finally:
                    self._client = None

    async def _new_client(self, stack: AsyncExitStack) -> Client:
        settings = self._settings
        if settings.mcp_url:
            direct = is_loopback(urlsplit(settings.mcp_url).hostname or "")
            http = httpx2.AsyncClient(
                headers=settings.all_headers,
                timeout=None,  # each use has its own
                limits=httpx2.Limits(max_connections=None),
                trust_env=not direct,
            )
            transport = streamable_http_client(
                settings.mcp_url,
                http_client=await stack.enter_async_context(http),
                # Room for a result that is escaped, and repeated as structured content.
                max_sse_event_size=16 * settings.max_result_bytes + _ENVELOPE_BYTES,
                keep_open_on_network_error=True,
            )
        else:
            command, *arguments = settings.mcp_command or []
            env = settings.env | {name: s.value for name, s in settings.secret_env.items()}
            child = StdioServerParameters(command=command, args=arguments, env=env)
            transport = stdio_client(child, sys.stderr)
        return Client(transport, cache=None, validate_tool_results=False)

    def _on_end(self, task: asyncio.Task[None]) -> None:
        self._settled.set()
        error = None if task.cancelled() else task.exception()
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if error:  # only its kind: its text may repeat a URL that holds a key
            kind = type(error.__cause__ or error).__name__
            logger.warning("mcp server failed", tool=self._name, error=kind)


class McpServer:
    def __init__(self, name: str, settings: ToolSettings) -> None:
        self._name = name
        self._settings = settings
        self._connection: _Connection | None = None
        self._tasks: set[asyncio.Task[None]] = set()  # a replaced connection takes time to close
        self._listing: dict[str, types.Tool] | None = None
        self._tools: list[AgentTool] = []

    def connect(self) -> _Connection:
        if self._connection is None or self._connection.is_over:
            self._connection = _Connection(self._name, self._settings)
            self._tasks.add(self._connection.task)
            self._connection.task.add_done_callback(self._tasks.discard)
        return self._connection

    async def aclose(self) -> None:
        if self._connection:
            self._connection.retire()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def tools(self) -> list[AgentTool]:
        """The allowed tools. While the server is down, they are those that it listed last."""
        try:
            listing = await self._list_on_a_live_connection()
        except (ToolError, MCPError, ValidationError, TimeoutError) as error:
            logger.warning("mcp tools not listed", tool=self._name, error=type(error).__name__)
            if self._tools:
                return self._tools
            message = f"the MCP server of tools.{self._name} is not answering; try again"
            raise GatewayError(Code.UNAVAILABLE, message) from None
        if listing != self._listing:
            names = zip(self._settings.allow, self._settings.offered_names(self._name), strict=True)
            self._tools = [self._tool(listing, *pair) for pair in names]
            self._listing = listing
        return self._tools

    async def _list_on_a_live_connection(self) -> dict[str, types.Tool]:
        with suppress(ToolError, MCPError):  # servers differ in how they refuse a lost session
            return await self._list()
        return await self._list()

    async def _list(self) -> dict[str, types.Tool]:
        connection = self.connect()
        seconds = self._settings.connect_timeout_seconds
        try:
            async with asyncio.timeout(seconds), connection.client() as client:
                pages = [await client.list_tools()]
                while cursor := pages[-1].next_cursor:
                    pages.append(await client.list_tools(cursor=cursor))
        except (MCPError, TimeoutError):
            connection.retire()
            raise
        return {tool.name: tool for page in pages for tool in page.tools}

    def _tool(self, listing: dict[str, types.Tool], name: str, offered_name: str) -> AgentTool:
        if name not in listing:
            raise self._misfit(f"the server has no {name!r}", unknown("tool", name, listing))
        listed = listing[name]
        try:
            check_schema(listed.input_schema)
        except ValueError as error:
            raise self._misfit(f"the schema of {name!r} cannot be used", str(error)) from None
        declaration = Tool(
            name=offered_name, description=listed.description or "", parameters=listed.input_schema
        )
        return AgentTool(declaration, self._settings, partial(self._call, name))

    def _misfit(self, reason: str, detail: str) -> GatewayError:
        """Only the operator learns what else the server holds."""
        logger.warning("mcp tool unusable", tool=self._name, error=f"{reason}: {detail}")
        return GatewayError(
            Code.UNAVAILABLE, f"tools.{self._name}.allow: {reason}", retryable=False
        )

    async def _call(self, name: str, invocation: Invocation) -> str:
        if _would_be_rounded(invocation.input):
            raise ToolError("a number has more digits than this tool can be sent; round it")
        connection = self.connect()
        try:
            async with connection.client() as client:
                result = await client.call_tool(name, invocation.input, meta=_meta(invocation))
        except MCPError as error:
            if isinstance(error, ConnectionClosedError | SessionNotFoundError):
                connection.retire()
            raise ToolError(f"the call to the tool's server failed (code {error.code})") from error
        except (ValidationError, RuntimeError) as error:
            raise ToolError("the tool's server did not answer with a result") from error
        if result.is_error:
            raise ToolError(self._redact(_text(result))[:_MAX_ERROR_LENGTH] or "the tool failed")
        return _text(result)

    def _redact(self, text: str) -> str:
        settings = self._settings
        secrets = (*settings.secret_headers.values(), *settings.secret_env.values())
        hidden = [secret.value for secret in secrets]
        if settings.mcp_url:
            hidden += [settings.mcp_url, urlsplit(settings.mcp_url).netloc]
        return redact(text, hidden)


def _would_be_rounded(value: JsonObject) -> bool:
    """The SDK keeps any integer whole, but writes a fraction as the nearest double."""
    decimal = partial(Decimal, context=Context(traps=[]))  # an absurd exponent equals nothing
    exactly = partial(json.loads, parse_float=decimal)
    return bool(exactly(jsonio.dumps(value)) != exactly(json.dumps(value)))


def _meta(invocation: Invocation) -> types.RequestParamsMeta:
    meta = {"gateway/callId": invocation.call_id, "gateway/runId": invocation.run_id}
    if invocation.subject is not None:
        meta["gateway/subject"] = invocation.subject
    return cast(types.RequestParamsMeta, meta)


def _text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return jsonio.dumps(result.structured_content).decode()
    return "\n".join(map(_block_text, result.content))


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} left out: a tool's result can only be text]"
