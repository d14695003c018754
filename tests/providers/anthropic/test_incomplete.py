"""Claude marks a block that it left unfinished."""

from tests.support.provider import Raw
from tests.support.wires import sse


def test_an_incomplete_call_is_not_taken_for_one_without_arguments(gateway, provider):
    call = {"type": "tool_use", "id": "toolu_1", "name": "delete", "input": {}}
    frames = sse(
        {"type": "message_start", "message": {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": call},
        {"type": "content_block_stop", "index": 0, "incomplete": True},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "fallback"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    )
    provider.script(Raw(frames))

    done = gateway.post("/v1/complete", json={"model": "anthropic/m", "prompt": "Hi"}).json()

    assert "toolCalls" not in done["message"]
    assert [call["id"] for call in done["invalidToolCalls"]] == ["toolu_1"]
