"""/client.js: Stop takes effect in the page at once, and reaches the gateway when it can."""

import pytest

from tests.browser.network import Outage
from tests.browser.outages.support import in_outages, without_spares
from tests.browser.proxy import Cut, Late, Reply
from tests.support.provider import Held
from tests.support.wires import Answer, Call

AGENT = """
[tools.count]
builtin = "word_count"
[agents.helper]
model = "fake/m"
tools = ["count"]
"""


@pytest.fixture
def gateway(serve, provider):
    """It abandons no stream in a test's time, so only Stop can close an upstream socket."""
    return serve(provider.section("anthropic", "fake") + AGENT)


@pytest.mark.parametrize(
    "stop",
    [
        "await next(stream, 'delta'); stream.stop();",
        "await next(stream, 'delta'); controller.abort();",
        "for await (const event of stream) if (event.type === 'delta') break;",
    ],
    ids=["stop", "signal", "break"],
)
def test_stop_closes_the_upstream_socket_and_keeps_the_text(script, provider, stop):
    provider.script(Held(Answer("One two"), "One"))

    result = script(f"""
        const controller = new AbortController();
        const stream = gateway.stream(request, {{ signal: controller.signal }});
        {stop}
        return stream.result;
    """)

    assert (result["finishReason"], result["text"]) == ("cancelled", "One")
    assert provider.request().hung_up.wait(20)


@pytest.mark.parametrize("hidden_header", [None, "location"])
def test_stop_before_start_has_come(script, proxy, provider, hidden_header):
    provider.script(Held(Answer("One"), ""))
    proxy.inject([late := Late()])
    proxy.hidden_header = hidden_header
    script("window.stream = gateway.stream(request)")
    upstream = provider.request()

    assert script("stream.stop(); return stream.result")["finishReason"] == "cancelled"
    late.release.set()

    assert upstream.hung_up.wait(20)


def test_stop_before_the_request_is_sent_sends_nothing(script, proxy):
    reasons = script("""
        const signal = AbortSignal.abort();
        const streams = [gateway.stream(request), gateway.stream(request, { signal })];
        streams[0].stop();
        return Promise.all(streams.map(async (stream) => (await stream.result).finishReason));
    """)

    assert reasons == ["cancelled", "cancelled"]
    assert proxy.methods == []


@without_spares
def test_a_stop_that_is_lost_is_sent_again(script, proxy, provider):
    provider.script(Held(Answer("One two"), "One"))
    proxy.inject([None, Reply(502)])

    result = script("""
        const stream = gateway.stream(request);
        return stream.on({ delta: () => stream.stop() }).result;
    """)

    assert result["finishReason"] == "cancelled"
    assert provider.request().hung_up.wait(20)
    assert proxy.methods == ["POST", "DELETE", "DELETE"]


def test_stop_gets_through_when_streams_hold_all_of_a_browsers_connections(script, provider):
    provider.script(lambda _: Held(Answer("One two"), "One"))

    reasons = script("""
        const streams = Array.from({ length: 6 }, () => gateway.stream(request));
        await Promise.all(streams.map((stream) => next(stream, "delta")));
        for (const stream of streams) stream.stop();
        return Promise.all(streams.map(async (stream) => (await stream.result).finishReason));
    """)

    assert reasons == ["cancelled"] * 6
    assert all(request.hung_up.wait(20) for request in provider.requests)


def test_stop_cuts_short_the_wait_to_reconnect(script, proxy, provider):
    provider.script(Held(Answer("One"), ""))
    proxy.inject([Cut(0, "ends")])
    script("""
        window.setTimeout = () => {}; // no wait ends by itself
        await next((window.stream = gateway.stream(request)), "reconnecting");
    """)
    provider.request()

    result = script("stream.stop(); return stream.result")

    assert result["finishReason"] == "cancelled"
    assert provider.request().hung_up.wait(20)


def test_stop_does_not_wait_for_a_token(script, proxy):
    result = script("""
        const stream = new Gateway({ token: () => new Promise(() => {}) }).stream(request);
        stream.stop();
        return stream.result;
    """)

    assert (result["finishReason"], proxy.methods) == ("cancelled", [])


def test_stop_reaches_a_generation_whose_id_was_lost(script, proxy, provider):
    provider.script(Held(Answer("One"), ""))
    proxy.inject([Cut(0, "ends"), late := Late()])
    proxy.hidden_header = "location"
    script("window.stream = gateway.stream(request); await next(stream, 'reconnecting')")
    upstream = provider.request()

    script("stream.stop()")
    late.release.set()

    assert script("return stream.result")["finishReason"] == "cancelled"
    assert upstream.hung_up.wait(20)
    assert len(provider.requests) == 1


