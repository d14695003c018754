"""Running the application under uvicorn: the socket and the workers."""

import asyncio
import math
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from gateway.config.diagnostics import likely_typos
from gateway.config.reloading import taking_effect
from gateway.config.schema import Config
from gateway.model.errors import ConfigError
from gateway.server.launch import Launch
from gateway.server.protocol import GatewayProtocol
from gateway.server.worker import worker_app
from gateway.service.load_shedding import raise_file_limit
from gateway.telemetry.logs import configure_logging, logger
from gateway.telemetry.metrics import WORKERS_FOLDER_VARIABLE

_BACKLOG = 4096
_ACCEPTS_A_TURN = 64
_LAST_WRITES_SECONDS = 3  # after the drain, for readers to take their endings
_KEEP_ALIVE_SECONDS = 75  # above a proxy's 60 s, so that it never reuses a closing connection
_SHORT_SECRET = 32


def serve(launch: Launch, port: int) -> None:
    """Serve until a signal says to stop."""
    # uvicorn raises the signal again after the drain, and by default that would exit with 143.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    launch = launch._replace(port=port)
    config, host, workers = launch.load(), launch.host, launch.workers
    if url := config.streams.redis_url:
        from gateway.storage.redis.connection import check_server  # the `redis` extra

        asyncio.run(check_server(url))
    with _listen(host, port) as listener, ExitStack() as files:
        # The protocol sees a stalled reader only once the kernel's buffer is full, which a slow
        # answer may never manage. Linux can time out unacknowledged bytes by itself.
        if sys.platform == "linux":
            milliseconds = min(math.ceil(config.streams.stalled_reader_seconds * 1000), 2**31 - 1)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        configure_logging(config.server.log_format)
        raise_file_limit()
        options = uvicorn_config(config, partial(worker_app, launch, config), workers)
        _announce(config, host, listener.getsockname()[1])
        listeners = [files.enter_context(copy) for copy in for_accepting(listener)]
        if workers == 1:
            with suppress(KeyboardInterrupt):
                uvicorn.Server(options).run(listeners)
            return
        folder = files.enter_context(tempfile.TemporaryDirectory(prefix="gateway-metrics-"))
        os.environ[WORKERS_FOLDER_VARIABLE] = folder
        (supervisor := _Supervisor(options, listeners, launch, config)).run()
        if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
            raise ConfigError("a worker could not start; its reason is in the log above")


class _Supervisor(Multiprocess):
    """The parent of the workers."""

    def __init__(
        self, options: uvicorn.Config, sockets: list[socket.socket], launch: Launch, config: Config
    ) -> None:
        super().__init__(options, sockets)
        self._launch = launch
        self._running = config

    def handle_hup(self) -> None:
        """Have each worker reload. uvicorn would restart them, and so cut their streams."""
        with suppress(ConfigError):  # the workers find the same, and log it
            self._running, _ = taking_effect(self._running, self._launch.load())
            self.config.app = partial(worker_app, self._launch, self._running)  # for a new worker
        for worker in self.processes:
            with suppress(ProcessLookupError):
                os.kill(cast(int, worker.pid), signal.SIGHUP)


def for_accepting(listener: socket.socket) -> list[socket.socket]:
    """Copy the listener, since uvloop accepts one connection from each in a turn of its loop.

    With one, a full core takes a few dozen connections a second, and resumes and health checks
    queue behind the open streams.
    """
    return [listener, *(listener.dup() for _ in range(_ACCEPTS_A_TURN - 1))]


def uvicorn_config(
    config: Config, factory: Callable[[], ASGIApp], workers: int = 1
) -> uvicorn.Config:
    protocol = partial(
        GatewayProtocol,
        request_seconds=config.server.request_timeout_seconds,
        stalled_seconds=config.streams.stalled_reader_seconds,
    )
    return uvicorn.Config(
        factory,
        factory=True,
        workers=workers,
        http=cast(Any, protocol),
        ws="none",
        lifespan="on",
        backlog=_BACKLOG,
        log_config=None,
        access_log=False,  # it would print query strings, and so tokens and prompts
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_LAST_WRITES_SECONDS,
    )


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        raise ConfigError(f"cannot listen on {host} port {port}: {error.strerror}") from None


def _announce(config: Config, host: str, port: int) -> None:
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    store = str(config.streams.sqlite_path or config.streams.store_kind)
    logger.info("listening", url=url, providers=list(config.providers), store=store)
    for typo in likely_typos(config, os.environ):
        logger.warning(typo)
    if (secret := config.auth.token_secret) and len(secret.value) < _SHORT_SECRET:
        logger.warning(f"{secret.variable} can be guessed; use {_SHORT_SECRET} random characters")
