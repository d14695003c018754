"""Messages that `useChat` applications saved, with `gatewaySteps` in their metadata."""

import json

import pytest

from tests.compatibility.support import AGENT, chunks_of, history_in, sample

CHATS = sample("gateway-steps")
QUESTION = {"role": "user", "parts": [{"type": "text", "text": "Hi"}]}


@pytest.mark.parametrize("saved", CHATS.values(), ids=CHATS.keys())
def test_a_saved_chat_reaches_its_provider_as_it_did_from_the_release(serve, provider, saved):
    gateway = serve(provider.sections() + AGENT)

    response = gateway.post("/v1/ai-sdk/chat", json=saved["request"])

    assert list(chunks_of(response.iter_lines()))[-1]["type"] == "finish"
    assert history_in(provider.request()) == saved["sent"]


def test_a_saved_message_still_opens(gateway, provider):
    thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}
    blocks = [thinking, {"type": "text", "text": "Yes."}]
    saved = {"version": 1, "origin": "anthropic/anthropic/12ca17b4", "data": json.dumps(blocks)}
    message = {
        "role": "assistant",
        "parts": [{"type": "step-start"}, {"type": "text", "text": "Yes."}],
        "metadata": {"gatewaySteps": {"5f9a2b795615ba6a": [json.dumps({"blocks": saved})]}},
    }

    body = {"model": "anthropic/m", "messages": [QUESTION, message, QUESTION]}
    gateway.post("/v1/ai-sdk/chat", json=body)

    assert provider.request().body["messages"][1]["content"] == blocks
