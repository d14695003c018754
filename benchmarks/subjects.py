"""What is measured, and how each is configured: one process, with its defaults where possible.

The gateway runs on its default store, with recovery, metrics and an API key. LiteLLM has a master
key, and is its Python proxy or, on `/v1/messages`, its Rust gateway. TensorZero is the Rust gateway
embedded in its wheel. Neither has a database, and their telemetry and remote fetches are off. nginx
passes the provider's bytes on unread, so it is the floor.
"""

import asyncio
import secrets
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.client import fetch, http_request
from benchmarks.console import open_console
from benchmarks.dialects import (
    CHAT,
    CODING_AGENT,
    GATEWAY,
    MESSAGES,
    OPENAI,
    RESPONSES,
    Dialect,
    Json,
    Workload,
)
from benchmarks.peers import LITELLM, ROOT, TENSORZERO, Peer
from benchmarks.processes import LOAD_CORE, BenchmarkError, ProcessTree, free_port, spawn
from benchmarks.provider import LOOPBACK
from benchmarks.wires import MODELS, Content, Wire

START_SECONDS = 90
MODERATE_STREAMS = 100  # fills no core, so a token's cost is not yet shared with others
KEY = f"sk-{secrets.token_hex(24)}"
AUTHORIZATION = {"authorization": f"Bearer {KEY}"}
CONFIGS = Path(__file__).resolve().parent / "configs"
MODEL, CLAUDE = MODELS["openai-chat"], MODELS["anthropic"]


@dataclass(frozen=True)
class Upstream:
    """The provider, as a subject is told of it."""

    url: str
    authority: Path | None = None  # of its certificate

    @property
    def env(self) -> dict[str, str]:
        trust = {"SSL_CERT_FILE": str(self.authority)} if self.authority else {}
        return {"PROVIDER_KEY": "fake-provider-key", **trust}


@dataclass(frozen=True)
class Server:
    """A subject that is ready for requests."""

    port: int
    tree: ProcessTree
    start_seconds: float
    path: str = "/v1/chat/completions"
    model: str = "{id}"
    dialect: Dialect = OPENAI
    workload: Workload = CHAT
    required_header: bytes = b""  # which shows that the right program answered

    def request(
        self,
        messages: Sequence[Json],
        wire: Wire = "openai-chat",
        content: Content = "text",
        headers: Mapping[str, str] | None = None,
    ) -> bytes:
        model = self.model.format(wire=wire, id=MODELS[wire])
        body = self.dialect.body(model, messages, content, self.workload.tools)
        return http_request("POST", self.path, {**AUTHORIZATION, **(headers or {})}, body)


Start = Callable[[Upstream], AbstractAsyncContextManager[Server]]


@dataclass(frozen=True)
class Subject:
    title: str
    start: Start
    # Each number of streams takes time, so a subject is tried only where that tells something.
    counts: Sequence[int] = (MODERATE_STREAMS,)
    open_counts: Sequence[int] = ()  # for memory a stream and the first token
    peer: Peer | None = None
    repeated: bool = True  # whether a difference that matters could hide in one run's noise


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
async def _nginx(upstream: Upstream) -> AsyncIterator[Server]:
    port = free_port()
    scheme, _, address = upstream.url.partition("://")
    with _configured("nginx.conf", scheme=scheme, address=address, port=port) as config:
        command = ["nginx", "-e", "stderr", "-p", str(config.parent), "-c", str(config)]
        with spawn(command, config.with_name("nginx.log")) as tree:
            yield Server(port, tree, await _seconds_until(tree, lambda: port, "/ready"))


@asynccontextmanager
async def gateway(
    upstream: Upstream,
    store: str | None = "memory",
    config_name: str = "gateway.toml",
    key_variable: str = "GATEWAY_API_KEYS",
) -> AsyncIterator[Server]:
    """This gateway on `/v1/stream`. A `store` of None is the default one, in a new folder."""
    port = free_port()
    env = {**upstream.env, key_variable: KEY, "PYTHONPATH": str(ROOT)}
    env |= {"GATEWAY__STREAMS__STORE": store} if store else {}
    with _configured(config_name, provider=upstream.url, store=store) as config:
        env["GATEWAY_DATA_DIR"] = str(config.parent)
        options = ["--config", str(config), "--host", LOOPBACK, "--port", str(port)]
        command = [sys.executable, "-m", "gateway", "serve", *options]
        with spawn(command, config.with_name("gateway.log"), env) as tree:
            seconds = await _seconds_until(tree, lambda: port, "/readyz")
            yield Server(port, tree, seconds, "/v1/stream", "{wire}/{id}", GATEWAY)


