"""A program may send any id in `/v1/models` as the `model`, an agent's included."""

import json

import pytest

from tests.support.wires import Answer, Call

AGENT = """
[tools.count]
builtin = "word_count"
[agents.helper]
model = "anthropic/m"
tools = ["count"]
"""
ASKED = {"model": "helper", "system": "Be brief.", "prompt": "Hi"}


@pytest.fixture
def with_agent(serve, provider):
    provider.script(Answer(calls=[Call("call_1", "count", '{"content":"a b"}')]), Answer("Two."))
    return serve(provider.section("anthropic") + AGENT)


def test_it_streams_the_events_of_a_model(with_agent):
    lines = with_agent.post("/v1/stream", json=ASKED).text.splitlines()

    events = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
    assert {event["type"] for event in events} == {"start", "delta", "done"}
    assert events[-1]["message"]["content"] == "Two."


def test_it_answers_in_one_piece(with_agent):
    assert with_agent.post("/v1/complete", json=ASKED).json()["message"]["content"] == "Two."
