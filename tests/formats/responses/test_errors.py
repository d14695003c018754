"""The events and statuses of a response that fails. `../contract` has what all formats share."""

import json

import openai
import pytest

from tests.formats.responses.support import (
    CALLS,
    ask,
    assembled,
    closed_items,
    events_of,
    every_wire,
)
from tests.support.provider import Held, Raw
from tests.support.wires import Answer, Call


@every_wire
def test_a_cut_is_an_error_and_then_a_failed_response(client, gateway, provider, wire):
    provider.script(lambda _: Held(Answer("It is mild"), "It").cut())

    *_, error, failed = events_of(gateway, model=f"{wire}/m")

    assert (error["type"], error["error"]["code"]) == ("error", "incomplete")
    assert (failed["type"], failed["response"]["status"]) == ("response.failed", "failed")
    assert [item["status"] for item in failed["response"]["output"]] == ["incomplete"]
    with pytest.raises(openai.InternalServerError):
        ask(client, f"{wire}/m")


@pytest.mark.parametrize("way", [assembled, ask])
def test_a_failure_before_content_is_a_status(client, provider, way):
    error = {"type": "invalid_request_error", "message": "prompt is too long: 9 tokens > 8 maximum"}
    provider.script(Raw({"error": error}, 400))

    with pytest.raises(openai.BadRequestError) as raised:
        way(client)

    assert raised.value.code == "context_length_exceeded"


def test_a_call_that_is_cut_before_the_ending_never_parses_or_closes(gateway, provider):
    provider.script(Held(Answer(calls=CALLS), "content_block_stop").cut())

    events = events_of(gateway)

    assert closed_items(events) == []
    with pytest.raises(json.JSONDecodeError):
        json.loads(events[-1]["response"]["output"][0]["arguments"])


@pytest.mark.parametrize("hits_limit", [False, True])
def test_an_invalid_call_that_has_begun_is_a_failure(gateway, provider, hits_limit):
    provider.script(Answer(calls=[Call("call_1", "weather", '{"city":"Os')], hits_limit=hits_limit))

    events = events_of(gateway)

    assert (events[-2]["code"], closed_items(events)) == ("invalid_tool_call", [])


def test_the_token_limit_is_an_incomplete_response(client, gateway, provider):
    provider.script(Answer("It is", hits_limit=True))

    response = ask(client)

    assert (response.status, response.output[0].status) == ("incomplete", "incomplete")
    assert response.incomplete_details.reason == "max_output_tokens"
    assert events_of(gateway)[-1]["type"] == "response.incomplete"
