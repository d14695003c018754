"""A successor runs a stream under its own configuration, and its caller's present rights."""

import signal

import pytest

from tests.support.client import text_of
from tests.support.provider import Continuing, Held
from tests.support.servers import KEYS, eventually
from tests.support.wires import Answer

ANSWER = Answer("The first few words of it, and then all the others.")
RED = '[keys.red]\nkey_env = "RED"\n'


@pytest.fixture
def start(spawn, serve, provider, tmp_path):
    """`start(more, run)` runs a gateway on the test's one store."""
    provider.script(Held(ANSWER, "then"), Continuing(ANSWER))
    toml = f"{provider.section('anthropic', 'p')}[server]\ndrain_seconds = 0\n"
    env = {"RED": "red-key", "GATEWAY_DATA_DIR": str(tmp_path)}
    return lambda more, run=serve, keys=KEYS: run(toml + more, **env, **keys)


def hand_over(gateway, client):
    with client.start(model="p/m") as stream:
        while "then" not in text_of(stream.events):
            stream.until("delta")
    gateway.process.send_signal(signal.SIGTERM)
    gateway.process.wait()
    return stream.id


@pytest.mark.parametrize(
    ("now", "code"),
    [(RED, None), (f'{RED}models = ["p/other"]', "forbidden"), ("", "unauthorized")],
    ids=["unchanged", "narrowed", "removed"],
)
def test_the_key_has_the_rights_that_it_has_now(start, spawn, holding, provider, now, code):
    first = start(RED, spawn)
    stream_id = hand_over(first, holding(first, "red-key"))

    events = start(now).replay(stream_id)

    assert events[-1].get("code") == code
    assert (text_of(events) == ANSWER.text) == (len(provider.requests) == 2) == (code is None)


def test_a_stream_that_began_without_a_key_does_not_become_an_admins(start, spawn):
    first = start("", spawn, keys={})
    stream_id = hand_over(first, first)

    assert start("").replay(stream_id)[-1]["code"] == "unauthorized"


def test_a_background_response_is_stored_whole_by_its_successor(start, spawn, provider):
    first, ask = start("", spawn), {"model": "p/m", "input": "Hi"}
    with first.stream(
        "POST", "/v1/responses", json=ask | {"background": True, "stream": True}
    ) as r:
        lines = r.iter_lines()
        response_id = next(line for line in lines if "resp_" in line).split('"id":"')[1][:37]
        next(line for line in lines if "then" in line)
    first.process.send_signal(signal.SIGTERM)
    first.process.wait()

    second = start("")
    eventually(lambda: second.get(f"/v1/responses/{response_id}").json()["status"] == "completed")
    provider.script(Answer("Yes."))
    second.post(
        "/v1/responses", json=ask | {"previous_response_id": response_id}
    ).raise_for_status()

    assert provider.requests[-1].body["messages"][1]["content"][0]["text"] == ANSWER.text


def test_the_timeline_shows_the_takeover_and_agrees_with_the_ending(start, spawn):
    first = start("", spawn)
    stream_id = hand_over(first, first)

    ending = (second := start("")).replay(stream_id)[-1]

    summary = second.get(f"/v1/streams/{stream_id}/timeline").json()
    assert summary["usage"] == ending["totalUsage"]
    assert ending["attempts"][0]["usage"]["input"] == ending["usage"]["input"] == 11
    assert [e["cause"] for e in summary["timeline"] if e["type"] == "taken_over"] == ["deploy"]
