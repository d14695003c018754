"""Every list in a client's format has a limit."""

import pytest

from gateway.model.limits import MAX_MESSAGES, MAX_PARTS, MAX_TOOLS

OPENAI, AI_SDK = "/v1/chat/completions", "/v1/ai-sdk/chat"


@pytest.mark.parametrize(
    ("route", "field", "item", "limit"),
    [
        (OPENAI, "messages", {"role": "user"}, MAX_MESSAGES),
        (OPENAI, "tools", {"type": "function", "function": {"name": "f"}}, MAX_TOOLS),
        (OPENAI, "messages[0].content", {"type": "text", "text": "a"}, MAX_PARTS),
        (OPENAI, "messages[0].tool_calls", {"id": "c", "function": {}}, MAX_PARTS),
        (AI_SDK, "messages", {"role": "user", "parts": []}, MAX_MESSAGES),
        (AI_SDK, "messages[0].parts", {"type": "step-start"}, MAX_PARTS),
    ],
)
def test_a_list_past_its_limit_is_refused_by_name(gateway, route, field, item, limit):
    body = {"model": "anthropic/m", "messages": [{"role": "assistant"}]}
    outer, _, inner = field.partition("[0].")
    (body["messages"][0] if inner else body)[inner or outer] = [item] * (limit + 1)

    error = gateway.post(route, json=body).json()["error"]

    assert error["message"] == f"{field}: should have at most {limit} items"
