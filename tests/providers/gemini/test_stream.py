"""The oddities of Gemini's stream. The fixtures are written, not recorded."""

import json

from gateway.providers.gemini.parser import GeminiParser
from gateway.providers.parsing.accumulator import Accumulator
from tests.providers.replay import LIMIT, inputs, replay
from tests.support.wires import Answer, render, sse


def gemini(*parts, finish="STOP", **more):
    chunks = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    return replay("gemini", sse(*chunks, {"candidates": [{"finishReason": finish}], **more}))


def test_calls_without_ids_get_their_own_and_none_goes_back():
    call = {"functionCall": {"name": "f", "args": {}}}

    outcome = gemini(call | {"thoughtSignature": "s"}, call)

    assert (outcome.finish, len({call["id"] for call in outcome.calls})) == ("tool_calls", 2)
    assert outcome.blocks == [call | {"thoughtSignature": "s"}, call]


def test_signed_parts_are_not_merged():
    signed = {"text": "", "thoughtSignature": "s"}

    assert gemini({"text": "a"}, {"text": "b"}, signed).blocks == [{"text": "ab"}, signed]


def test_content_after_a_first_stop_counts():
    body = b"".join(render("gemini", Answer("One")) + render("gemini", Answer(" two")))

    assert replay("gemini", body).joined("delta") == "One two"


def test_arguments_streamed_by_path():
    partials = [
        {"jsonPath": "$.stops[0].name", "stringValue": "Os", "willContinue": True},
        {"jsonPath": "$.stops[0].name", "stringValue": "lo"},
        {"jsonPath": "$.stops[1]['a b']", "numberValue": 2},
        {"jsonPath": "$.fast", "boolValue": False},
    ]
    parts = [{"functionCall": {"name": "f", "willContinue": True}}]
    parts += [{"functionCall": {"partialArgs": [p], "willContinue": True}} for p in partials]

    whole, cut = gemini(*parts, {"functionCall": {}}), gemini(*parts, finish="MAX_TOKENS")

    assert inputs(whole) == [("f", {"stops": [{"name": "Oslo"}, {"a b": 2}], "fast": False})]
    assert (cut.calls, len(cut.invalid)) == ([], 1)


def test_a_blocked_prompt_is_a_filtered_answer():
    assert (
        replay("gemini", sse({"promptFeedback": {"blockReason": "OTHER"}})).finish
        == "content_filter"
    )


def test_a_call_that_gemini_could_not_read_is_reported():
    ending = {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "f(x="}

    outcome = replay("gemini", sse({"candidates": [ending]}))

    assert (outcome.finish, outcome.calls, outcome.blocks) == ("other", [], None)
    assert [(call["arguments"], call["reason"]) for call in outcome.invalid] == [
        ("f(x=", "the turn ended with MALFORMED_FUNCTION_CALL")
    ]


def test_an_error_outside_the_framing():
    bare = json.dumps({"error": {"code": 503, "status": "UNAVAILABLE"}}, indent=2).encode()

    assert replay("gemini", *render("gemini", Answer("Hi")), bare).finish == "error: overloaded"


def test_thoughts_are_output_and_tool_prompts_are_input():
    counts = {"promptTokenCount": 1, "toolUsePromptTokenCount": 20, "thoughtsTokenCount": 300}

    usage = gemini(usageMetadata=counts).usage

    assert usage == {"input": 21, "output": 300, "total": 321, "reasoningTokens": 300}


def test_an_answer_goes_on_after_a_continuation_and_its_counts_add_up():
    def body(text, **ending):
        candidate = {"content": {"parts": [{"text": text}]}, **ending}
        counts = {"promptTokenCount": 5, "candidatesTokenCount": 3}
        return sse({"candidates": [candidate], "usageMetadata": counts})

    parser = GeminiParser(accumulator := Accumulator(LIMIT), LIMIT)

    parser.feed(body("One", finishReason="CONTINUATION", continuationToken="dG9r"))
    assert parser.continuation() == {"continuationToken": "dG9r"}
    parser.feed(body(" two", finishReason="STOP"))

    assert (parser.continuation(), parser.finish(), accumulator.text) == (None, "stop", "One two")
    assert accumulator.usage == {"input": 10, "output": 6, "total": 16}
