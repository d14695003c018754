"""Histories that applications saved with `message.blocks` of version 1."""

import json

import pytest

from tests.compatibility.support import history_in, sample

HISTORIES = sample("blocks")
QUESTION = {"role": "user", "content": "Oslo or Rome?"}


@pytest.mark.parametrize("saved", HISTORIES.values(), ids=HISTORIES.keys())
def test_a_saved_turn_reaches_its_provider_as_it_did_from_the_release(gateway, provider, saved):
    assert gateway.ending(**saved["request"])["type"] == "done"
    assert history_in(provider.request()) == saved["sent"]


def test_a_saved_history_of_format_1_still_opens(gateway, provider):
    thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}
    blocks = [thinking, {"type": "text", "text": "Yes."}]
    saved = {"version": 1, "origin": "anthropic/anthropic/12ca17b4", "data": json.dumps(blocks)}
    message = {"role": "assistant", "content": "Yes.", "blocks": saved}

    gateway.ending(model="anthropic/m", messages=[QUESTION, message, QUESTION])

    assert provider.request().body["messages"][1]["content"] == blocks
