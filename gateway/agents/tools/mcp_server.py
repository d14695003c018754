"""The tools of an MCP server.

All runs share one connection. Each run has the tools listed again, which is safe to repeat, and so
replaces a dead connection before a call depends on it. A call is sent again only if the server
refused it unread, because its session had expired.
"""

import asyncio
import json
from contextlib import suppress
from decimal import Context, Decimal
from functools import partial
from typing import cast

from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from gateway.agents.tools.base import AgentTool, Content, Invocation, ToolError, with_images
from gateway.agents.tools.mcp_connection import Connection
from gateway.config.agents import ToolSettings
from gateway.model.errors import Code, GatewayError
from gateway.model.request import Tool
from gateway.model.validation import unknown
from gateway.telemetry.logs import logger
from gateway.util import jsonio
from gateway.util.json_schema import check_schema
from gateway.util.jsonio import JsonObject


def content_of(result: types.CallToolResult, max_bytes: int) -> Content:
    images = [(b.mime_type, b.data) for b in result.content if isinstance(b, types.ImageContent)]
    return with_images(_text_of(result), images, max_bytes)


def _text_of(result: types.CallToolResult) -> str:
    texts = [_text(block) for block in result.content if block.type != "image"]
    structured = result.structured_content
    if structured is not None and not _repeats(structured, texts):
        texts.append(jsonio.dumps(structured).decode())
    return "\n".join(texts)


def _repeats(structured: object, texts: list[str]) -> bool:
    """Whether the texts repeat the structured content, as they do with most servers.

    The Python SDK wraps a value that is no object in `result`.
    """
    values = [_parsed(text) for text in texts]
    wrapped = [{"result": value} for value in (*texts, *values, texts, values)]
    return bool(texts) and structured in (*values, *wrapped)


def _parsed(text: str) -> object:
    with suppress(ValueError):
        return jsonio.loads(text)
    return text


def _text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} left out: a tool's result can only be text and images]"


_MAX_ERROR_LENGTH = 2000
_LISTING_WAIT_SECONDS = 0.1


class _RejectedError(ToolError):
    """The server does not accept our credentials."""


