"""Coding agents ask any model for 128,000 tokens. The refusals here are written, not recorded."""

import pytest

from tests.support.provider import Raw
from tests.support.wires import Answer

WINDOW = "This model's maximum context length is 32768 tokens."


def ask(gateway, provider, message):
    provider.script(Raw({"error": {"message": message}}, 400), Answer("Hello."))
    return gateway.ending(model="openai-chat/m", maxTokens=128_000)


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        ("maxOutputTokens: the supported range is from 1 (inclusive) to 8193 (exclusive)", 8192),
        (f"'max_tokens' is too large: 128000. {WINDOW} Your request has 768 input tokens", 32_000),
        (f"{WINDOW} You requested 128768 (768 in the messages, 128000 in the completion)", 32_000),
        (f"{WINDOW} (700 of text input, 68 of tool input, 128000 in the output)", 32_000),
        (f"{WINDOW} You requested 128000 output tokens and at least 11 input tokens", 16_384),
        ("max_tokens=128000 cannot be greater than max_model_len=32768", 16_384),
    ],
)
def test_a_limit_that_is_refused_is_lowered(gateway, provider, message, limit):
    done = ask(gateway, provider, message)

    assert [warning["field"] for warning in done["warnings"]] == ["maxTokens"]
    assert (done["type"], provider.requests[1].body["max_tokens"]) == ("done", limit)


def test_the_room_that_one_history_leaves_is_not_remembered(gateway, provider):
    ask(gateway, provider, f"{WINDOW} (768 in the messages, 128000 in the completion)")

    gateway.ending(model="openai-chat/m", maxTokens=128_000)

    assert provider.requests[2].body["max_tokens"] == 128_000


@pytest.mark.parametrize(
    "counts",
    ["(32000 in the messages, 128000 in the completion)", "Your messages resulted in 40000 tokens"],
)
def test_a_history_that_leaves_no_room_is_too_long(gateway, provider, counts):
    error = ask(gateway, provider, f"{WINDOW} {counts}")

    assert (error["code"], len(provider.requests)) == ("context_length", 1)
