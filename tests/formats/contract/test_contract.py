"""What every client format promises: a whole answer is whole, and nothing else looks like one."""

import json
import signal
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from gateway.formats import encoding
from gateway.formats.registry import FORMATS
from tests.formats.contract.clients import CLIENTS
from tests.support.provider import Continuing, FakeProvider, Held, Raw
from tests.support.servers import GatewayProcess, RedisServer, eventually, gateway_in_thread
from tests.support.wires import WIRES, Answer, Call, chat, render, sse

OSLO, ROME = {"city": "Oslo"}, {"city": "Rome"}
CALLS = [Call("call_1", "weather", json.dumps(OSLO)), Call("call_2", "weather", json.dumps(ROME))]
CUT_CALL = Call("call_3", "weather", '{"city": "Ro')
EVERYTHING = Answer("Let me look at both of those cities now.", "Two cities.", CALLS)
CONFIG = """
[streams]
heartbeat_seconds = 0.05
[models.recovering-anthropic]
targets = ["anthropic/m", "gemini/m"]
skip_seconds = 0
recover = true
[models.recovering-openai-chat]
targets = ["openai-chat/m", "anthropic/m"]
skip_seconds = 0
recover = true
"""

two_wires = pytest.mark.parametrize("wire", ["anthropic", "openai-chat"])


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    config = tmp_path_factory.mktemp("contract") / "gateway.toml"
    with FakeProvider() as provider:
        config.write_text(provider.sections() + CONFIG)
        with gateway_in_thread(config, {}) as gateway, ExitStack() as stack:
            clients = {kind: stack.enter_context(closing(kind(gateway))) for kind in CLIENTS}
            yield provider, gateway, clients


@pytest.fixture
def provider(servers):
    servers[0].requests.clear()
    return servers[0]


@pytest.fixture(params=CLIENTS, ids=lambda kind: kind.__name__)
def client(request, servers):
    return servers[2][request.param]


def each_way(client, model):
    """Ask for a stream, and then for a whole answer if the format has those."""
    yield client.stream(model).finish()
    if client.has_whole_answers:
        yield client.whole(model)


def cuts_of(wire, answer):
    """The body as it stands after each frame before the one that finishes the answer."""
    frames = render(wire, answer)
    last = len(frames) - (3 if wire == "openai-chat" else 1)  # its usage and [DONE] are optional
    return [Raw(b"".join(frames[:count])) for count in range(last + 1)]


def test_every_format_is_under_contract():
    assert len(CLIENTS) == len(FORMATS)


@two_wires
@pytest.mark.parametrize(
    ("answer", "finish", "calls"),
    [
        (Answer("It is mild.", "Hm."), "stop", []),
        (Answer(), "stop", []),
        (EVERYTHING, "tool_calls", [OSLO, ROME]),
        (Answer("It is", hits_limit=True), "length", []),
        (Answer(calls=[CALLS[0], CUT_CALL], hits_limit=True), "length", [OSLO]),
    ],
)
def test_each_way_to_finish(client, provider, wire, answer, finish, calls):
    provider.script(answer)

    for seen in each_way(client, f"{wire}/m"):
        assert (seen.error, seen.finish, seen.text, seen.calls) == (
            None,
            finish,
            answer.text,
            calls,
        )


@pytest.mark.parametrize(("raw", "finish"), [("content_filter",) * 2, ("out_of_memory", "other")])
def test_an_unusual_finish_is_not_a_stop(client, provider, raw, finish):
    provider.script(Raw(sse(chat({"content": "Hm"}, finish=raw), "[DONE]")))

    for seen in each_way(client, "openai-chat/m"):
        assert (seen.finish, seen.text) == (finish, "Hm")


@pytest.mark.parametrize(("status", "code"), [(429, "rate_limited"), (401, "provider_auth")])
def test_a_failure_before_content_is_an_error(client, provider, status, code):
    provider.script(Raw({}, status))

    for seen in each_way(client, "anthropic/m"):
        assert (seen.error, seen.finish, seen.text) == (code, None, "")


@pytest.mark.parametrize("wire", WIRES)
def test_a_cut_is_an_error_on_every_wire(client, provider, wire):
    provider.script(lambda _: Held(Answer("One two three"), "One").cut())

    streamed, *whole = each_way(client, f"{wire}/m")

    assert (streamed.error, streamed.finish, streamed.pieces) == ("incomplete", None, ["One"])
    assert all((seen.error, seen.text) == ("incomplete", "") for seen in whole)


@two_wires
def test_a_cut_at_any_point_is_an_error_and_runs_no_call(client, provider, wire):
    for body in cuts_of(wire, EVERYTHING):
        provider.script(body)

        seen = client.stream(f"{wire}/m").finish()

        assert (seen.error, seen.finish, seen.calls) == ("incomplete", None, []), body
        assert EVERYTHING.text.startswith(seen.text)


@two_wires
def test_a_recovery_at_any_point_repeats_nothing_and_loses_nothing(client, provider, wire):
    for body in cuts_of(wire, EVERYTHING):
        provider.script(body, Continuing(EVERYTHING))

        seen = client.stream(f"recovering-{wire}").finish()

        assert (seen.error, seen.finish) == (None, "tool_calls"), body
        assert (seen.text, seen.calls) == (EVERYTHING.text, [OSLO, ROME]), body


@two_wires
def test_a_broken_call_is_never_run_and_is_no_answer(client, provider, wire):
    provider.script(Answer(calls=[CUT_CALL]))

    for seen in each_way(client, f"{wire}/m"):
        assert seen.calls == []
        assert (seen.error, seen.finish) in [("invalid_tool_call", None), (None, "other")]
        assert seen.error or client.can_resume, "a vendor's SDK would show `other` as an answer"


