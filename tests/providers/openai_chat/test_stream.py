"""The oddities of the Chat Completions stream. The fixtures are written, not recorded."""

import json

import pytest

from tests.providers.replay import inputs, replay
from tests.support.wires import Answer, Call, chat, render, sse

DONE = "[DONE]"


def chat_deltas(*deltas, finish="stop", **last):
    return replay("openai-chat", sse(*map(chat, deltas), chat(finish=finish) | last, DONE))


def test_reasoning_in_two_fields_counts_once_and_goes_back_in_one():
    outcome = chat_deltas({"reasoning": "Hm.", "reasoning_content": "Hm."}, {"content": "Yes."})

    assert outcome.joined("reasoning") == "Hm."
    assert outcome.blocks == [{"type": "reasoning_content", "text": "Hm."}]


def test_thinking_parts_in_a_content_list():
    thought = {
        "type": "thinking",
        "thinking": [{"type": "text", "text": "Hm."}],
        "signature": "s",
    }

    outcome = chat_deltas({"content": [thought, {"type": "text", "text": "Yes"}]}, {"content": "."})

    assert (outcome.joined("reasoning"), outcome.joined("delta")) == ("Hm.", "Yes.")
    assert outcome.blocks == [{"type": "thinking", "text": "Hm.", "signature": "s"}]


def test_reasoning_details_are_joined_up_to_their_signature():
    pieces = [
        {"text": "H"},
        {"text": "m."},
        {"signature": "one"},
        {"text": "So.", "signature": "two"},
    ]
    deltas = [{"reasoning_details": [{"type": "reasoning.text", "index": 0} | p]} for p in pieces]

    outcome = chat_deltas(*deltas, {"content": "Yes."})

    details = [(b["detail"]["text"], b["detail"]["signature"]) for b in outcome.blocks]
    assert (details, outcome.joined("reasoning")) == (
        [("Hm.", "one"), ("So.", "two")],
        "Hm.So.",
    )


def test_a_server_that_ignores_stream_still_gives_its_answer():
    whole = {"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]}

    assert replay("openai-chat", json.dumps(whole).encode()).joined("delta") == "Hello"


def test_parallel_calls_told_apart_only_by_position():
    starts = [{"id": name, "function": {"name": name}} for name in "fg"]
    rests = [{"function": {"arguments": text}} for text in ('{"a":1}', '{"b":2}')]

    outcome = chat_deltas({"tool_calls": starts}, {"tool_calls": rests})

    assert inputs(outcome) == [("f", {"a": 1}), ("g", {"b": 2})]


def test_empty_arguments_are_streamed_once_nothing_replaces_them():
    call = {"id": "x", "function": {"name": "f", "arguments": "{}"}}

    assert chat_deltas({"tool_calls": [call]}).joined("tool-args") == "{}"


@pytest.mark.parametrize("endings", [[DONE], [chat(finish="length"), chat(finish="tool_calls")]])
def test_a_call_cut_before_its_arguments_is_not_an_empty_call(endings):
    start = chat({"tool_calls": [{"id": "x", "function": {"name": "delete_all"}}]})

    outcome = replay("openai-chat", sse(start, *endings))

    assert (outcome.calls, len(outcome.invalid)) == ([], 1)


def test_a_refusal_is_answer_text():
    assert chat_deltas({"content": None, "refusal": "No."}).joined("delta") == "No."


def test_arguments_as_an_object_keep_their_digits():
    function = {"name": "f", "arguments": {"n": 10**30}}

    assert inputs(chat_deltas({"tool_calls": [{"function": function}]})) == [("f", {"n": 10**30})]


def test_the_legacy_function_call_is_a_call():
    deltas = [{"function_call": {"name": "f"}}, {"function_call": {"arguments": '{"a":1}'}}]

    assert inputs(chat_deltas(*deltas, finish="function_call")) == [("f", {"a": 1})]


def test_a_tool_calls_finish_over_broken_json_is_not_one():
    body = render("openai-chat", Answer(calls=[Call("call_1", "f", '{"a":')]))

    assert replay("openai-chat", *body).finish == "other"


@pytest.mark.parametrize("ending", [chat(finish="stop"), DONE])
def test_either_marker_is_enough_even_without_its_blank_line(ending):
    assert replay("openai-chat", sse(chat({"content": "Hi"}), ending).rstrip()).finish == "stop"


def test_a_later_stop_does_not_hide_a_length_finish():
    assert replay("openai-chat", sse(chat(finish="length"), chat(finish="stop"))).finish == "length"


@pytest.mark.parametrize(
    ("failure", "code"),
    [
        (sse(chat(finish="stop"), {"error": {"code": 429, "message": "m"}}), "rate_limited"),
        (b'error: {"code": 500, "message": "m"}\n\n', "provider_error"),
        (sse(chat(finish="error")), "provider_error"),
        (sse(chat(finish="length"), chat(finish="error")), "provider_error"),
        (b'event: error\ndata: {"code": 503}\n\n', "overloaded"),
        (b'data: {"type": "error", "message": "m"}\n\n', "provider_error"),
        (sse(chat(finish="insufficient_system_resource")), "overloaded"),
        (sse({"x_groq": {"error": "over capacity"}}), "provider_error"),
        (sse({"object": "error", "code": 400, "message": "m"}), "invalid_request"),
    ],
)
def test_a_failure_is_not_undone_by_done(failure, code):
    outcome = replay("openai-chat", sse(chat({"content": "Hi"})) + failure + sse(DONE))

    assert (outcome.joined("delta"), outcome.finish) == ("Hi", f"error: {code}")


def test_reasoning_tokens_outside_the_completion_count_are_added():
    details = {"completion_tokens_details": {"reasoning_tokens": 50}}
    counts = {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 57} | details

    assert chat_deltas(usage=counts).usage == {
        "input": 5,
        "output": 52,
        "total": 57,
        "reasoningTokens": 50,
    }


def test_running_counts_are_usage_events():
    chunks = [chat({"content": "a"}) | {"usage": {"completion_tokens": n}} for n in (1, 2, 3)]

    events = replay("openai-chat", sse(*chunks, DONE)).events

    assert [event["usage"]["output"] for event in events if "usage" in event] == [1, 2, 3]