class McpServer:
    """One configured MCP server: its connection, and the tools that it lists."""

    def __init__(self, name: str, settings: ToolSettings) -> None:
        self._name = name
        self._settings = settings
        self._connection: Connection | None = None
        self._tasks: set[asyncio.Task[None]] = set()  # a replaced connection takes time to close
        self._listing: dict[str, types.Tool] | None = None
        self._tools: list[AgentTool] = []
        self._refreshing: asyncio.Task[GatewayError | None] | None = None

    def connect(self) -> Connection:
        if self._connection is None or self._connection.is_over:
            self._connection = Connection(self._name, self._settings)
            self._tasks.add(self._connection.task)
            self._connection.task.add_done_callback(self._tasks.discard)
        return self._connection

    async def aclose(self) -> None:
        if self._refreshing:
            self._refreshing.cancel()
            await asyncio.wait([self._refreshing])
        if self._connection:
            self._connection.retire()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def tools(self) -> list[AgentTool]:
        """List the allowed tools. While the server is down or busy, give its last list."""
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._refresh())
        refreshing = self._refreshing
        # A server that does one thing at a time lists nothing during another run's slow call.
        await asyncio.wait([refreshing], timeout=_LISTING_WAIT_SECONDS if self._tools else None)
        if not self._tools and (error := await asyncio.shield(refreshing)):
            raise error
        return self._tools

    async def _refresh(self) -> GatewayError | None:
        """List the tools again. An error is returned, since no run may be waiting to catch it."""
        server = f"the MCP server of tools.{self._name}"
        try:
            listing = await self._list_on_a_live_connection()
        except _RejectedError as error:
            logger.warning("mcp tools not listed", tool=self._name, error=str(error))
            message = f"tools.{self._name}.headers_env: {error}"
            return GatewayError(Code.UNAVAILABLE, message, retryable=False)
        except (ToolError, MCPError, ValidationError, TimeoutError) as error:
            logger.warning("mcp tools not listed", tool=self._name, error=type(error).__name__)
            return GatewayError(Code.UNAVAILABLE, f"{server} is not answering; try again")
        if listing != self._listing:
            names = zip(self._settings.allow, self._settings.offered_names(self._name), strict=True)
            try:
                self._tools = [self._tool(listing, *pair) for pair in names]
            except GatewayError as error:
                self._tools, self._listing = [], None
                return error
            self._listing = listing
        return None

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
        except (ToolError, MCPError, TimeoutError):
            connection.retire()
            _check_not_rejected(connection)
            raise
        return {tool.name: tool for page in pages for tool in page.tools}

    def _tool(self, listing: dict[str, types.Tool], name: str, offered_name: str) -> AgentTool:
        if name not in listing:
            raise self._unusable(f"the server has no {name!r}", unknown("tool", name, listing))
        listed = listing[name]
        try:
            check_schema(listed.input_schema)
        except ValueError as error:
            raise self._unusable(f"the schema of {name!r} cannot be used", str(error)) from None
        declaration = Tool(
            name=offered_name, description=listed.description or "", parameters=listed.input_schema
        )
        return AgentTool(declaration, self._settings, partial(self._call, name))

    def _unusable(self, reason: str, detail: str) -> GatewayError:
        """Make the error for a tool that cannot be offered. Only the log gets the `detail`."""
        logger.warning("mcp tool unusable", tool=self._name, error=f"{reason}: {detail}")
        return GatewayError(
            Code.UNAVAILABLE, f"tools.{self._name}.allow: {reason}", retryable=False
        )

    async def _call(self, name: str, invocation: Invocation) -> Content:
        if _would_be_rounded(invocation.input):
            raise ToolError("a number has more digits than this tool can be sent; round it")
        if self._refreshing and not self._refreshing.done():  # it may be replacing the connection
            await asyncio.wait([self._refreshing])
        try:
            try:
                result = await self._send(name, invocation)
            except SessionNotFoundError:
                result = await self._send(name, invocation)
        except MCPError as error:
            message = f"the call to the tool's server failed (code {error.code})"
            if error.code == types.INVALID_PARAMS:  # the model can correct its input from this one
                message += f": {self._quoted(error.message)}"
            raise ToolError(message) from error
        except (ValidationError, RuntimeError) as error:
            raise ToolError("the tool's server did not answer with a result") from error
        if result.is_error:
            raise ToolError(self._quoted(_text_of(result)) or "the tool failed")
        return content_of(result, self._settings.max_result_bytes)

    async def _send(self, name: str, invocation: Invocation) -> types.CallToolResult:
        connection = self.connect()
        try:
            async with connection.client() as client:
                return await client.call_tool(name, invocation.input, meta=_meta(invocation))
        except (ConnectionClosedError, SessionNotFoundError):
            connection.retire()
            raise
        except (MCPError, ToolError):
            _check_not_rejected(connection)
            raise

    def _quoted(self, text: str) -> str:
        return self._settings.redacted(text)[:_MAX_ERROR_LENGTH]


def _check_not_rejected(connection: Connection) -> None:
    if status := connection.rejection:
        raise _RejectedError(
            f"the tool's server refused the gateway's credentials (status {status})"
        )


def _would_be_rounded(value: JsonObject) -> bool:
    """Whether the SDK would change a number: it writes a fraction as the nearest double."""
    decimal = partial(Decimal, context=Context(traps=[]))  # an absurd exponent equals nothing
    exactly = partial(json.loads, parse_float=decimal)
    return bool(exactly(jsonio.dumps(value)) != exactly(json.dumps(value)))


def _meta(invocation: Invocation) -> types.RequestParamsMeta:
    meta = {"gateway/callId": invocation.call_id, "gateway/runId": invocation.run_id}
    if invocation.subject is not None:
        meta["gateway/subject"] = invocation.subject
    return cast(types.RequestParamsMeta, meta)
