"""The oddities of Anthropic's stream. The fixtures are written, not recorded."""

import pytest

from tests.providers.replay import inputs, replay
from tests.support.wires import Answer, render, sse

SEARCH = {"type": "server_tool_use", "id": "srv_1", "name": "search", "input": {}}
QUERY = {"type": "input_json_delta", "partial_json": '{"q":"owls"}'}
CALL = {"type": "tool_use", "id": "toolu_1", "name": "f", "input": {}}


def anthropic(*blocks, stop="end_turn", usage=None):
    events = [{"type": "message_start", "message": {"usage": usage}}]
    for index, (start, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {
        "type": "message_delta",
        "delta": {"stop_reason": stop},
        "usage": {"output_tokens": 9},
    }
    return replay(
        "anthropic", sse(*events, {"type": "brand_new"}, ending, {"type": "message_stop"})
    )


def test_a_server_tool_is_replayed_but_never_shown_as_a_call():
    outcome = anthropic([SEARCH, QUERY], stop="pause_turn")

    assert (outcome.finish, outcome.calls, outcome.joined("tool-args")) == ("pause", [], "")
    assert outcome.blocks == [SEARCH | {"input": {"q": "owls"}}]


def test_a_server_tool_that_the_limit_left_without_a_result_is_dropped():
    assert anthropic([SEARCH, QUERY], stop="max_tokens").blocks is None


def test_redacted_thinking_and_citations_go_back_in_place():
    redacted, citation = {"type": "redacted_thinking", "data": "b3BhcXVl"}, {"url": "u"}
    text = [
        {"type": "text", "text": ""},
        {"type": "citations_delta", "citation": citation},
        {"type": "text_delta", "text": "Yes."},
    ]

    blocks = anthropic([redacted], text).blocks

    assert blocks == [redacted, {"type": "text", "text": "Yes.", "citations": [citation]}]


def test_input_may_come_whole_in_the_start():
    assert inputs(anthropic([CALL | {"input": {"a": 1}}], stop="tool_use")) == [("f", {"a": 1})]


@pytest.mark.parametrize(
    ("stop", "finish"), [("schema_enforcement_failed", "other"), ("refusal", "content_filter")]
)
def test_a_voided_turn_delivers_no_call(stop, finish):
    outcome = anthropic([CALL, QUERY], stop=stop)

    assert (outcome.finish, outcome.calls, len(outcome.invalid)) == (finish, [], 1)


def test_a_call_cut_before_its_first_argument_is_not_an_empty_call():
    assert anthropic([CALL], stop="max_tokens").calls == []
    assert inputs(anthropic([CALL], stop="tool_use")) == [("f", {})]


def test_a_second_message_inside_the_first_is_a_cut():
    first, second = (render("anthropic", Answer(text)) for text in ("It is 4", "It is 5."))
    restart = sse({"type": "message_start", "message": {"id": "another"}})

    assert replay("anthropic", *first[:3], restart, *second[1:]).finish == "error: incomplete"


def test_a_call_without_arguments_is_whole_once_another_block_follows():
    outcome = anthropic([CALL], [{"type": "text", "text": "And"}], stop="max_tokens")

    assert inputs(outcome) == [("f", {})]


def test_cache_counts_are_part_of_the_input():
    counts = {
        "input_tokens": 1,
        "cache_read_input_tokens": 20,
        "cache_creation_input_tokens": 300,
    }

    usage = anthropic(usage=counts).usage

    assert usage == {
        "input": 321,
        "output": 9,
        "total": 330,
        "cachedTokens": 20,
        "cacheWriteTokens": 300,
    }
