"""What OpenAI's Chat API and its compatibles are sent."""

import pytest

from tests.providers.bodies import (
    FULL,
    LOOP,
    PNG,
    RESULT,
    SCHEMA,
    SYSTEM,
    TOOLS,
    USER,
    body,
    with_media,
)


def test_openai_chat(adapter):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
    calls = [
        {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": arguments}}
        for call_id, arguments in [("a1", '{"city":"Oslo"}'), ("b2", "{}")]
    ]
    assert body(adapter("openai-chat"), **FULL, stop=["END"]) == {
        "model": "m",
        "stream": True,
        "stream_options": {"include_usage": True},
        "messages": [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": [{"type": "text", "text": "Here?"}, image]},
            {"role": "assistant", "content": "Looking.", "tool_calls": calls},
            {"role": "tool", "tool_call_id": "a1", "content": RESULT},
            {"role": "tool", "tool_call_id": "b2", "content": "Error: no city"},
        ],
        "tools": [{"type": "function", "function": TOOLS[0]}],
        "tool_choice": "auto",
        "max_completion_tokens": 500,
        "temperature": 0,
        "top_p": 0.5,
        "stop": ["END"],
        "reasoning_effort": "high",
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "response", "schema": SCHEMA, "strict": False},
        },
    }


def test_mistral_gets_its_own_ids_and_fields(adapter):
    sent = body(
        adapter("openai-chat", base_url="https://api.mistral.ai/v1"),
        messages=[USER, *LOOP],
        maxTokens=5,
    )

    ids = [call["id"] for call in sent["messages"][1]["tool_calls"]]
    assert [len(call_id) for call_id in set(ids)] == [9, 9]
    assert [message["tool_call_id"] for message in sent["messages"][2:]] == ids
    assert (sent["max_tokens"], "stream_options" in sent) == (5, False)


def test_deepseek_gets_empty_reasoning_on_a_foreign_turn(adapter):
    sent = body(adapter("openai-chat", base_url="https://api.deepseek.com"), messages=[USER, *LOOP])

    assert sent["messages"][1]["reasoning_content"] == ""


def test_deepseek_takes_the_schema_of_any_object_as_json_mode(adapter):
    deepseek = adapter("openai-chat", base_url="https://api.deepseek.com")

    sent = body(deepseek, responseSchema={"type": "object"})

    assert sent["response_format"] == {"type": "json_object"}


@pytest.mark.parametrize(("subtype", "name"), [("wav", "wav"), ("x-wav", "wav"), ("mpeg", "mp3")])
def test_chat_takes_audio_in_a_part_of_its_own(adapter, subtype, name):
    sent = body(adapter("openai-chat"), messages=with_media(f"audio/{subtype}", data="aGk="))

    assert sent["messages"][0]["content"] == [
        {"type": "input_audio", "input_audio": {"data": "aGk=", "format": name}}
    ]
