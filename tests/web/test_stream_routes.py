"""`/v1/stream`: its methods, headers and frames."""

import json

import pytest

from tests.support.client import text_of
from tests.support.provider import Held
from tests.support.wires import Answer

ASK = {"model": "anthropic/m", "prompt": "Hi"}
EVENT_SOURCE = {"accept": "text/event-stream"}


def test_start_and_heartbeats_come_before_the_provider_answers(serve, provider):
    gateway = serve(provider.sections() + "[streams]\nheartbeat_seconds = 0.05")
    provider.script(Held(Answer("Late."), ""))

    with gateway.start(model="anthropic/m") as stream:
        stream.until_heartbeats(2)

    headers = stream.response.headers
    assert stream.events == [{"type": "start", "id": stream.id}]
    assert headers["content-type"].startswith("text/event-stream")
    assert (headers["x-accel-buffering"], headers["cache-control"]) == (
        "no",
        "no-store, no-transform",
    )


def test_text_cannot_break_out_of_its_frame(gateway, provider):
    answer = provider.script(Answer('a\n\nevent: done\r\ndata: {"type":"done"}\u2028\0é🚀'))

    events = gateway.events(model="openai-chat/m")

    assert text_of(events) == answer.text
    assert [event["type"] for event in events].count("done") == 1


@pytest.mark.parametrize(
    "query",
    [
        ASK | {"system": "Be brief & kind."},
        {"request": json.dumps(ASK | {"system": "Be brief & kind."})},
        ASK | {"request": '{"system": "Be brief & kind."}'},
    ],
)
def test_a_get_carries_a_request(gateway, provider, query):
    with gateway.open("GET", "/v1/stream", params=query) as stream:
        assert text_of(stream.finish()) == "Hello there."
    assert provider.request().body["system"] == "Be brief & kind."


def test_head_and_prefetches_start_nothing(gateway, provider):
    assert gateway.head("/v1/stream", params=ASK).status_code == 200
    for header in {"sec-purpose": "prefetch;prerender"}, {"purpose": "prefetch"}:
        assert gateway.get("/v1/stream", params=ASK, headers=header).status_code == 403
    assert gateway.metric("gateway_open_streams") == gateway.metric("gateway_streams_total") == 0


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("model=anthropic/m", "prompt"),
        ("model=anthropic/m&promt=Hi", "'prompt'"),
        ("model=anthropic/m&prompt=a&prompt=b", "more than once"),
        ("request={", "not valid JSON"),
        ("model=anthropic/m&prompt=Hi&lastEventId=7", "Last-Event-ID"),
    ],
)
def test_an_event_source_gets_its_refusal_as_an_event_and_then_a_204(gateway, query, complaint):
    with gateway.open("GET", f"/v1/stream?{query}", headers=EVENT_SOURCE) as stream:
        (error,) = stream.finish()
    again = gateway.get(
        f"/v1/stream?{query}", headers=EVENT_SOURCE | {"last-event-id": stream.ids[0]}
    )

    assert (error["code"], complaint in error["message"]) == ("invalid_request", True)
    assert again.status_code == 204
    assert gateway.get(f"/v1/stream?{query}").status_code == 400
