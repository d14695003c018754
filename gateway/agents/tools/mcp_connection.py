"""One connection to an MCP server, or one child, through the official SDK."""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import TextIO
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import ValidationError

from gateway.agents.tools.base import ToolError
from gateway.config.agents import ToolSettings
from gateway.telemetry.logs import logger
from gateway.util import jsonio
from gateway.util.addresses import is_loopback

_READ_LENGTH = 64 * 1024
_MAX_LINE_LENGTH = 2000

# The SDK logs a stray line of stdout in a traceback, unredacted. `on_message` logs it instead.
logging.getLogger("mcp.client.stdio").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], ValidationError))
)


class ChildOutput:
    """Logs what a child process prints, without its secrets."""

    def __init__(self, name: str, settings: ToolSettings) -> None:
        self._name = name
        self._settings = settings

    @contextmanager
    def stderr(self) -> Iterator[TextIO]:
        """Open a pipe for the child. Its reader ends once both we and the child have closed it."""
        reading, writing = os.pipe()
        threading.Thread(target=self._read, args=[reading], daemon=True).start()
        with os.fdopen(writing, "w") as pipe:
            yield pipe

    async def on_message(self, message: object) -> None:
        """Log a line of stdout that is no JSON-RPC, which the SDK gives as a parsing error."""
        if isinstance(message, ValidationError):
            line = message.errors()[0]["input"]
            self._log("stdout", line if isinstance(line, str) else jsonio.dumps(line).decode())

    def _read(self, descriptor: int) -> None:
        with os.fdopen(descriptor, encoding="utf-8", errors="replace") as pipe:
            starts_a_line = True
            while piece := pipe.readline(_READ_LENGTH):
                if starts_a_line:  # the rest of a long line may begin inside a secret
                    self._log("stderr", piece)
                starts_a_line = piece.endswith("\n")

    def _log(self, stream: str, line: str) -> None:
        if line := self._settings.redacted(line).rstrip()[:_MAX_LINE_LENGTH]:
            logger.info("mcp server output", tool=self._name, stream=stream, line=line)


_ENVELOPE_BYTES = 1024 * 1024


class Connection:
    """A task that holds a client open, because the SDK must be entered and left by one task."""

    def __init__(self, name: str, settings: ToolSettings) -> None:
        self._name = name
        self._settings = settings
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._users = 0
        self.rejection: int | None = None
        """401 or 403, if that is how the server answered the latest request."""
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
                raise ToolError("the tool's server could not be reached", "unreachable")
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
        settings, on_message = self._settings, None
        if settings.mcp_url:
            direct = is_loopback(urlsplit(settings.mcp_url).hostname or "")
            http = httpx2.AsyncClient(
                headers=settings.all_headers,
                timeout=None,  # each use has its own
                limits=httpx2.Limits(max_connections=None),
                trust_env=not direct,
                event_hooks={"response": [self._note_status]},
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
            output = ChildOutput(self._name, settings)
            transport = stdio_client(child, stack.enter_context(output.stderr()))
            on_message = output.on_message
        return Client(
            transport, cache=None, validate_tool_results=False, message_handler=on_message
        )

    async def _note_status(self, response: httpx2.Response) -> None:
        """Remember a 401 or 403, because the SDK reports every HTTP failure as the same error."""
        if response.request.method == "POST":
            self.rejection = response.status_code if response.status_code in (401, 403) else None

    def _on_end(self, task: asyncio.Task[None]) -> None:
        self._settled.set()
        error = None if task.cancelled() else task.exception()
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if error:  # only its kind: its text may repeat a URL that holds a key
            kind = type(error.__cause__ or error).__name__
            logger.warning("mcp server failed", tool=self._name, error=kind)
