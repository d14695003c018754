"""Resuming and repeating a request, in both stores."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.client import Client, text_of
from tests.support.provider import Held
from tests.support.servers import KEYS, eventually
from tests.support.wires import Answer, Call

COUNTING = Answer("One two three")


def test_a_dropped_reader_gets_exactly_what_it_missed(pair, provider):
    first, second = pair()
    held = provider.script(Held(COUNTING, "One", "two"))
    with first.start(model="p/m") as before:
        before.until("delta")
    held.resume()

    with second.resume(before.ids[-1]) as after:
        assert after.until("delta")["content"] == " two"
        held.resume()  # the rest is live, not replayed
        after.finish()

    assert before.events + after.events == first.replay(before.id)
    assert after.events[-1]["message"]["content"] == "One two three"
    assert len(provider.requests) == 1
    assert second.metric("gateway_resumes_total") == 1


def test_resuming_from_every_event_id_has_no_gap_and_no_repeat(pair, provider):
    first, second = pair()

    @settings(max_examples=8)
    @given(st.text(max_size=30), st.text(max_size=10), st.lists(st.integers(), max_size=2))
    def check(text, reasoning, numbers):
        calls = [Call(f"call_{n}", "f", f'{{"n":{value}}}') for n, value in enumerate(numbers)]
        provider.script(Answer(text, reasoning, calls))
        asked = len(provider.requests)
        with first.start(model="p/m") as whole:
            whole.finish()
        for seen, event_id in enumerate(whole.ids[:-1], 1):
            with second.resume(event_id) as rest:
                assert (rest.finish(), rest.ids) == (whole.events[seen:], whole.ids[seen:])
        assert second.get("/v1/stream", params={"lastEventId": whole.ids[-1]}).status_code == 204
        assert len(provider.requests) == asked + 1

    check()


def test_the_original_request_with_an_event_id_resumes(pair, provider):
    first, second = pair()
    with first.start(model="p/m") as whole:
        whole.finish()
    request = {"model": "p/m", "prompt": "Hi"}
    header = {"last-event-id": whole.ids[1]}

    for method, path, options in [
        ("GET", "/v1/stream", {"params": request | {"lastEventId": whole.ids[0]}}),
        ("POST", "/v1/stream", {"json": request}),
        ("POST", "/v1/streams", {"json": request}),
    ]:
        with second.open(method, path, headers=header, **options) as rest:
            assert rest.finish() == whole.events[2:]
    assert len(provider.requests) == 1


def post_with(key, gateway, prompt="Hi"):
    request = {"model": "p/m", "prompt": prompt}
    return gateway.post("/v1/stream", json=request, headers={"idempotency-key": key}).text


def get_with(key, gateway, prompt="Hi"):
    query = {"model": "p/m", "prompt": prompt, "idempotencyKey": key}
    return gateway.get("/v1/stream", params=query).text


@pytest.mark.parametrize("ask_with", [post_with, get_with])
def test_a_repeat_with_its_idempotency_key_is_not_a_second_generation(pair, provider, ask_with):
    first, second = pair()

    original = ask_with("k1", first)

    assert ask_with("k1", second) == original
    assert len(provider.requests) == 1
    assert original not in (ask_with("k2", second), ask_with("k1", second, "Bye"))


def test_repeats_that_race_each_other_share_one_generation(pair, provider):
    gateways = pair() * 4
    keys = [f"k{number}" for number in range(5)]

    with ThreadPoolExecutor(len(gateways)) as threads:
        answers = [set(threads.map(partial(post_with, key), gateways)) for key in keys]

    assert [len(texts) for texts in answers] == [1] * len(keys)
    assert len(provider.requests) == len(keys)


def test_an_idempotency_key_is_free_again_once_its_stream_has_expired(pair, provider):
    first, second = pair("retention_seconds = 0")
    post_with("k1", first)

    eventually(lambda: "event: done" in post_with("k1", second) and len(provider.requests) == 2)


def test_a_second_tab_follows_the_same_stream(pair, provider):
    first, second = pair()
    held = provider.script(Held(COUNTING, "One"))
    with first.start(model="p/m") as one, second.open("GET", f"/v1/streams/{one.id}") as two:
        two.until("delta")
        held.resume()

        assert one.finish() == two.finish()
    assert text_of(two.events) == "One two three"


def test_a_long_stream_is_replayed_whole(pair, provider):
    first, second = pair()
    answer = provider.script(Answer(" ".join(map(str, range(2500)))))

    events = first.events(model="p/m")

    assert text_of(events) == answer.text
    assert second.replay(events[0]["id"]) == events


def test_an_expired_stream_is_an_error_and_never_a_new_generation(pair, provider):
    first, second = pair("retention_seconds = 0")
    with first.start(model="p/m") as stream:
        stream.finish()
    eventually(lambda: second.get(f"/v1/streams/{stream.id}").status_code == 404)
    headers = {"accept": "text/event-stream", "last-event-id": stream.ids[1]}

    with second.open("GET", "/v1/stream?model=p/m&prompt=Hi", headers=headers) as again:
        assert [(e["type"], e["code"]) for e in again.finish()] == [("error", "not_found")]

    headers["last-event-id"] = again.ids[-1]
    assert second.get("/v1/stream?model=p/m&prompt=Hi", headers=headers).status_code == 204
    assert len(provider.requests) == 1


def test_only_its_owner_or_its_url_reaches_a_stream(pair, provider, cleanup):
    first, second = pair(**KEYS)
    created = first.post("/v1/streams", json={"model": "p/m", "prompt": "Hi"}).json()
    token = first.post("/v1/tokens", json={"models": ["p/m"]}).json()["token"]
    stranger = cleanup.enter_context(Client(second.url))

    assert stranger.get(created["url"]).status_code == 200
    assert stranger.get(f"/v1/streams/{created['id']}").status_code == 401
    assert stranger.get(f"/v1/streams/{created['id']}?token={token}").status_code == 403
    assert stranger.delete(f"/v1/streams/{created['id']}?token=cap_guess").status_code == 403