def test_stop_is_no_answer_and_hangs_up_on_the_provider(client, provider):
    provider.script(Held(Answer("One two", calls=CALLS), "One"))
    reading = client.stream("anthropic/m")

    client.gateway.delete(reading.until("One").location)

    seen = reading.finish()
    assert (seen.error, seen.finish) == (
        (None, "cancelled") if client.can_resume else ("cancelled", None)
    )
    assert (seen.text, seen.calls) == ("One", [])
    assert provider.request().hung_up.wait(10)


def test_a_client_that_leaves_cancels_the_answer_unless_it_can_resume(client, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    abandoned = client.gateway.metric("gateway_streams_total", outcome="abandoned")
    reading = client.stream("anthropic/m")
    location = reading.until("One").location

    reading.close()

    if client.can_resume:
        held.resume()
        assert client.gateway.replay(location.rpartition("/")[2])[-1]["finishReason"] == "stop"
    else:
        assert provider.request().hung_up.wait(10)
        metric = client.gateway.metric
        eventually(lambda: metric("gateway_streams_total", outcome="abandoned") == abandoned + 1)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("kind", [kind for kind in CLIENTS if not kind.can_resume])
def test_so_does_one_that_leaves_while_the_status_is_held(servers, provider, kind, stream):
    provider.script(Held(Answer("Never."), ""))
    _, gateway, clients = servers
    body = clients[kind].body("anthropic/m") | {"stream": stream}

    with closing(HTTPConnection(gateway.url.removeprefix("http://"))) as connection:
        connection.request("POST", kind.path, json.dumps(body))
        asked = provider.request()

    assert asked.hung_up.wait(10)


def test_a_silence_gets_its_200_and_heartbeats_that_the_client_counts(
    client, provider, monkeypatch
):
    monkeypatch.setattr(encoding, "HOLD_SECONDS", 0.02)
    held = provider.script(Held(Answer("Late."), ""))
    body = client.body("anthropic/m") | ({} if client.can_resume else {"stream": True})

    with client.gateway.stream("POST", client.path, json=body) as response:
        lines = response.iter_lines()
        assert any(line.startswith(client.heartbeat) for line in lines)
        held.resume()
        assert '"Late."' in "".join(lines)


def test_heartbeats_do_not_disturb_an_answer(client, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    reading = client.stream("anthropic/m")
    stream_id = reading.until("One").location.rpartition("/")[2]

    with client.gateway.open("GET", f"/v1/streams/{stream_id}") as later_reader:
        later_reader.until_heartbeats(1)
    held.resume()

    seen = reading.finish()
    assert (seen.error, seen.finish, seen.text) == (None, "stop", "One two")


@pytest.fixture(scope="module")
def read_on_a_replica_that_shut_down(tmp_path_factory):
    """Each client starts an answer on one replica, and joins it on another, which gets SIGTERM."""
    folder = tmp_path_factory.mktemp("replicas")
    with ExitStack() as stack:
        provider, redis = stack.enter_context(FakeProvider()), RedisServer(folder)
        provider.script(lambda _: Held(Answer("One two three"), "One"))
        redis.start()
        stack.callback(redis.stop)
        config = folder / "gateway.toml"
        settings = f'[server]\ndrain_seconds = 0\n[streams]\nstore = "{redis.url}"'
        config.write_text(provider.sections() + settings)
        owner = stack.enter_context(gateway_in_thread(config, {}))
        other = stack.enter_context(closing(GatewayProcess(config, {})))
        readings = {}
        for kind in CLIENTS:
            for gateway in owner, other:
                client = stack.enter_context(closing(kind(gateway)))
                readings[kind] = client.stream("anthropic/m", {"idempotency-key": "k"})
                stack.callback(readings[kind].close)
                readings[kind].until("One")
        assert len(provider.requests) == len(CLIENTS)
        other.process.send_signal(signal.SIGTERM)
        return {kind: reading.finish() for kind, reading in readings.items()}


@pytest.mark.parametrize("kind", CLIENTS)
def test_a_response_whose_replica_shuts_down_is_no_answer(read_on_a_replica_that_shut_down, kind):
    seen = read_on_a_replica_that_shut_down[kind]

    assert (seen.error, seen.finish, seen.text) == ("unavailable", None, "One")


@pytest.mark.slow
def test_a_repeat_gets_whole_calls_after_a_takeover_inside_one(provider, serve, spawn, redis):
    answer = Answer("One", calls=[Call("call_1", "weather", json.dumps(OSLO))])
    provider.script(lambda _: Held(answer, "cit"))
    config = f'{provider.sections()}[server]\ndrain_seconds = 0\n[streams]\nstore = "{redis.url}"'
    owner = spawn(config)
    with ExitStack() as stack:

        def begin(kind, gateway):
            client = stack.enter_context(closing(kind(gateway)))
            reading = client.stream("openai-chat/m", {"idempotency-key": "k"})
            stack.enter_context(closing(reading)).until("One")
            return reading

        for kind in CLIENTS:
            begin(kind, owner)
        other = serve(config)
        repeats = [begin(kind, other) for kind in CLIENTS]
        provider.script(Continuing(answer))
        owner.process.send_signal(signal.SIGTERM)

        for seen in (reading.finish() for reading in repeats):
            assert (seen.error, seen.text, seen.calls) == (None, "One", [OSLO])
