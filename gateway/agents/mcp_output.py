"""What an MCP child prints, as lines of our log and without its secrets."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from pydantic import ValidationError

from gateway.config.agents import ToolSettings
from gateway.core import jsonio
from gateway.telemetry.logs import logger

_READ_LENGTH = 64 * 1024
_MAX_LINE_LENGTH = 2000

# The SDK logs a stray line of stdout in a traceback, unredacted. `on_message` logs it instead.
logging.getLogger("mcp.client.stdio").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], ValidationError))
)


class ChildOutput:
    def __init__(self, name: str, settings: ToolSettings) -> None:
        self._name = name
        self._settings = settings

    @contextmanager
    def stderr(self) -> Iterator[TextIO]:
        """A pipe for the child. Its reader ends once both we and the child have closed it."""
        reading, writing = os.pipe()
        threading.Thread(target=self._read, args=[reading], daemon=True).start()
        with os.fdopen(writing, "w") as pipe:
            yield pipe

    async def on_message(self, message: object) -> None:
        """The SDK hands over a line of stdout that is no JSON-RPC as the error of parsing it."""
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
