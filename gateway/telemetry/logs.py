"""The log: text on a terminal and JSON elsewhere. It never holds a prompt, an answer or a key."""

import logging
import sys
import time
from collections import Counter

import structlog
from structlog.typing import Processor

logger: structlog.typing.FilteringBoundLogger = structlog.get_logger()

_STEPS: list[Processor] = [
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
    structlog.processors.format_exc_info,
]


def configure_logging(log_format: str) -> None:
    """Set up logging in the gateway's own process, so that libraries log in the same form."""
    _configure_structlog(log_format)
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(_renderer(log_format), foreign_pre_chain=_STEPS)
    )
    # Below WARNING, HTTP libraries log URLs, which can hold keys.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)


def configure_as_guest(log_format: str) -> None:
    """Set up logging inside another application, whose own structlog settings come first."""
    if not structlog.is_configured():  # by default a traceback may show local variables
        _configure_structlog(log_format)


def _configure_structlog(log_format: str) -> None:
    structlog.configure(
        [*_STEPS, _renderer(log_format)],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )


def _renderer(log_format: str) -> Processor:
    on_terminal = sys.stderr.isatty()
    if log_format == "json" or (log_format == "auto" and not on_terminal):
        return structlog.processors.JSONRenderer()
    return structlog.dev.ConsoleRenderer(
        colors=on_terminal,
        sort_keys=False,
        repr_native_str=True,
        pad_event_to=0,
        exception_formatter=structlog.dev.plain_traceback,
    )


_QUIET_SECONDS = 10


class ThrottledLogger:
    """Writes warnings at a rate that neither an outage nor a flood can raise."""

    def __init__(self) -> None:
        self._quiet_until: dict[tuple[str, ...], float] = {}
        self._unlogged: Counter[tuple[str, ...]] = Counter()

    def log(self, event: str, alike: dict[str, str], **details: object) -> None:
        """Write at most one line in a while for each `event` and `alike`, which no client picks."""
        kind, now = (event, *alike.values()), time.monotonic()
        if now < self._quiet_until.get(kind, now):
            self._unlogged[kind] += 1
            return
        self._quiet_until[kind] = now + _QUIET_SECONDS
        details["more_since_last_line"] = self._unlogged.pop(kind, None)
        logger.warning(event, **alike, **{k: v for k, v in details.items() if v is not None})
