"""The running process: how it drains on a signal."""

import signal

import pytest

from tests.support.client import text_of
from tests.support.provider import Held
from tests.support.servers import eventually
from tests.support.wires import Answer

COUNTING = Answer("One two three")


def test_sigterm_lets_open_streams_finish_and_refuses_new_ones(spawn, provider):
    gateway = spawn(provider.section("anthropic", "p") + "[streams]\nheartbeat_seconds = 0.1")
    held = provider.script(Held(COUNTING, "One"))
    with gateway.start(model="p/m") as stream:
        stream.until("delta")
        gateway.process.send_signal(signal.SIGTERM)
        eventually(lambda: gateway.get("/readyz").status_code == 503)

        refused = gateway.post("/v1/stream", json={"model": "p/m", "prompt": "Hi"})
        assert (refused.status_code, refused.json()["error"]["retryable"]) == (503, True)
        assert gateway.get("/healthz").status_code == 200
        with gateway.resume(stream.ids[-1]) as resumed:
            resumed.until_heartbeats(8)  # past the point where sse-starlette would cut it
            held.resume()
            assert text_of(resumed.finish()) == " two three"
        assert stream.until("done")["finishReason"] == "stop"

    assert gateway.process.wait(20) in (0, -signal.SIGTERM)


@pytest.mark.parametrize(("number", "seconds"), [(signal.SIGTERM, 0.2), (signal.SIGINT, 600)])
def test_a_stream_that_outlasts_the_drain_ends_in_an_error(spawn, provider, number, seconds):
    gateway = spawn(provider.section("anthropic", "p") + f"[server]\ndrain_seconds = {seconds}")
    provider.script(Held(COUNTING, "One"))
    with gateway.start(model="p/m", streamChunks=False) as stream:
        stream.until("delta")
        gateway.process.send_signal(number)
        _, _, error = stream.finish()

    assert (error["type"], error["code"], error["retryable"]) == ("error", "unavailable", True)
    gateway.process.wait(20)
    assert "Traceback" not in gateway.log
