"""The running process: its drain, its log and its metrics."""

import signal

import pytest

from tests.support.client import text_of
from tests.support.provider import PROVIDER_KEY, Held, Raw
from tests.support.servers import API_KEY, KEYS, eventually
from tests.support.wires import Answer, Call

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


def test_each_stream_is_one_log_line_without_content_or_credentials(spawn, provider):
    gateway = spawn(provider.section("anthropic", "p"), **KEYS)
    echo = {"error": {"message": f"bad key {PROVIDER_KEY} for private-question"}}
    provider.script(Answer("private-answer"), Raw(echo, 401))
    token = gateway.post("/v1/tokens", json={"models": ["p/m"]}).json()["token"]
    query = {"model": "p/m", "prompt": "private-question", "token": token}

    bodies = [gateway.get("/v1/stream", params=query).text for _ in range(2)]

    eventually(lambda: len(gateway.log_lines("stream")) == 2)
    good, bad = gateway.log_lines("stream")
    assert good.pop("id") in bodies[0]
    assert good.pop("first_token_ms") <= good.pop("duration_ms")
    assert good.pop("timestamp")
    assert good == {
        "event": "stream",
        "level": "info",
        "provider": "p",
        "model": "m",
        "outcome": "stop",
        "input_tokens": 11,
        "output_tokens": 7,
        "provider_request_id": "req_fake",
    }
    assert (bad["level"], bad["outcome"], bad["provider_status"]) == (
        "warning",
        "provider_auth",
        401,
    )
    assert [s for s in ("private", token, API_KEY, PROVIDER_KEY) if s in gateway.log] == []
    assert "bad key [redacted]" in bodies[1]


def test_metrics_count_streams_tokens_and_invalid_calls_without_model_ids(gateway, provider):
    provider.script(Answer("Hi.", calls=[Call("call_1", "f", "{oops")]), Raw(status=500))

    gateway.events(model="anthropic/chosen-by-client")
    gateway.events(model="anthropic/chosen-by-client")

    assert gateway.metric("gateway_streams_total", provider="anthropic", outcome="other") == 1
    assert gateway.metric("gateway_streams_total", outcome="provider_error") == 1
    assert gateway.metric("gateway_tokens_total", kind="input") == 11
    assert gateway.metric("gateway_tokens_total", kind="output") == 7
    assert gateway.metric("gateway_invalid_tool_calls_total") == 1
    assert gateway.metric("gateway_time_to_first_token_seconds_count") == 1
    assert gateway.metric("gateway_open_streams") == 0
    assert "chosen-by-client" not in gateway.get("/metrics").text
