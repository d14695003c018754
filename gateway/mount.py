"""The gateway as a part of another ASGI application."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from uuid import UUID

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from gateway.agents.tools.function import Function, tool_sections
from gateway.config.data_dir import with_data_dir
from gateway.config.loading import load_config
from gateway.config.schema import Config
from gateway.http.responses import error_response
from gateway.model.errors import Code, GatewayError
from gateway.service.end_hooks import EndedStream
from gateway.service.service import Service
from gateway.telemetry.logs import configure_as_guest
from gateway.web.app import app_for

Subject = str | int | UUID | None


def create_app(
    config_path: str | os.PathLike[str] | None = None,
    *,
    identify: Callable[[Request], Subject | Awaitable[Subject]] | None = None,
    tools: Iterable[Function] = (),
    on_end: Callable[[EndedStream], object] | None = None,
) -> "GatewayApp":
    """Make the gateway's application, to mount under any prefix.

    It is configured as `gateway serve` is: from `config_path` or else the file that
    `GATEWAY_CONFIG` names, and from the environment. A fault in either raises `ConfigError`.

    `identify` gives the id of a request's signed-in user, or None to refuse it. `tools` are
    functions that an agent's `tools` may name. `on_end` is given each stream that has ended. Any of
    these may be async; one that is not runs in a thread.
    """
    name = config_path or os.environ.get("GATEWAY_CONFIG")
    path = Path(name) if name else None
    in_code = {
        "auth": {"identify": identify},
        "tools": tool_sections(tools),
        "hooks": {"on_end": on_end},
    }
    return GatewayApp(lambda: load_config(path, with_data_dir(os.environ, path), in_code))


class GatewayApp(Starlette):
    """The gateway's application. Each of its lifespans runs a new service."""

    def __init__(self, load: Callable[[], Config]) -> None:
        super().__init__(lifespan=self.lifespan)
        self._load = load
        self.config = load()
        self._running: Starlette | None = None
        configure_as_guest(self.config.server.log_format)

    @asynccontextmanager
    async def lifespan(self, host: object = None) -> AsyncIterator[None]:
        """Run the gateway. Starlette runs no mounted app's lifespan, so the host must enter this.

        On the way out, open streams get `drain_seconds` to finish or to move to another process.
        """
        if self._running:
            raise RuntimeError("this gateway is running already; enter its lifespan only once")
        service = Service(self.config)
        app, self._reloading = app_for(service), asyncio.Lock()
        try:
            async with service.running():
                self._running = app
                yield
                await service.drain(self.config.server.drain_seconds)
        finally:
            self._running = None

    async def reload(self) -> None:
        """Read the configuration again for new requests. After `ConfigError`, the old one stays."""
        if (app := self._running) is None:
            self.config = await asyncio.to_thread(self._load)
            return
        async with self._reloading:
            config = await asyncio.to_thread(self._load)
            await app.state.service.reload(config)
            self.config = config

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await super().__call__(scope, receive, send)
        elif self._running:
            await self._running(scope, receive, send)
        else:
            reason = "the gateway is not running; its host must enter its `lifespan`"
            response = error_response(Request(scope), GatewayError(Code.UNAVAILABLE, reason))
            await response(scope, receive, send)
