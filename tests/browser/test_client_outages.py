"""/client.js on its defaults: an outage as long as the manual allows costs nothing."""

import re
from itertools import chain, repeat

import pytest

from tests.browser.engines import in_both_browsers
from tests.browser.proxy import Cut, Late, Outage, Reply
from tests.browser.timings import DEFAULTS, SCALED_STREAMS, sit_out_the_longest_outage
from tests.support.provider import Held
from tests.support.servers import eventually
from tests.support.wires import Answer, Call

# Only the first wait after a drop, which is 0.1 s at most, ever ends by itself.
NO_LONG_TIMERS = """
    const wait = setTimeout;
    window.setTimeout = (then, milliseconds) => milliseconds <= 100 && wait(then, milliseconds);
"""


@pytest.fixture
def gateway(serve, provider):
    return serve(SCALED_STREAMS + provider.section("anthropic", "fake"))


def finish(script, held):
    """The answer goes on only once the page is back, so it has needed a reader all along."""
    script("await Promise.race([next(stream, 'reconnected'), stream.result])")
    held.resume()
    return script("return (await stream.result).text")


@in_both_browsers
@pytest.mark.parametrize("kind", Outage, ids=lambda kind: kind.name)
def test_an_answer_outlasts_the_longest_outage(script, proxy, provider, kind):
    held = provider.script(Held(Answer("One two"), "One"))
    script("await next((window.stream = gateway.stream(request)), 'delta')")

    with proxy.outage(kind):
        sit_out_the_longest_outage()

    assert finish(script, held) == "One two"
    assert len(provider.requests) == 1


def test_so_does_one_whose_request_had_no_answer_yet(script, proxy, provider):
    _, held = replies = Answer("The client now has the timings."), Held(Answer("One two"), "One")
    provider.script(*replies)
    proxy.inject([None, late := Late()])
    script("await gateway.stream(request).result; window.stream = gateway.stream(request)")
    provider.request(1)

    with proxy.outage(Outage.HALF_OPEN):
        late.release.set()
        sit_out_the_longest_outage()

    assert finish(script, held) == "One two"
    assert len(provider.requests) == 2


@pytest.mark.parametrize("kind", [Outage.DROP, Outage.STALL], ids=lambda kind: kind.name)
def test_so_does_a_tool_loop_between_two_rounds(script, proxy, provider, kind):
    provider.script(Answer(calls=[Call("c1", "pay")]), Answer("Paid."))
    proxy.pages["/api/token"] = Reply(body="any")
    script("""
        const token = async () => (await fetch("/api/token")).text(); // fails in an outage too
        window.payments = [];
        const tools = [{ name: "pay", run: () => new Promise((done) => payments.push(done)) }];
        window.stream = new Gateway({ token }).run({ ...request, tools });
        while (!payments.length) await new Promise(setTimeout);
    """)

    with proxy.outage(kind):
        script("payments[0]('paid')")
        sit_out_the_longest_outage()

    assert script("return [(await stream.result).text, payments.length]") == ["Paid.", 1]
    assert len(provider.requests) == 2


@in_both_browsers
def test_it_is_reconnected_without_waiting_for_a_heartbeat(script, serve, proxy, provider):
    rare = serve("[streams]\nheartbeat_seconds = 3600\n" + provider.section("anthropic", "fake"))
    proxy.upstream = ("127.0.0.1", rare.base_url.port)
    held = provider.script(Held(Answer("One two"), "One"))
    script("await next((window.stream = gateway.stream(request)), 'delta')")

    with proxy.outage(Outage.DROP):
        script("await next(stream, 'reconnecting')")

    assert finish(script, held) == "One two"


def test_a_slow_answer_to_a_resume_is_waited_for(script, proxy, provider):
    """Only the first attempt ever gets one, and only after later ones have been given up."""
    proxy.inject([Cut(200, "ends"), slow := Late(), *[Reply(502)] * 99])
    script("window.stream = gateway.stream(request)")

    eventually(lambda: len(proxy.methods) > 5)
    slow.release.set()

    assert script("return (await stream.result).text") == "Hello there."
    assert len(proxy.methods) < 99


def test_without_the_headers_the_client_assumes_the_gateways_defaults(gateway):
    assumed = dict(re.findall(r"DEFAULT_(\w+) = (\d+);", gateway.get("/client.js").text))

    assert {name: int(seconds) for name, seconds in assumed.items()} == {
        "HEARTBEAT_SECONDS": DEFAULTS.heartbeat_seconds,
        "GRACE_SECONDS": DEFAULTS.disconnect_grace_seconds,
        "RETENTION_SECONDS": DEFAULTS.retention_seconds,
    }


@pytest.mark.parametrize(
    ("breaks", "seconds"),
    [([], 60), ([Cut(200, "ends")], DEFAULTS.retention_seconds)],
    ids=["a request", "a resume"],
)
def test_it_gives_up_in_the_end(script, proxy, breaks, seconds):
    proxy.inject(chain(breaks, repeat(Reply(502))))

    error, waited = script("""
        // A clock on which only the waits between attempts take time.
        let now = 0, latestTimer;
        Date.now = () => now;
        window.setTimeout = (then, milliseconds) => void (latestTimer = [then, milliseconds]);
        const skipWait = () => {
            now += latestTimer[1];
            latestTimer[0]();
        };
        const stream = gateway.stream(request).on({ reconnecting: skipWait });
        return [await failure(stream), now / 1000];
    """)

    assert error["code"] == "connection"
    assert seconds < waited <= seconds + 10


@in_both_browsers
@pytest.mark.parametrize(
    "wake",
    ["dispatchEvent(new Event('online'))", "document.dispatchEvent(new Event('visibilitychange'))"],
    ids=["online", "visible"],
)
@pytest.mark.parametrize("kind", [Outage.DROP, Outage.STALL], ids=lambda kind: kind.name)
def test_it_comes_back_at_once_when_the_page_wakes(script, proxy, provider, kind, wake):
    held = provider.script(Held(Answer("One two"), "One"))
    script(f"{NO_LONG_TIMERS} await next((window.stream = gateway.stream(request)), 'delta')")

    with proxy.outage(kind):
        if kind is Outage.DROP:
            script(
                "await new Promise((got) => stream.on({ '*': (e) => e.attempt === 2 && got() }))"
            )
    script(f"const later = Date.now() + 60_000; window.Date.now = () => later; {wake}")

    assert finish(script, held) == "One two"


def test_showing_the_tab_leaves_a_live_connection_alone(script, proxy, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    script("""
        await next((window.stream = gateway.stream(request)), "delta");
        document.dispatchEvent(new Event("visibilitychange"));
    """)
    held.resume()

    assert script("return (await stream.result).text") == "One two"
    assert proxy.methods == ["POST"]
