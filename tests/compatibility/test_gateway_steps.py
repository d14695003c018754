"""Saved messages."""

import json

import pytest

QUESTION = {"role": "user", "parts": [{"type": "text", "text": "Hi"}]}
AGENTS = """
[tools.count]
builtin = "word_count"
[agents.helper]
model = "anthropic/m"
tools = ["count"]
[agents.boss]
model = "anthropic/m"
tools = ["helper"]
"""


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.sections() + AGENTS)


def post(gateway, *messages, **body):
    body = {"model": "anthropic/m", "messages": messages} | body
    return gateway.post("/v1/ai-sdk/chat", json=body)


def test_a_saved_message_still_opens(gateway, provider):
    thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}
    blocks = [thinking, {"type": "text", "text": "Yes."}]
    saved = {"version": 1, "origin": "anthropic/anthropic/12ca17b4", "data": json.dumps(blocks)}
    message = {
        "role": "assistant",
        "parts": [{"type": "step-start"}, {"type": "text", "text": "Yes."}],
        "metadata": {"gatewaySteps": {"5f9a2b795615ba6a": [json.dumps({"blocks": saved})]}},
    }

    post(gateway, QUESTION, message, QUESTION)

    assert provider.request().body["messages"][1]["content"] == blocks
