"""What the tests of the Responses route share."""

import json

import pytest
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.wires import WIRES, Answer, Call

WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}, "strict": False}
QUESTION = {"role": "user", "content": "Oslo or Rome?"}
CALLS = [Call("call_1", "weather", '{"city":"Oslo"}'), Call("call_2", "weather", '{"city":"Rome"}')]
THINKS_AND_CALLS = Answer("Let me look.", "Two cities, two calls.", CALLS)
RESULTS = [{"type": "function_call_output", "call_id": c.id, "output": "mild"} for c in CALLS]
NOTHING_KEPT = "[streams]\nturn_retention_seconds = 0\n"
every_wire = pytest.mark.parametrize("wire", WIRES)

_EVENT = TypeAdapter(ResponseStreamEvent)


def ask(client, model="anthropic/m", items=(QUESTION,), **options):
    return client.responses.create(model=model, input=items, **options)


def assembled(client, model="anthropic/m", items=(QUESTION,), **options):
    with client.responses.stream(model=model, input=items, **options) as stream:
        return stream.get_final_response()


def calls_of(response):
    calls = (item for item in response.output if item.type == "function_call")
    return [Call(call.call_id, call.name, call.arguments) for call in calls]


def post(gateway, **body):
    return gateway.post("/v1/responses", json={"model": "anthropic/m", "input": [QUESTION]} | body)


def events_of(gateway, **body):
    """As they are on the wire. Each fits the SDK's types, and items open one at a time."""
    events, open_id = parsed(post(gateway, stream=True, **body)), None
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    for event in events:
        _EVENT.validate_python(event)
        if event["type"] == "response.output_item.added":
            assert open_id is None
            open_id = event["item"]["id"]
        elif event["type"] == "response.output_item.done":
            assert open_id == event["item"]["id"]
            open_id = None
        else:
            assert event.get("item_id", open_id) == open_id
    return events


def parsed(response):
    assert response.status_code == 200, response.text
    return [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: ")]


def closed_items(events):
    return [event["item"] for event in events if event["type"] == "response.output_item.done"]
