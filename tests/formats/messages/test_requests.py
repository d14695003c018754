"""What models other than Claude are sent, and how a bad request is refused."""

import pytest

from tests.formats.messages.support import SEARCH, USER, WEATHER, post
from tests.support.wires import WIRES

PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "aGk="}}
CALL = {"type": "tool_use", "id": "call_1", "name": "weather", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "call_1", "content": "rain"}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def turn(role, *blocks):
    return {"role": role, "content": list(blocks)}


@pytest.mark.parametrize("wire", WIRES)
def test_a_coding_agents_request_works_everywhere(client, provider, wire):
    marked = {"cache_control": {"type": "ephemeral"}}

    with client.beta.messages.stream(
        model=f"{wire}/m",
        max_tokens=128_000,
        betas=["claude-code-20250219", "not-invented-yet"],
        system=[text("You write code.", **marked)],
        messages=[turn("user", text("Hi", **marked)), {"role": "system", "content": "It is May."}],
        tools=[WEATHER, SEARCH, {"type": "tool_search_tool_bm25", "name": "tool_search_tool_bm25"}],
        thinking={"type": "adaptive"},
        output_config={"effort": "high"},
        context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        metadata={"user_id": '{"session_id": "1"}'},
    ) as stream:
        assert stream.get_final_text() == "Hello there."

    assert all(said in provider.requests[0].raw for said in (b"You write code.", b"It is May."))


def test_a_history_is_translated(gateway, provider):
    notes = {"type": "text", "media_type": "text/plain", "data": "Oslo is wet."}
    found = {"type": "search_result", "source": "a.example", "title": "A", "content": [text("B")]}
    messages = [
        turn("user", {"type": "document", "source": notes, "title": "Notes"}, PICTURE),
        turn("assistant", text("Let me see.")),
        turn("assistant", CALL),
        turn("user", text("Be quick."), RESULT | {"content": [found], "is_error": True}),
    ]

    post(gateway, "openai-chat/m", system="Be brief.", messages=messages)

    system, user, assistant, result, last = provider.requests[0].body["messages"]
    assert system["content"] == "Be brief."
    assert user["content"] == [
        text('<file name="Notes">\nOslo is wet.\n</file>'),
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}},
    ]
    assert (assistant["content"], len(assistant["tool_calls"])) == ("Let me see.", 1)
    assert (result["content"], last["content"]) == ("Error: A\na.example\nB", "Be quick.")


@pytest.mark.parametrize(
    ("asked", "sent"),
    [
        ({"stop_sequences": ["END"], "top_p": 0.5}, {"stop": ["END"], "top_p": 0.5}),
        ({"output_config": {"effort": "low"}}, {"reasoning_effort": "low"}),
        (
            {"tools": [WEATHER], "tool_choice": {"type": "any", "disable_parallel_tool_use": True}},
            {"tool_choice": "required", "parallel_tool_calls": False},
        ),
        ({"provider_options": {"openai-chat": {"body": {"min_p": 0.1}}}}, {"min_p": 0.1}),
    ],
)
def test_options_are_translated(gateway, provider, asked, sent):
    post(gateway, "openai-chat/m", **asked)

    assert {key: provider.requests[0].body.get(key) for key in sent} == sent


def test_a_format_is_a_response_schema(gateway, provider):
    schema = WEATHER["input_schema"]

    post(gateway, "ollama/m", output_config={"format": {"type": "json_schema", "schema": schema}})

    assert provider.requests[0].body["format"] == schema


def test_what_was_adapted_is_told_under_this_formats_names(gateway):
    asked = {"max_tokens": 128_000, "context_management": {"edits": []}}

    warnings = post(gateway, "openai-responses/gpt-4o", **asked).json()["warnings"]

    assert [warning["field"] for warning in warnings] == ["model", "max_tokens"]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"messages": []}, "messages: "),
        ({"messages": [{"role": "user", "content": 1}]}, "messages[0].content: should be a string"),
        ({"messages": [turn("user", "Hi")]}, "messages[0].content[0]: should be a block"),
        ({"messages": [turn("user", {"type": "text"})]}, "messages[0].content[0].text: this field"),
        ({"messages": [turn("user", CALL)]}, "messages[0].content[0]: a tool_use block cannot"),
        (
            {"messages": [turn("assistant", {"type": "redacted_thinking", "data": "gateway:!"})]},
            "messages[0].content[0]: send it back as it came",
        ),
        ({"tools": [SEARCH, {"name": "a b"}]}, "tools[1].name: "),
        ({"tool_choice": {"type": "tool"}}, "tool_choice.name: this field is required"),
        (
            {"tools": [WEATHER], "tool_choice": {"type": "tool", "name": "x"}},
            "tool_choice: unknown",
        ),
        ({"output_config": {"effort": "lots"}}, "output_config.effort: "),
        ({"top_p": 2}, "top_p: "),
        ({"thread": {"type": "create"}}, "thread: the gateway keeps no threads"),
    ],
)
def test_a_refusal_names_the_field_as_the_client_wrote_it(gateway, asked, message):
    response = post(gateway, "anthropic/m", **asked)

    assert (response.status_code, response.json()["error"]["type"]) == (
        400,
        "invalid_request_error",
    )
    assert response.json()["error"]["message"].startswith(message)


def test_tokens_are_estimated_without_asking_the_provider(client, provider):
    def count(**asked):
        return client.messages.count_tokens(model="gemini/m", **asked).input_tokens

    long = [
        {"role": "user", "content": "Twelve short words make up each of the lines here. " * 100}
    ]

    assert 800 < count(messages=long) < 1600
    assert 0 < count(messages=[USER]) < count(messages=[USER], tools=[WEATHER], system="Be brief.")
    assert provider.requests == []


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/messages/count_tokens"])
def test_an_unknown_model(gateway, path):
    response = gateway.post(path, json={"model": "claude-opus-5", "messages": [USER]})

    assert (response.status_code, response.json()["error"]["type"]) == (404, "not_found_error")
