import gc
import itertools
import os
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.client import Client
from tests.support.provider import FakeProvider
from tests.support.servers import GatewayProcess, RedisServer, gateway_in_thread
from tests.support.site import Site

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

# Their tests need programs other than Python and Redis. Elsewhere a slow test marks itself.
SLOW_FOLDERS = [Path(__file__).parent / name for name in ("browser", "deploy", "formats/ai_sdk")]

# Each of these has a target of its own in the Makefile.
collect_ignore = ["clients", "container", "frameworks"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: run by `make test-slow`, and not by `make test`")


def pytest_itemcollected(item):
    starts_a_process = "spawn" in item.fixturenames  # which takes as long as fifty other tests
    if starts_a_process or any(item.path.is_relative_to(folder) for folder in SLOW_FOLDERS):
        item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector from visiting the vendors' SDKs, as they load and afterwards."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI may skip nothing: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _state_folder_of_the_session(tmp_path_factory):
    """No test may write to the real one, whichever fixture starts its gateway."""
    os.environ.pop("GATEWAY_DATA_DIR", None)
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def _state_folder_of_the_test(monkeypatch):
    """A gateway must not take over the streams that an earlier test left open."""
    monkeypatch.setenv("XDG_STATE_HOME", f"{os.environ['XDG_STATE_HOME']}/{uuid.uuid4().hex}")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def provider(cleanup):
    return cleanup.enter_context(FakeProvider())


@pytest.fixture
def write_config(tmp_path):
    numbers = itertools.count()

    def write(text):
        path = tmp_path / f"config-{next(numbers)}.toml"
        path.write_text(text)
        return path

    return write


@pytest.fixture
def serve(cleanup, write_config):
    """`serve(toml, **env)` runs a gateway in a thread, and gives a client of it."""
    return lambda toml="", **env: cleanup.enter_context(gateway_in_thread(write_config(toml), env))


@pytest.fixture
def spawn(cleanup, write_config):
    """`spawn(toml, *arguments, **env)` runs `gateway serve`, and gives a client of it."""

    def start(toml="", *arguments, **env):
        gateway = GatewayProcess(write_config(toml), env, arguments)
        cleanup.callback(gateway.close)
        return gateway

    return start


@pytest.fixture
def gateway(serve, provider):
    """A keyless gateway with a provider named after each wire, all of them `provider`."""
    return serve(provider.sections())


@pytest.fixture
def holding(cleanup):
    """`holding(gateway, credential)` is a client with that credential."""
    return lambda gateway, credential=None: cleanup.enter_context(Client(gateway.url, credential))


@pytest.fixture
def redis(cleanup, tmp_path):
    server = RedisServer(tmp_path)
    server.start()
    cleanup.callback(server.stop)
    return server


@pytest.fixture(params=["memory", "sqlite", "redis"])
async def site(request, tmp_path):
    """Stores in this test's own loop, on each back end in turn."""
    store = request.getfixturevalue("redis").url if request.param == "redis" else request.param
    site = Site(store, tmp_path / "data")
    async with site.resources:
        yield site
