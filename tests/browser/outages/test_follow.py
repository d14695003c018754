"""/follow.js: the helper for a page that reads with EventSource."""

from itertools import chain, repeat
from urllib.parse import urlencode

import pytest

from tests.browser.network import Outage
from tests.browser.outages.support import (
    REAL_TIME,
    in_outages,
    mint,
    sit_out_a_long_outage,
)
from tests.browser.proxy import Cut, Late, Lost, Reply
from tests.support.provider import Held
from tests.support.servers import eventually
from tests.support.wires import Answer, Call

AGENT = """
[tools.count]
builtin = "word_count"
[agents.clerk]
model = "fake/m"
tools = ["count"]
"""
FOLLOW = """
    const { follow } = await import(new URL("/follow.js", url));
    window.events = [];
    const waiting = new Set();
    window.until = (...types) => new Promise((resolve) => {
        const check = () => events.some(({ type }) => types.includes(type)) && resolve();
        waiting.add(check);
        check();
    });
    // A ping tells the helper how long a silence may be.
    window.pinged = new Promise((resolve) => {
        window.EventSource = class extends EventSource {
            constructor(url) {
                super(url);
                this.addEventListener("ping", resolve);
            }
        };
    });
    window.answer = follow(url, (event) => {
        events.push(event);
        for (const check of waiting) check();
    });
"""
ENDING = "await until('done', 'error', 'agent.completed'); return [events.at(-1), answer.text]"


@pytest.fixture
def gateway(serve, provider):
    """It abandons no stream in a test's time, so only Stop can close an upstream socket."""
    heartbeats = "" if REAL_TIME else "[streams]\nheartbeat_seconds = 0.5\n"
    return serve(heartbeats + provider.section("anthropic", "fake") + AGENT)


@pytest.fixture
def follow(script, network, gateway):
    def start(**query):
        query = {"prompt": "Hi", "token": mint(gateway, "ada").json()["token"]} | query
        script(FOLLOW, url=f"{network.gateway}/v1/stream?{urlencode(query)}")

    return start


@in_outages()
def test_it_outlasts_a_long_outage_and_says_so(script, follow, network, provider, kind):
    held = provider.script(Held(Answer("One two"), "One"))
    follow(model="fake/m")
    script("await until('delta'); await pinged")

    with network.outage(kind):
        sit_out_a_long_outage()
    script("await until('reconnected')")
    held.resume()

    ending, text = script(ENDING)
    assert (ending["finishReason"], text) == ("stop", "One two")
    assert "reconnecting" in script("return events.map(({ type }) => type)")
    assert len(provider.requests) == 1


def test_a_drop_before_start_and_a_proxys_error_cost_nothing(script, follow, proxy, provider):
    proxy.inject([Cut(0, "ends"), Reply(502), Reply(502)])

    follow(model="fake/m")

    assert script(ENDING)[1] == "Hello there."
    assert len(provider.requests) == 1


def test_a_slow_first_response_is_waited_for(script, follow, proxy, provider):
    proxy.inject(chain([slow := Late()], repeat(Lost())))
    follow(model="fake/m")

    eventually(lambda: len(proxy.methods) > 1)  # That is three seconds later.
    slow.release.set()

    assert script(ENDING)[1] == "Hello there."


def test_a_stop_in_an_outage_arrives_after_it(script, follow, network, provider):
    provider.script(Held(Answer("One two"), "One"))
    follow(model="fake/m")
    script("await until('delta')")

    with network.outage(Outage.DROP):
        ending, text = script(f"await until('reconnecting'); answer.stop(); {ENDING}")

    assert (ending["finishReason"], text) == ("cancelled", "One")
    assert provider.request().hung_up.wait(20)


def test_it_shows_an_agent(script, follow, provider):
    provider.script(Answer("Hm.", calls=[Call("c1", "count", '{"content":"a"}')]), Answer("One."))

    follow(agent="clerk")

    ending, text = script(ENDING)
    assert (ending["type"], text) == ("agent.completed", "One.")
    assert "agent.tool.called" in script("return events.map(({ type }) => type)")


@pytest.mark.parametrize(
    ("query", "code"),
    [({"model": "fake/m", "token": "wrong"}, "unauthorized"), ({"model": "no/m"}, "not_found")],
)
def test_a_refusal_ends_it_with_the_cause(script, follow, query, code):
    follow(**query)

    assert script(ENDING)[0]["code"] == code


def test_it_resumes_and_stops_a_back_ends_stream(script, gateway, network, proxy, provider):
    provider.script(Held(Answer("One two"), "One"))
    url = gateway.post("/v1/streams", json={"model": "fake/m", "prompt": "Hi"}).json()["url"]
    proxy.inject([Cut(150, "ends")])

    ending, text = script(
        f"{FOLLOW} await until('delta'); answer.stop(); {ENDING}", url=network.gateway + url
    )

    assert (ending["finishReason"], text) == ("cancelled", "One")
    assert provider.request().hung_up.wait(20)
