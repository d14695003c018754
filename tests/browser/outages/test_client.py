"""/client.js: an outage costs nothing, whenever it begins."""

from itertools import chain, repeat

import pytest

from gateway.config.schema import StreamSettings
from tests.browser.network import Outage
from tests.browser.outages.support import (
    TIMINGS,
    in_outages,
    sit_out_a_long_outage,
    without_spares,
)
from tests.browser.proxy import Cut, Late, Lost, Reply
from tests.support.provider import Held
from tests.support.servers import eventually
from tests.support.wires import Answer, Call

RARE_HEARTBEATS = "[streams]\nheartbeat_seconds = 3600\n"
DEFAULTS = StreamSettings()
AGENT = '[agents.helper]\nmodel = "fake/m"\n'

# Only the first wait after a drop, which is 0.1 s at most, ever ends by itself.
FREEZE_TIMERS = """
    const wait = setTimeout.bind(window);
    window.setTimeout = (then, milliseconds) => milliseconds <= 100 && wait(then, milliseconds);
    window.thawTimers = () => (window.setTimeout = wait);
"""


@pytest.fixture
def gateway(serve, provider):
    return serve(TIMINGS + provider.section("anthropic", "fake"))


def finish(script, held):
    """The answer goes on only once the page is back, so it has needed a reader all along."""
    script("await Promise.race([next(stream, 'reconnected'), stream.result])")
    held.resume()
    return script("return (await stream.result).text")


@in_outages(Outage.DROP, Outage.STALL)
def test_an_answer_outlasts_a_long_outage(script, network, route, provider, kind):
    held = provider.script(Held(Answer("One two"), "One"))
    script("await next((window.stream = gateway.stream(request)), 'delta')")

    with network.outage(kind):
        sit_out_a_long_outage()

    assert finish(script, held) == "One two"
    assert len(provider.requests) == 1
    protocol = script("return performance.getEntriesByType('navigation')[0].nextHopProtocol")
    assert (protocol == "h2") == route.http2


def test_so_does_one_whose_request_had_no_answer_yet(script, network, proxy, provider):
    _, held = replies = Answer("The client now has the timings."), Held(Answer("One two"), "One")
    provider.script(*replies)
    proxy.inject([None, late := Late()])
    script("await gateway.stream(request).result; window.stream = gateway.stream(request)")
    provider.request(1)

    with network.outage(Outage.HALF_OPEN):
        late.release.set()
        sit_out_a_long_outage()

    assert finish(script, held) == "One two"
    assert len(provider.requests) == 2


@in_outages(Outage.DROP, Outage.STALL)
def test_so_does_a_tool_loop_between_two_rounds(script, network, provider, kind):
    provider.script(Answer(calls=[Call("c1", "pay")]), Answer("Paid."))
    script("""
        window.payments = [];
        const tools = [{ name: "pay", run: () => new Promise((done) => payments.push(done)) }];
        window.stream = gateway.run({ ...request, tools });
        while (!payments.length) await new Promise(setTimeout);
    """)

    with network.outage(kind):
        script("payments[0]('paid')")
        sit_out_a_long_outage()

    assert script("return [(await stream.result).text, payments.length]") == ["Paid.", 1]
    assert len(provider.requests) == 2


@in_outages(Outage.DROP, Outage.STALL)
def test_so_does_a_question_that_is_asked_during_it(script, network, provider, kind):
    with network.outage(kind):
        script("await next((window.stream = gateway.stream(request)), 'reconnecting')")

    assert script("return (await stream.result).text") == "Hello there."
    assert len(provider.requests) == 1


