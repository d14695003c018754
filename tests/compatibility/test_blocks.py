"""Saved histories."""

import json

QUESTION = {"role": "user", "content": "Oslo or Rome?"}


def test_a_saved_history_of_format_1_still_opens(gateway, provider):
    thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "c2ln"}
    blocks = [thinking, {"type": "text", "text": "Yes."}]
    saved = {"version": 1, "origin": "anthropic/anthropic/12ca17b4", "data": json.dumps(blocks)}
    message = {"role": "assistant", "content": "Yes.", "blocks": saved}

    gateway.ending(model="anthropic/m", messages=[QUESTION, message, QUESTION])

    assert provider.request().body["messages"][1]["content"] == blocks
