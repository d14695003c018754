"""What Anthropic is sent."""

from tests.providers.bodies import FULL, FUNCTION, OSLO, PNG, RESULT, SCHEMA, SYSTEM, USER, body
from tests.support.provider import Raw
from tests.support.wires import sse


def test_anthropic(adapter):
    image = {"type": "base64", "media_type": "image/png", "data": PNG}
    closed = SCHEMA | {"additionalProperties": False}
    assert body(adapter("anthropic"), **FULL, stop="END") == {
        "model": "m",
        "stream": True,
        "max_tokens": 500,
        "system": SYSTEM,
        "messages": [
            {
                "role": "user",
                "content": [{"type": "text", "text": "Here?"}, {"type": "image", "source": image}],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "a1", "name": "weather", "input": OSLO},
                    {"type": "tool_use", "id": "b2", "name": "weather", "input": {}},
                ],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "a1", "content": RESULT},
                    {
                        "type": "tool_result",
                        "tool_use_id": "b2",
                        "content": "no city",
                        "is_error": True,
                    },
                ],
            },
        ],
        "tools": [FUNCTION | {"input_schema": SCHEMA, "eager_input_streaming": True}],
        "tool_choice": {"type": "auto"},
        "stop_sequences": ["END"],
        "thinking": {"type": "adaptive", "display": "summarized"},
        "output_config": {"effort": "high", "format": {"type": "json_schema", "schema": closed}},
    }


def test_a_paused_turn_keeps_its_server_tool_and_container_only_while_continued(gateway, provider):
    search = {"type": "server_tool_use", "id": "srv_1", "name": "code", "input": {}}
    paused = {"content": [search], "stop_reason": "pause_turn", "container": {"id": "box_1"}}
    provider.script(
        Raw(sse({"type": "message_start", "message": paused}, {"type": "message_stop"}))
    )
    turn = gateway.ending(model="anthropic/m")["message"]

    gateway.events(model="anthropic/m", messages=[USER, turn])
    gateway.events(model="anthropic/m", messages=[USER, turn, USER])

    continued, left = (request.body for request in provider.requests[1:])
    assert (continued["messages"][1]["content"], continued["container"]) == ([search], "box_1")
    assert (len(left["messages"]), "container" in left) == (1, False)