@in_outages(Outage.DROP, Outage.STALL)
def test_stop_in_an_outage_ends_the_stream_now_and_the_generation_later(
    script, network, provider, kind
):
    provider.script(Held(Answer("One two"), "One"))
    script("await next((window.stream = gateway.stream(request)), 'delta')")

    with network.outage(kind):
        result = script("stream.stop(); return stream.result")
        assert not provider.request().hung_up.is_set()

    assert (result["finishReason"], result["text"]) == ("cancelled", "One")
    assert result["messages"] == [{"role": "assistant", "content": "One"}]
    assert provider.request().hung_up.wait(20)


@pytest.mark.parametrize("target", [{"model": "fake/m"}, {"agent": "helper"}], ids=str)
def test_no_text_comes_after_stop_even_if_it_was_on_its_way(
    script, gateway, network, provider, target
):
    provider.script(Answer("One two three"))
    created = gateway.post("/v1/streams", json={**target, "prompt": "Hi", "user": "ada"}).json()
    gateway.replay(created["id"])  # waits for its end

    shown, result = script(
        """
        // What follows the first word is on its way until Stop.
        const whole = await (await fetch(origin + url)).text();
        const half = whole.indexOf("\\n\\n", whole.indexOf('"One"')) + 2;
        const { readable, writable } = new TextEncoderStream();
        const writer = writable.getWriter();
        const headers = { "content-type": "text/event-stream" };
        const stopped = new Response(null, { status: 204 });
        const gateway = new Gateway({ token: await token() });
        window.fetch = async ({ url }) =>
            url.includes("DELETE") ? stopped : new Response(readable, { headers });
        writer.write(whole.slice(0, half));
        const shown = [];
        const show = (event) => {
            shown.push(event.content ?? event.delta);
            stream.stop();
            writer.write(whole.slice(half));
        };
        const stream = gateway.attach(id).on({ delta: show, "agent.trip.streaming": show });
        const result = await stream.result;
        return [shown, result];
        """,
        origin=network.gateway,
        **created,
    )

    assert shown == ["One"]
    assert result["finishReason"] == "cancelled"
    assert result["messages"] == [{"role": "assistant", "content": "One"}]
    assert result["usage"]["output"] == 7


def test_an_agent_stopped_in_an_outage_keeps_what_its_tools_did(script, gateway, network, provider):
    call = Call("c1", "count", '{"content":"a b"}')
    provider.script(Answer("Counting.", calls=[call]), Held(Answer("Two words"), "Two"))
    script("""
        window.stream = gateway.stream({ agent: "helper", prompt: "Hi" });
        await new Promise((got) => stream.on({ "*": () => stream.text === "Two" && got() }));
    """)

    with network.outage(Outage.DROP):
        result = script("stream.stop(); return stream.result")

    assert (result["type"], result["finishReason"]) == ("agent.completed", "cancelled")
    contents = ["Counting.", '{"words":2,"lines":1,"characters":3}', "Two"]
    assert [message["content"] for message in result["messages"]] == contents
    provider.script(Answer("Fine."))
    question = {"role": "user", "content": "Hi"}
    history = [question, *result["messages"], question]
    assert gateway.ending(agent="helper", messages=history)["finishReason"] == "stop"


@without_spares
def test_a_request_that_was_stopped_while_offline_is_never_sent(script, network, proxy):
    script("""
        window.gateway = new Gateway({ token: await token() });
        Object.defineProperty(window.navigator, "onLine", { value: false, configurable: true });
    """)

    with network.outage(Outage.DROP):
        result = script("""
            const stream = gateway.stream(request);
            return stream.on({ reconnecting: () => stream.stop() }).result;
        """)
    script("delete window.navigator.onLine; await gateway.stream(request).result")

    assert result["finishReason"] == "cancelled"
    assert proxy.methods == ["POST"]


def test_stop_during_a_tool_ends_the_loop_without_waiting_for_it(script, provider):
    provider.script(Answer(calls=[Call("c1", "weather")]))

    result, aborted = script("""
        let signal;
        const run = (_, context) => {
            signal = context.signal;
            setTimeout(() => stream.stop());
            return new Promise(() => {});
        };
        const stream = gateway.run({ ...request, tools: [{ name: "weather", run }] });
        return [await stream.result, signal.aborted];
    """)

    assert (result["finishReason"], aborted) == ("cancelled", True)
    assert [m.get("isError") for m in result["messages"]] == [None, True]
    assert len(provider.requests) == 1
