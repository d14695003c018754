"""The log and the metrics."""

from tests.support.provider import PROVIDER_KEY, Raw
from tests.support.servers import API_KEY, KEYS, eventually
from tests.support.wires import Answer, Call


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
        "key": "default",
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
