"""What is measured, and how each is configured: one process, with its defaults where possible.

The gateway runs with resume, metrics and an API key. LiteLLM is its Python proxy with a master
key, and TensorZero is the Rust gateway embedded in its wheel; neither has a database, and their
telemetry and remote fetches are off. nginx relays the provider's bytes unread, so it is the floor.
"""

import asyncio
import secrets
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import dialects
from benchmarks.client import fetch, http_request
from benchmarks.dialects import Dialect
from benchmarks.peers import LITELLM, TENSORZERO, Peer
from benchmarks.processes import LOAD_CORE, BenchmarkError, ProcessTree, free_port, spawn
from benchmarks.provider import LOOPBACK
from benchmarks.wires import MODELS, Wire

START_SECONDS = 90
KEY = f"sk-{secrets.token_hex(24)}"
AUTHORIZATION = {"authorization": f"Bearer {KEY}"}
CONFIGS = Path(__file__).resolve().parent / "configs"
_MODEL_IDS = {"gpt": MODELS["openai-chat"], "claude": MODELS["anthropic"]}


@dataclass(frozen=True)
class Route:
    path: str
    model: str
    dialect: Dialect


@dataclass(frozen=True)
class Server:
    """A subject that is ready for requests."""

    port: int
    routes: dict[Wire, Route]
    tree: ProcessTree | None = None  # going direct has none
    start_seconds: float = 0


@dataclass(frozen=True)
class Subject:
    title: str
    start: Callable[[int], AbstractAsyncContextManager[Server]]  # given the provider's port
    peer: Peer | None = None


def _same_route(path: str, model: str, dialect: Dialect) -> dict[Wire, Route]:
    return {w: Route(path, model.format(wire=w, id=MODELS[w]), dialect) for w in MODELS}


_PROVIDER_ROUTES: dict[Wire, Route] = {
    "openai-chat": Route("/v1/chat/completions", MODELS["openai-chat"], dialects.OPENAI),
    "anthropic": Route("/v1/messages", MODELS["anthropic"], dialects.ANTHROPIC),
}


@contextmanager
def _configured(name: str, **values: object) -> Iterator[Path]:
    """A file from `configs/`, with its `@name@` values filled in, in a directory of its own."""
    text = (CONFIGS / name).read_text()
    for key, value in values.items():
        text = text.replace(f"@{key}@", str(value))
    with TemporaryDirectory(prefix="gateway-bench-") as directory:
        config = Path(directory, name)
        config.write_text(text)
        yield config


async def _seconds_until(
    tree: ProcessTree, port: Callable[[], int], path: str, status: int = 200
) -> float:
    """How long a server that has just been spawned takes to answer a GET with `status`."""
    began = time.monotonic()
    with suppress(TimeoutError):
        async with asyncio.timeout(START_SECONDS):
            while True:
                tree.check_alive()
                with suppress(ConnectionError, FileNotFoundError):
                    response = await fetch(port(), http_request("GET", path, {}))
                    if response.raw.startswith(b"HTTP/1.1 %d" % status):
                        return time.monotonic() - began
                await asyncio.sleep(0.005)
    raise BenchmarkError(f"{tree.log.stem} was not ready after {START_SECONDS} s")


@asynccontextmanager
async def _direct(provider: int) -> AsyncIterator[Server]:
    yield Server(provider, _PROVIDER_ROUTES)


@asynccontextmanager
async def _nginx(provider: int) -> AsyncIterator[Server]:
    port = free_port()
    with _configured("nginx.conf", provider=provider, port=port) as config:
        command = ["nginx", "-e", "stderr", "-p", str(config.parent), "-c", str(config)]
        with spawn(command, config.with_name("nginx.log")) as tree:
            seconds = await _seconds_until(tree, lambda: port, "/ready")
            yield Server(port, _PROVIDER_ROUTES, tree, seconds)


