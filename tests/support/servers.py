"""Real servers on loopback: the gateway in a thread or as a process, and Redis."""

import asyncio
import itertools
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import pytest
import uvicorn

from gateway.config.loading import load_config
from gateway.server.serving import uvicorn_config
from gateway.service.service import Service
from gateway.web.app import app_for
from tests.support.client import Client
from tests.support.provider import PROVIDER_KEY

API_KEY = "gateway-key-0123456789"
KEYS = {"GATEWAY_API_KEYS": API_KEY, "GATEWAY_TOKEN_SECRET": "0123456789abcdef" * 2}
BASE_ENV = {"PROVIDER_KEY": PROVIDER_KEY, "AWS_EC2_METADATA_DISABLED": "true"}
REDIS_SERVER = os.environ.get("REDIS_SERVER", "redis-server")  # or valkey-server
TIMEOUT_SECONDS = 60  # only a failure waits it out, and a busy machine starts a process slowly


def program(name):
    """Its path. Without it the test is skipped, which CI counts as a failure."""
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=search) or pytest.skip(f"{name} is not installed")


def eventually(condition):
    """For state that announces no change, such as another process's."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    pause = 0.002
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
        pause = min(2 * pause, 0.02)
    return result


def free_port():
    """Below the range that the kernel hands out, so that it stays free while its server is down.

    So is the port 10,000 above it, on which a Redis in cluster mode also listens.
    """
    while True:
        port = 10_000 + secrets.randbelow(10_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def _first_key(env):
    return env.get("GATEWAY_API_KEYS", "").partition(",")[0]


def _environment(config_file, env):
    """Each gateway has a store of its own, unless a test gives two the same folder."""
    return BASE_ENV | {"GATEWAY_DATA_DIR": str(config_file.with_suffix(".data"))} | env


class PromptServer(uvicorn.Server):
    """uvicorn stops in steps of 100 ms, and each is longer than most tests take."""

    async def main_loop(self):
        while not await self.on_tick(0):  # noqa: ASYNC110 - uvicorn has no event for it
            await asyncio.sleep(0.01)

    async def shutdown(self, sockets=None):
        state = self.server_state
        for server in self.servers:
            server.close()
        for connection in list(state.connections):
            connection.shutdown()
        with suppress(TimeoutError):
            async with asyncio.timeout(self.config.timeout_graceful_shutdown):
                while state.connections or state.tasks:  # noqa: ASYNC110 - nor for these
                    await asyncio.sleep(0.001)
        for task in state.tasks:
            task.cancel()
        await self.lifespan.shutdown()


@contextmanager
def gateway_in_thread(config_file, env):
    config = load_config(config_file, _environment(config_file, env))
    server = PromptServer(uvicorn_config(config, lambda: app_for(Service(config))))
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started or not thread.is_alive())
            assert server.started
            with Client(url, _first_key(env)) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


class GatewayProcess(Client):
    """`gateway serve`, for tests of signals, logs and workers. `source` is a folder to run from."""

    def __init__(self, config_file, env, arguments=(), source=None):
        self._log_file = config_file.with_suffix(".log")
        command = [sys.executable, "-m", "gateway", "serve", "--config", config_file]
        with self._log_file.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "--port", "0", *arguments],
                env={"PATH": os.environ["PATH"]} | _environment(config_file, env),
                cwd=source,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        eventually(lambda: "\n" in self.log or self.process.poll() is not None)
        assert '"listening"' in self.log, self.log
        super().__init__(self.log_lines("listening")[0]["url"], _first_key(env))
        if (workers := int(dict(itertools.pairwise(arguments)).get("--workers", 1))) > 1:
            eventually(lambda: len(self.log_lines("worker started")) == workers)
        self.get("/healthz").raise_for_status()

    @property
    def log(self):
        return self._log_file.read_text()

    def log_lines(self, event):
        lines = map(json.loads, self.log.rpartition("\n")[0].splitlines())
        return [line for line in lines if line["event"] == event]

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, 9)
        self.process.wait()

    def close(self):
        super().close()
        self.kill()


class RedisServer:
    """It saves nothing, so a restart loses every key."""

    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._command = [program(REDIS_SERVER), "--bind", "127.0.0.1", "--port", str(self.port)]
        self._command += ["--save", "", "--dir", folder, *options]

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        eventually(lambda: is_listening(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()