@asynccontextmanager
async def redis_url() -> AsyncIterator[str]:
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
async def _gateway_on_redis(upstream: Upstream) -> AsyncIterator[Server]:
    async with redis_url() as url, gateway(upstream, url) as server:
        yield server


_on_defaults = partial(gateway, store=None)
_with_budget = partial(_on_defaults, config_name="budget.toml", key_variable="BENCH_KEY")
_with_filter = partial(_on_defaults, config_name="filter.toml")


@asynccontextmanager
async def _with_console(upstream: Upstream) -> AsyncIterator[Server]:
    async with _on_defaults(upstream) as server:
        with open_console(server.port, AUTHORIZATION):
            yield server


def _asked(start: Start, **how: Any) -> Start:
    """The same server, asked with another `path`, `model`, `dialect` or `workload`."""

    @asynccontextmanager
    async def started(upstream: Upstream) -> AsyncIterator[Server]:
        async with start(upstream) as server:
            yield replace(server, **how)

    return started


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
async def _litellm(upstream: Upstream, *, rust: bool = False) -> AsyncIterator[Server]:
    port = free_port()
    env = _LITELLM_ENV | upstream.env | {"LITELLM_RUST_FIRST": str(rust).lower()}
    with _configured("litellm.yaml", provider=upstream.url, model=MODEL, claude=CLAUDE) as config:
        options = ["--config", str(config), "--host", LOOPBACK, "--port", str(port)]
        command = [str(LITELLM.program("litellm")), *options, "--num_workers", "1"]
        with spawn(command, config.with_name("litellm.log"), env) as tree:
            seconds = await _seconds_until(tree, lambda: port, "/health/liveliness")
            # The Rust gateway quietly leaves to Python any request with a setting that it lacks.
            header = b"x-litellm-gateway: rust" if rust else b""
            yield Server(port, tree, seconds, required_header=header)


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
async def _tensorzero(upstream: Upstream) -> AsyncIterator[Server]:
    env = {"TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS": "1", **upstream.env}
    with _configured("tensorzero.toml", provider=upstream.url, model=MODEL) as config:
        command = [str(TENSORZERO.program("python")), "-c", _SERVE_TENSORZERO, str(config)]
        with spawn(command, config.with_name("tensorzero.log"), env) as tree:
            port_file = config.with_name("port")
            path = "/openai/v1/chat/completions"  # this build has no health route
            seconds = await _seconds_until(tree, lambda: int(port_file.read_text()), path, 405)
            port = int(port_file.read_text())
            yield Server(port, tree, seconds, path, "tensorzero::model_name::chat")


_chat = _asked(_on_defaults, path="/v1/chat/completions", dialect=OPENAI)
_responses = _asked(_on_defaults, path="/v1/responses", dialect=RESPONSES)
_messages = _asked(_on_defaults, path="/v1/messages", dialect=MESSAGES)
_claude = _asked(_messages, model=f"anthropic/{CLAUDE}")
_rust = _asked(partial(_litellm, rust=True), path="/v1/messages", dialect=MESSAGES, model=CLAUDE)
_once = partial(Subject, repeated=False)

SUBJECTS = {
    "gateway": Subject("This gateway", _on_defaults, (100, 300, 400, 500, 600, 700), (2000,)),
    "tensorzero": Subject(
        "TensorZero", _tensorzero, (100, 300, 400, 500, 600), (2000,), TENSORZERO
    ),
    "memory": Subject("On the memory store", gateway),
    "chat": Subject("On Chat Completions", _chat),
    "responses": Subject("On Responses", _responses),
    "messages": Subject("On Messages", _messages),
    "filter": Subject("With a filter", _asked(_with_filter, model="filtered")),
    "filter-unused": Subject("With an unused filter", _asked(_with_filter, model="unfiltered")),
    "console": Subject("With an open console", _with_console),
    "budget": _once("With a budget", _with_budget),
    "redis": _once("On Redis", _gateway_on_redis, (100, 300, 400)),
    "claude": _once("This gateway, Messages to Claude", _claude, (100, 300, 500)),
    "litellm-rust": _once(
        "LiteLLM in Rust, Messages to Claude", _rust, (100, 300, 500, 700), peer=LITELLM
    ),
    "agent": _once("This gateway, a coding agent", _asked(_claude, workload=CODING_AGENT), (50,)),
    "litellm-rust-agent": _once(
        "LiteLLM in Rust, a coding agent", _asked(_rust, workload=CODING_AGENT), (50,), peer=LITELLM
    ),
    "litellm": _once("LiteLLM in Python", _litellm, (20,), peer=LITELLM),
    "nginx": _once("nginx", _nginx),
}
