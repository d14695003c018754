"""What Ollama is sent."""

from tests.providers.bodies import FULL, OSLO, PNG, RESULT, SCHEMA, SYSTEM, TOOLS, body


def test_ollama(adapter):
    calls = [
        {"id": "a1", "function": {"name": "weather", "arguments": OSLO}},
        {"id": "b2", "function": {"name": "weather", "arguments": {}}},
    ]
    assert body(adapter("ollama"), **FULL, stop=["END"]) == {
        "model": "m",
        "stream": True,
        "truncate": False,
        "messages": [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": "Here?", "images": [PNG]},
            {"role": "assistant", "content": "Looking.", "tool_calls": calls},
            {"role": "tool", "content": RESULT, "tool_name": "weather", "tool_call_id": "a1"},
            {
                "role": "tool",
                "content": "Error: no city",
                "tool_name": "weather",
                "tool_call_id": "b2",
            },
        ],
        "tools": [{"type": "function", "function": TOOLS[0]}],
        "options": {"num_predict": 500, "temperature": 0, "top_p": 0.5, "stop": ["END"]},
        "format": SCHEMA,
        "think": "high",
    }


def test_ollama_gets_references_written_out(adapter):
    parameters = {"properties": {"to": {"$ref": "#/$defs/Place"}}, "$defs": {"Place": SCHEMA}}

    sent = body(adapter("ollama"), tools=[{"name": "f", "parameters": parameters}])

    assert sent["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"to": SCHEMA},
    }