def test_on_a_slow_link_it_comes_back_from_a_cut_and_then_a_stall(script, network, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    script("await next((window.stream = gateway.stream(request)), 'delta')")
    network.latency = 0.6

    with network.outage(Outage.DROP):
        script("await next(stream, 'reconnecting')")
    with network.outage(Outage.STALL):
        sit_out_a_long_outage()

    assert finish(script, held) == "One two"


@pytest.mark.parametrize("target", [{"model": "fake/m"}, {"agent": "helper"}], ids=str)
def test_after_too_long_away_the_history_has_the_text(script, serve, network, provider, target):
    hasty = "[streams]\ndisconnect_grace_seconds = 1\n"
    serve(hasty + provider.section("anthropic", "fake") + AGENT)
    provider.script(Held(Answer("One two"), "One"))
    script(
        """
        window.stream = gateway.stream({ ...target, prompt: "Hi" });
        await Promise.race([next(stream, "delta"), next(stream, "agent.trip.streaming")]);
        """,
        target=target,
    )

    with network.outage(Outage.DROP):
        assert provider.request().hung_up.wait(20)
    error = script("return failure(stream)")

    assert (error["code"], error["text"], error["resumable"]) == ("abandoned", "One", False)
    assert [(turn["role"], turn["content"]) for turn in error["messages"]] == [("assistant", "One")]


def test_it_is_reconnected_without_waiting_for_a_heartbeat(script, serve, network, provider):
    serve(RARE_HEARTBEATS + provider.section("anthropic", "fake"))
    held = provider.script(Held(Answer("One two"), "One"))
    script("await next((window.stream = gateway.stream(request)), 'delta')")

    with network.outage(Outage.DROP):
        script("await next(stream, 'reconnecting')")

    assert finish(script, held) == "One two"


def test_a_slow_answer_to_a_resume_is_waited_for(script, serve, proxy, provider):
    """Only the first attempt ever gets one, and only after later ones have been given up."""
    serve(
        f"{RARE_HEARTBEATS}disconnect_grace_seconds = 15\n{provider.section('anthropic', 'fake')}"
    )
    held = provider.script(Held(Answer("One two"), "One"))
    script("await next((window.stream = gateway.stream(request)), 'delta')")
    proxy.inject(chain([slow := Late()], repeat(Lost())))
    earlier = len(proxy.methods)

    script("dispatchEvent(new Event('online'))")
    eventually(lambda: len(proxy.methods) - earlier >= 5)
    held.resume()
    slow.release.set()

    assert script("return (await stream.result).text") == "One two"


@pytest.mark.parametrize("breaks", [[], [Cut(200, "ends")]], ids=["a request", "a resume"])
def test_it_gives_up_in_the_end(script, serve, proxy, provider, breaks):
    serve(provider.section("anthropic", "fake"))
    proxy.inject(chain(breaks, repeat(Reply(502))))

    error, waited = script("""
        // A clock on which only the waits between attempts take time, three times their own.
        let now = 0, latestTimer;
        window.Date.now = () => now;
        window.setTimeout = (then, milliseconds) => void (latestTimer = [then, milliseconds]);
        const skipWait = () => {
            now += 3 * latestTimer[1];
            latestTimer[0]();
        };
        const stream = gateway.stream(request).on({ reconnecting: skipWait });
        return [await failure(stream), now / 1000];
    """)

    assert error["code"] == "connection"
    assert 0 < waited - DEFAULTS.retention_seconds <= 10


@pytest.mark.parametrize(
    "wake",
    ["dispatchEvent(new Event('online'))", "document.dispatchEvent(new Event('visibilitychange'))"],
    ids=["online", "visible"],
)
@in_outages(Outage.DROP, Outage.STALL)
def test_it_tries_at_once_when_the_page_wakes(script, serve, network, provider, kind, wake):
    serve(provider.section("anthropic", "fake"))
    held = provider.script(Held(Answer("One two"), "One"))
    script(f"{FREEZE_TIMERS} await next((window.stream = gateway.stream(request)), 'delta')")

    with network.outage(kind):
        if kind is Outage.DROP:
            script(
                "await new Promise((got) => stream.on({ '*': (e) => e.attempt === 2 && got() }))"
            )
        script(f"""
            const later = Date.now() + 60_000;
            window.Date.now = () => later;
            const send = fetch.bind(window);
            await new Promise((tried) => {{
                window.fetch = (...request) => (thawTimers(), tried(), send(...request));
                {wake};
            }});
        """)

    assert finish(script, held) == "One two"


@without_spares
def test_showing_the_tab_leaves_a_live_connection_alone(script, serve, proxy, provider):
    serve(RARE_HEARTBEATS + provider.section("anthropic", "fake"))
    held = provider.script(Held(Answer("One two"), "One"))
    script("""
        await next((window.stream = gateway.stream(request)), "delta");
        document.dispatchEvent(new Event("visibilitychange"));
    """)
    held.resume()

    assert script("return (await stream.result).text") == "One two"
    assert proxy.methods == ["POST"]
