"""One serving process: its application, and what it does on a signal."""

import asyncio
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import cast

from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE

from gateway.config.schema import Config
from gateway.model.errors import ConfigError
from gateway.server.launch import Launch
from gateway.server.protocol import GatewayProtocol
from gateway.service.service import Service
from gateway.telemetry.logs import configure_logging, logger
from gateway.web.app import app_for


def worker_app(launch: Launch, config: Config) -> ASGIApp:
    """Build a worker's application, once uvicorn has its loop and its signal handlers."""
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
    if sys.platform != "win32":
        _reload_on(signal.SIGHUP, service, launch)
    app = app_for(service)
    # Collecting an older generation visits every open stream, 70 ms for 600, so it must be rare.
    # The youngest holds the streams begun since its last collection, so that must not be.
    gc.freeze()
    gc.set_threshold(4000, 200, 10)
    # While a thread parses a large request, the loop waits this long for each of its callbacks.
    sys.setswitchinterval(0.0002)
    if parent:
        logger.info("worker started", pid=os.getpid())
    return app


def _leave_with(parent: multiprocessing.process.BaseProcess) -> None:
    """Stop when the supervisor does. If it is killed, its workers would keep the port."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _drain_on(number: signal.Signals, service: Service, seconds: float) -> None:
    """Drain first, and only then let uvicorn close the port: resumes and Stop still need it."""
    loop = asyncio.get_running_loop()
    uvicorn_exit = cast(Callable[[int, FrameType | None], None], signal.getsignal(number))

    async def drain() -> None:
        logger.info("draining", seconds=seconds)
        GatewayProtocol.is_draining = True
        try:
            await service.drain(seconds)
        finally:
            uvicorn_exit(number, None)

    signal.signal(number, lambda *_: asyncio.run_coroutine_threadsafe(drain(), loop))


def _reload_on(number: signal.Signals, service: Service, launch: Launch) -> None:
    loop, one_at_a_time = asyncio.get_running_loop(), asyncio.Lock()

    async def reload() -> None:
        async with one_at_a_time:
            try:
                await service.reload(await asyncio.to_thread(launch.load))
            except ConfigError as error:
                logger.error("not reloaded", reason=str(error))
            except Exception:  # noqa: BLE001 - nobody awaits this task, so nobody else would say
                logger.exception("not reloaded", reason="internal error")

    signal.signal(number, lambda *_: asyncio.run_coroutine_threadsafe(reload(), loop))
