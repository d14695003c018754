"""The browser's own EventSource, with no help from the page."""

import random

import pytest

from tests.browser.proxy import Cut
from tests.support.client import text_of
from tests.support.provider import Held, Paced, Raw
from tests.support.wires import Answer

TEXT = " ".join(f"wörd{n}🙂\u2028" for n in range(80))

# It never calls close(), so it returns only if the browser stops by itself.
LISTEN = """
    const address = new URL(url, gatewayOrigin);
    const bearer = await token();
    address.searchParams.set("token", bearer);
    window.source = new EventSource(address);
    window.listening = new Promise((resolve) => {
        const events = [];
        for (const type of ["start", "delta", "done", "error"]) {
            source.addEventListener(type, ({ data }) => {
                if (data) events.push(JSON.parse(data));
                if (source.readyState === EventSource.CLOSED) resolve(events);
            });
        }
    });
"""
URL = "/v1/stream?model=fake/m&prompt=Hi"


def test_cut_many_times_it_gets_the_exact_text_from_one_request(script, proxy, provider):
    provider.script(Paced(Answer(TEXT), 0.002))
    sizes = random.Random(1)
    cuts = [Cut(sizes.randrange(150, 500)) for _ in range(20)]
    proxy.inject([Cut(200, then="ends"), *cuts])  # so that the page is sure to get `start`

    events = script(LISTEN + "return listening", url=URL)

    assert text_of(events) == TEXT
    assert [event["type"] for event in events if event["type"] != "delta"] == ["start", "done"]
    assert len(proxy.methods) > 20
    assert len(provider.requests) == 1


def test_with_an_idempotency_key_a_drop_before_start_costs_nothing(script, proxy, provider):
    proxy.inject([Cut(10)])

    events = script(LISTEN + "return listening", url=f"{URL}&idempotencyKey=k")

    assert [event["type"] for event in events] == ["start", "delta", "delta", "done"]
    assert proxy.methods == ["GET"] * 3
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("url", "reply", "types", "generations"),
    [
        (URL, Answer("Hello"), ["start", "delta", "done"], 1),
        (URL, Raw(status=500), ["start", "error"], 1),
        ("/v1/stream?model=nobody/m&prompt=Hi", Answer(), ["error"], 0),
        ("/v1/streams/expired", Answer(), ["error"], 0),
    ],
    ids=["done", "failure", "refusal", "unknown stream"],
)
def test_left_open_it_stops_by_itself(script, proxy, provider, url, reply, types, generations):
    provider.script(reply)

    events = script(LISTEN + "return listening", url=url)

    assert [event["type"] for event in events] == types
    assert proxy.methods == ["GET", "GET"]
    assert len(provider.requests) == generations


def test_stop_by_event_id_closes_the_upstream_socket(script, provider):
    provider.script(Held(Answer("One two three"), "One"))
    stop = """
        source.addEventListener("delta", ({ lastEventId }) =>
            fetch(`${gatewayOrigin}/v1/streams/${lastEventId}`, {
                method: "DELETE",
                headers: { authorization: `Bearer ${bearer}` },
            }));
    """

    *_, done = script(LISTEN + stop + "return listening", url=URL)

    assert (done["finishReason"], done["message"]["content"]) == ("cancelled", "One")
    assert provider.request().hung_up.wait(20)