@asynccontextmanager
async def gateway(
    provider: int, store: str = "memory", config_name: str = "gateway.toml"
) -> AsyncIterator[Server]:
    port = free_port()
    env = {"GATEWAY_API_KEYS": KEY, "PROVIDER_KEY": "fake-provider-key"}
    with _configured(config_name, provider=provider, store=store) as config:
        options = ["--config", str(config), "--host", LOOPBACK, "--port", str(port)]
        command = [sys.executable, "-m", "gateway", "serve", *options]
        with spawn(command, config.with_name("gateway.log"), env) as tree:
            seconds = await _seconds_until(tree, lambda: port, "/readyz")
            routes = _same_route("/v1/stream", "{wire}/{id}", dialects.GATEWAY)
            yield Server(port, routes, tree, seconds)


@asynccontextmanager
async def _redis_url() -> AsyncIterator[str]:
    """Redis shares the load's core, as if on another machine, and its own cost is not counted."""
    port = free_port()
    with (
        _configured("redis.conf", port=port) as config,
        spawn(["redis-server", config], config.with_name("redis.log"), core=LOAD_CORE) as tree,
    ):
        for _ in range(START_SECONDS * 100):
            tree.check_alive()
            if "Ready to accept connections" in tree.log.read_text():
                break
            await asyncio.sleep(0.01)
        yield f"redis://{LOOPBACK}:{port}"


@asynccontextmanager
async def _gateway_on_redis(provider: int) -> AsyncIterator[Server]:
    async with _redis_url() as url, gateway(provider, url) as server:
        yield server


_LITELLM_ENV = {
    "LITELLM_MASTER_KEY": KEY,
    "LITELLM_MODE": "PRODUCTION",  # otherwise it looks for a .env in every parent directory
    "LITELLM_LOG": "ERROR",
    "LITELLM_TELEMETRY_DISABLED": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "HF_HUB_OFFLINE": "1",
}


@asynccontextmanager
async def _litellm(provider: int) -> AsyncIterator[Server]:
    port = free_port()
    with _configured("litellm.yaml", provider=provider, **_MODEL_IDS) as config:
        options = ["--config", str(config), "--host", LOOPBACK, "--port", str(port)]
        command = [str(LITELLM.program("litellm")), *options, "--num_workers", "1"]
        with spawn(command, config.with_name("litellm.log"), _LITELLM_ENV) as tree:
            seconds = await _seconds_until(tree, lambda: port, "/health/liveliness")
            routes = _same_route("/v1/chat/completions", "{wire}", dialects.OPENAI)
            yield Server(port, routes, tree, seconds)


# The embedded gateway picks its own port, so it is passed back in a file.
_SERVE_TENSORZERO = """
import pathlib, signal, sys, urllib.parse
from tensorzero.tensorzero import _start_http_gateway

gateway = _start_http_gateway(
    config_file=sys.argv[1], clickhouse_url=None, postgres_url=None, valkey_url=None,
    async_setup=False,
)
pathlib.Path("port.new").write_text(str(urllib.parse.urlsplit(gateway.base_url).port))
pathlib.Path("port.new").rename("port")
signal.pause()
"""


@asynccontextmanager
async def _tensorzero(provider: int) -> AsyncIterator[Server]:
    env = {"TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS": "1", "PROVIDER_KEY": "fake"}
    with _configured("tensorzero.toml", provider=provider, **_MODEL_IDS) as config:
        command = [str(TENSORZERO.program("python")), "-c", _SERVE_TENSORZERO, str(config)]
        with spawn(command, config.with_name("tensorzero.log"), env) as tree:
            port_file = config.with_name("port")
            path = "/openai/v1/chat/completions"  # this build has no health route
            seconds = await _seconds_until(tree, lambda: int(port_file.read_text()), path, 405)
            routes = _same_route(path, "tensorzero::model_name::{wire}-model", dialects.OPENAI)
            yield Server(int(port_file.read_text()), routes, tree, seconds)


SUBJECTS = {
    "direct": Subject("No gateway", _direct),
    "nginx": Subject("nginx, relaying bytes", _nginx),
    "gateway": Subject("This gateway", gateway),
    "gateway-redis": Subject("This gateway, Redis store", _gateway_on_redis),
    "tensorzero": Subject("TensorZero", _tensorzero, TENSORZERO),
    "litellm": Subject("LiteLLM", _litellm, LITELLM),
}
