"""Histories that a provider would refuse as they stand."""

from tests.providers.bodies import LOOP, TOOLS, USER, body


def test_ids_reused_across_turns_are_made_unique_the_same_way_each_time(adapter):
    first, again = (body(adapter("anthropic"), messages=[USER, *LOOP, *LOOP]) for _ in range(2))

    blocks = [block for message in first["messages"] for block in message["content"]]
    assert len({block["id"] for block in blocks if "id" in block}) == 4
    assert first == again


def test_strict_templates_get_the_turns_that_they_insist_on(adapter):
    greeting = {"role": "assistant", "content": "Hello!"}
    history = {"messages": [greeting, USER, *LOOP, USER], "tools": TOOLS}

    mistral = body(adapter("openai-chat", base_url="https://api.mistral.ai/v1"), **history)
    llama = body(adapter("bedrock"), "meta.llama-x", **history)

    assert [message["role"] for message in mistral["messages"][-3:]] == [
        "tool",
        "assistant",
        "user",
    ]
    assert [message["role"] for message in llama["messages"]] == ["user", "assistant"] * 3 + [
        "user"
    ]


def test_an_empty_turn_is_skipped(adapter):
    sent = body(adapter("anthropic"), messages=[USER, {"role": "assistant", "content": ""}, USER])

    assert sent["messages"] == [{"role": "user", "content": [{"type": "text", "text": "Hi"}] * 2}]
