"""The oddities of Bedrock's stream. The fixtures are written, not recorded."""

import pytest

from tests.providers.replay import replay
from tests.support.wires import Answer, aws_frame, render


def test_an_exception_frame():
    frame = aws_frame("throttlingException", {"message": "Slow down."}, "exception")

    assert replay("bedrock", frame).finish == "error: rate_limited"


@pytest.mark.parametrize("at", [2, 9, 30, -1])
def test_a_flipped_bit_is_noticed(at):
    first, *rest = render("bedrock", Answer("Hi"))
    damaged = bytearray(first)
    damaged[at] ^= 1

    assert replay("bedrock", bytes(damaged), *rest).finish == "error: provider_error"


def test_a_guardrail_stop_and_cache_counts():
    stop = aws_frame("messageStop", {"stopReason": "guardrail_intervened"})
    counts = {"inputTokens": 1, "cacheReadInputTokens": 20, "outputTokens": 3}

    outcome = replay("bedrock", stop, aws_frame("metadata", {"usage": counts}))

    assert outcome.finish == "content_filter"
    assert outcome.usage == {"input": 21, "output": 3, "total": 24, "cachedTokens": 20}


def test_a_server_tool_and_redacted_reasoning_are_replayed():
    use = {"toolUseId": "t1", "name": "code", "type": "server_tool_use"}
    steps = [
        (None, {"reasoningContent": {"redactedContent": "b3BhcXVl"}}),
        ({"toolUse": use}, {"toolUse": {"input": '{"a":1}'}}),
        ({"toolResult": {"toolUseId": "t1"}}, {"toolResult": [{"text": "2"}]}),
    ]
    frames = []
    for index, (start, delta) in enumerate(steps):
        at = {"contentBlockIndex": index}
        frames += [aws_frame("contentBlockStart", at | {"start": start})] if start else []
        frames += (
            aws_frame("contentBlockDelta", at | {"delta": delta}),
            aws_frame("contentBlockStop", at),
        )

    outcome = replay("bedrock", *frames, aws_frame("messageStop", {"stopReason": "end_turn"}))

    assert outcome.calls == []
    assert outcome.blocks == [
        steps[0][1],
        {"toolUse": use | {"input": {"a": 1}}},
        {"toolResult": {"toolUseId": "t1", "content": [{"text": "2"}]}},
    ]
