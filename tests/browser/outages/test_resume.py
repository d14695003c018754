"""/client.js: a response that is cut, silent or not the gateway's is resumed exactly."""

import re
from itertools import chain, repeat

import pytest

from tests.browser.outages.support import without_spares
from tests.browser.proxy import Cut, Reply
from tests.support.client import of_type, text_of
from tests.support.provider import Paced
from tests.support.wires import Answer

pytestmark = without_spares

TEXT = " ".join(f"wörd{n}🙂\u2028" for n in range(30))
PORTAL = Reply(200, "<style>\n:root { color: red }\n</style>\nSign in to this network\n")
RETRY_ONLY = Reply(200, "retry: 1000\n\n", "text/event-stream")


@pytest.mark.parametrize(
    "breaks",
    [
        [Cut(300), Cut(325), Cut(350)],
        [Cut(0, "ends")],
        [Cut(300, "ends"), Cut(301, "ends")],
        [Cut(300, "ends"), Reply(502, "<h1>Bad Gateway</h1>"), RETRY_ONLY],
        [Cut(300, "ends"), PORTAL],
    ],
    ids=["drops", "before start", "no ending", "502 and retry", "captive portal"],
)
def test_it_resumes_exactly_and_never_starts_again(script, proxy, provider, breaks):
    provider.script(Paced(Answer(TEXT), 0.002))
    proxy.inject(breaks)

    events = script("return collect(gateway.stream(request))")

    assert text_of(events) == TEXT
    assert len(of_type("start", events)) == 1
    assert len(of_type("reconnecting", events)) == len(breaks)
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "breaks",
    [[Cut(0), Cut(20, "ends")], [Reply(502)], [PORTAL]],
    ids=["arrived", "never arrived", "captive portal"],
)
def test_a_request_with_no_answer_is_repeated_as_one_generation(script, proxy, provider, breaks):
    proxy.inject(breaks)
    proxy.hidden_header = "location"

    assert script("return gateway.stream(request).result")["text"] == "Hello there."
    assert proxy.methods == ["POST"] * (len(breaks) + 1)
    assert len(provider.requests) == 1

    script("await gateway.stream(request).result")

    assert len(provider.requests) == 2


def test_a_repeat_starts_nothing_once_the_gateway_may_have_forgotten_it(script, proxy, provider):
    proxy.inject([Reply(502)])

    error = script("""
        const afterSleep = Date.now() + 3600_000;
        const sleep = () => (window.Date.now = () => afterSleep);
        return failure(gateway.stream(request).on({ reconnecting: sleep }));
    """)

    assert (error["code"], provider.requests) == ("not_found", [])


def test_a_silent_connection_is_replaced(script, gateway, proxy, provider):
    provider.script(Answer(TEXT))
    created = gateway.post(
        "/v1/streams", json={"model": "fake/m", "prompt": "Hi", "user": "ada"}
    ).json()
    proxy.inject([Cut(300, "hangs")])

    events = script(
        "return collect(new Gateway({ token, idleTimeoutSeconds: 0.5 }).attach(id))", **created
    )

    assert text_of(events) == TEXT
    assert of_type("reconnecting", events)[0]["reason"] == "nothing came for 0.5 s"


def test_it_gives_up_after_failures_in_a_row(script, proxy, provider):
    provider.script(Answer(TEXT))
    progress = Cut(300, "ends")
    proxy.inject(chain([progress, PORTAL, progress, PORTAL], repeat(Reply(502))))

    error, attempts = script("""
        const attempts = [];
        const stream = new Gateway({ token, maxReconnects: 2 }).stream(request);
        stream.on({ reconnecting: ({ attempt }) => attempts.push(attempt) });
        return [await failure(stream), attempts];
    """)

    assert attempts == [1, 2, 1, 2]
    assert (error["code"], error["retryable"]) == ("connection", True)
    assert re.fullmatch("gave up after 2 attempts to reconnect: .* HTTP 502", error["message"])
