"""What OpenAI's Responses API is sent."""

from tests.providers.bodies import FULL, FUNCTION, PNG, RESULT, SCHEMA, SYSTEM, body


def test_openai_responses(adapter):
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}", "detail": "auto"}
    assert body(adapter("openai-responses"), **FULL) == {
        "model": "m",
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "input": [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": [{"type": "input_text", "text": "Here?"}, image]},
            {"role": "assistant", "content": "Looking."},
            {
                "type": "function_call",
                "call_id": "a1",
                "name": "weather",
                "arguments": '{"city":"Oslo"}',
            },
            {"type": "function_call", "call_id": "b2", "name": "weather", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "a1", "output": RESULT},
            {"type": "function_call_output", "call_id": "b2", "output": "Error: no city"},
        ],
        "tools": [FUNCTION | {"type": "function", "parameters": SCHEMA, "strict": False}],
        "tool_choice": "auto",
        "max_output_tokens": 500,
        "temperature": 0,
        "top_p": 0.5,
        "reasoning": {"effort": "high", "summary": "auto"},
        "text": {
            "format": {"type": "json_schema", "name": "response", "schema": SCHEMA, "strict": False}
        },
    }


def test_a_schema_in_openais_subset_is_strict(adapter):
    closed = SCHEMA | {"required": ["city"], "additionalProperties": False}

    assert body(adapter("openai-responses"), responseSchema=closed)["text"]["format"]["strict"]
