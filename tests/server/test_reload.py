"""SIGHUP takes a new configuration, and open streams finish on the old one."""

import signal

import pytest

from tests.support.client import Client, text_of
from tests.support.provider import Held
from tests.support.servers import API_KEY, GatewayProcess, eventually
from tests.support.wires import Answer

KEYS = '[auth]\napi_keys_env = "MY_KEYS"\n'


@pytest.fixture
def start(write_config, cleanup):
    """Gives the gateway, and `reload(toml, event)`, which waits for each worker to log that."""

    def start(toml, workers=1):
        path = write_config(toml)
        gateway = GatewayProcess(path, {"MY_KEYS": API_KEY}, ["--workers", str(workers)])
        cleanup.callback(gateway.close)

        def reload(new_toml, event="reloaded"):
            before = len(gateway.log_lines(event))
            path.write_text(new_toml)
            gateway.process.send_signal(signal.SIGHUP)
            return eventually(lambda: gateway.log_lines(event)[before + workers - 1 :])[0]

        return gateway, reload

    return start


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_an_open_stream_outlives_its_provider_section(start, provider, redis, workers):
    store = f'[streams]\nstore = "{redis.url}"\n'
    gateway, reload = start(store + provider.section("anthropic", "old"), workers)
    held = provider.script(Held(Answer("One two"), "One"), Answer("New."))

    with gateway.start(model="old/m") as stream:
        stream.until("delta")
        reload(store + provider.section("anthropic", "new"))
        for _ in range(3 * workers):
            with Client(gateway.url) as fresh:  # so that either worker may answer
                assert fresh.refusal(model="old/m")[0] == 404
                assert fresh.ending(model="new/m")["type"] == "done"
        held.resume()

        assert text_of(stream.finish()) == "One two"
    assert "Traceback" not in gateway.log


def test_what_cannot_be_taken_up_is_logged_and_changes_nothing(start):
    gateway, reload = start("")
    with_key = {"authorization": f"Bearer {API_KEY}", "x-forwarded-for": "192.0.2.1"}

    reload(KEYS + "[server]\ndrain_seconds = 1")
    assert [line["key"] for line in gateway.log_lines("needs a restart")] == [
        "server.drain_seconds"
    ]
    assert "not valid TOML" in reload("[auth", "not reloaded")["reason"]
    assert "no keys" in reload("", "not reloaded")["reason"]

    assert gateway.get("/v1/models").status_code == 401
    assert gateway.get("/v1/models", headers=with_key).status_code == 200
