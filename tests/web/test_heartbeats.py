"""What lets a page tell a quiet stream from a dead connection."""

from tests.support.provider import Held
from tests.support.wires import Answer

REQUEST = {"model": "p/m", "prompt": "Hi"}


def test_heartbeats_are_events_without_an_id_when_asked_for(serve, provider):
    gateway = serve(provider.section("anthropic", "p") + "[streams]\nheartbeat_seconds = 0.01")
    provider.script(Held(Answer("One"), ""))

    with gateway.stream("GET", "/v1/stream", params=REQUEST | {"ping": "true"}) as response:
        lines = response.iter_lines()
        assert "" in lines  # the end of `start`
        ping = 'data: {"type":"ping","heartbeatSeconds":0.01}'
        assert [next(lines) for _ in range(3)] == ["event: ping", ping, ""]
        lines.close()


def test_a_ping_switch_that_is_unclear_starts_nothing(serve, provider):
    gateway = serve(provider.section("anthropic", "p"))

    refusal = gateway.refusal("/v1/stream?ping=maybe", **REQUEST)

    assert refusal == (400, "invalid_request", "ping: should be true or false")
    assert gateway.metric("gateway_open_streams") == gateway.metric("gateway_streams_total") == 0


def test_a_stream_states_the_timings_that_its_reader_must_keep(serve, provider):
    gateway = serve(provider.section("anthropic", "p") + "[streams]\nheartbeat_seconds = 2.5")

    headers = gateway.post("/v1/stream", json=REQUEST, headers={"connection": "close"}).headers

    assert (headers["x-heartbeat-seconds"], headers["x-grace-seconds"]) == ("2.5", "330")
    assert headers["connection"] == "close"
