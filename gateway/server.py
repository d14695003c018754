"""Running the application under uvicorn: the socket, the workers and the drain."""

import asyncio
import gc
import math
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from types import FrameType
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from gateway.config.schema import Config
from gateway.config.variables import likely_typos
from gateway.core.addresses import is_loopback
from gateway.core.errors import ConfigError
from gateway.service import Service
from gateway.streams.files import raise_file_limit
from gateway.telemetry.logs import configure_logging, logger
from gateway.telemetry.metrics import WORKERS_FOLDER_VARIABLE
from gateway.web.app import app_for
from gateway.web.protocol import GatewayProtocol

_BACKLOG = 4096
_ACCEPTS_A_TURN = 24
_LAST_WRITES_SECONDS = 3  # after the drain, for readers to take their endings
_KEEP_ALIVE_SECONDS = 75  # above a proxy's 60 s, so that it never reuses a closing connection
_SHORT_SECRET = 32


def serve(config: Config, host: str, port: int, workers: int) -> None:
    check(config, host, workers)
    with _listen(host, port) as listener, ExitStack() as files:
        # The protocol sees a stalled reader only once the kernel's buffer is full, which a slow
        # answer may never manage. Linux can time out unacknowledged bytes by itself.
        if sys.platform == "linux":
            milliseconds = min(math.ceil(config.streams.stalled_reader_seconds * 1000), 2**31 - 1)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        configure_logging(config.server.log_format)
        raise_file_limit()
        options = uvicorn_config(config, partial(_worker_app, config), workers)
        _announce(config, host, listener.getsockname()[1])
        listeners = [files.enter_context(copy) for copy in for_accepting(listener)]
        if workers == 1:
            with suppress(KeyboardInterrupt):
                uvicorn.Server(options).run(listeners)
            return
        folder = files.enter_context(tempfile.TemporaryDirectory(prefix="gateway-metrics-"))
        os.environ[WORKERS_FOLDER_VARIABLE] = folder
        (supervisor := Multiprocess(options, listeners)).run()
        if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
            raise ConfigError("a worker could not start; its reason is in the log above")


def check(config: Config, host: str, workers: int) -> None:
    """Raises whatever would stop `serve`, short of listening."""
    if workers > 1 and config.streams.redis_url is None:
        raise ConfigError(
            '--workers needs streams.store = "redis://...": workers share no memory, '
            "so a resume or Stop that reached another one would not find its stream"
        )
    if config.needs_guarding and not is_loopback(host):
        raise ConfigError(
            f"listening on {host} without keys would let anyone spend yours; "
            "set GATEWAY_API_KEYS, or auth.allow_unauthenticated = true if something else guards it"
        )
    Service(config)  # it connects to nothing yet, but reads certificates and builds every tool


def for_accepting(listener: socket.socket) -> list[socket.socket]:
    """Copies of the listener, since uvloop accepts one connection from each in a turn of its loop.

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
    logger.info("listening", url=url, providers=list(config.providers))
    for typo in likely_typos(config, os.environ):
        logger.warning(typo)
    if (secret := config.auth.token_secret) and len(secret.value) < _SHORT_SECRET:
        logger.warning(f"{secret.variable} can be guessed; use {_SHORT_SECRET} random characters")


def _worker_app(config: Config) -> ASGIApp:
    """Runs in each worker, once uvicorn has its loop and its signal handlers."""
    configure_logging(config.server.log_format)
    try:
        service = Service(config)
    except Exception:  # noqa: BLE001 - on any other exit, the supervisor would start it for ever
        logger.exception("could not start")
        sys.exit(STARTUP_FAILURE)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_leave_with, args=(parent,), daemon=True).start()
    _drain_on(signal.SIGTERM, service, config.server.drain_seconds)
    _drain_on(signal.SIGINT, service, 0)
    app = app_for(service)
    # A full collection over thousands of open streams would delay every one of them.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    # While a thread parses a large request, the loop waits this long for each of its callbacks.
    sys.setswitchinterval(0.0002)
    return app


def _leave_with(parent: multiprocessing.process.BaseProcess) -> None:
    """A supervisor that is killed cannot stop its workers, which would keep the port."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _drain_on(number: signal.Signals, service: Service, seconds: float) -> None:
    """Drain first, and only then let uvicorn close the port: resumes and Stop still need it."""
    loop = asyncio.get_running_loop()
    uvicorn_exit = cast(Callable[[int, FrameType | None], None], signal.getsignal(number))

    async def drain() -> None:
        logger.info("draining", seconds=seconds)
        try:
            await service.hub.drain(seconds)
        finally:
            uvicorn_exit(number, None)

    signal.signal(number, lambda *_: asyncio.run_coroutine_threadsafe(drain(), loop))
