"""Between Claude and a client of its own format, nothing is lost."""

import pytest

from tests.formats.messages.support import (
    OSLO,
    SEARCH,
    USER,
    WEATHER,
    content_of,
    from_claude,
    going_on,
    post,
)
from tests.support.provider import Raw
from tests.support.wires import Answer, Call, sse

OPUS = "anthropic/claude-opus-4-6"
HOUR = {"type": "ephemeral", "ttl": "1h", "scope": "global"}
NOTES = {
    "type": "document",
    "source": {"type": "text", "media_type": "text/plain", "data": "Oslo is wet."},
    "title": "Notes",
    "citations": {"enabled": True},
}
STORED = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
PAGE = {"url": "https://example.com", "title": "Oslo"}
CITED = {"type": "web_search_result_location", "cited_text": "wet", "encrypted_index": "aQ=="}
BLOCKS = [
    {"type": "thinking", "thinking": "Search first.", "signature": "c2lnbmVk"},
    {"type": "redacted_thinking", "data": "aGlkZGVu"},
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "a"}},
    {
        "type": "web_search_tool_result",
        "tool_use_id": "srvtoolu_1",
        "content": [{"type": "web_search_result", "encrypted_content": "cGFnZQ==", **PAGE}],
    },
    {"type": "text", "text": "They say "},
    {"type": "text", "text": "it is wet.", "citations": [CITED | PAGE]},
    {
        "type": "tool_use",
        "id": "toolu_1",
        "name": "weather",
        "input": {"city": "Oslo"},
        "caller": {"type": "direct"},
    },
    {"type": "thinking", "thinking": "", "signature": "b21pdHRlZA=="},
    {"type": "tool_use", "id": "toolu_2", "name": "weather", "input": {"city": "Rome"}},
]


def said(*blocks):
    return [{"role": "user", "content": list(blocks)}]


def test_a_request_arrives_as_it_was_written(gateway, provider):
    tool = WEATHER | {"defer_loading": True, "eager_input_streaming": False, "cache_control": HOUR}
    written = {
        "max_tokens": 128_000,
        "system": [{"type": "text", "text": "Be brief.", "cache_control": HOUR}],
        "messages": said(NOTES, STORED, {"type": "newer", "value": 1}),
        "tools": [tool, SEARCH, {"type": "bash_20250124", "name": "bash"}],
        "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
        "thinking": {"type": "adaptive", "display": "omitted"},
        "output_config": {"effort": "max", "task_budget": {"type": "tokens", "total": 50_000}},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "metadata": {"user_id": "ada"},
        "stop_sequences": ["END"],
        "newer_field": True,
    }

    assert post(gateway, OPUS, **written).is_success

    assert provider.requests[0].body == written | {"model": "claude-opus-4-6", "stream": True}


def test_the_clients_betas_join_the_operators(sdk, serve, provider):
    headers = '[providers.anthropic.headers]\nAnthropic-Beta = "ours-1, both-2"\n'
    client = sdk(serve(provider.section("anthropic") + headers + provider.section("gemini")))

    for model in "anthropic/m", "gemini/m":
        client.beta.messages.create(
            model=model, max_tokens=9, messages=[USER], betas=["both-2", "unknown-3"]
        )

    claude, gemini = (request.headers.get("anthropic-beta") for request in provider.requests)
    assert (claude, gemini) == ("ours-1,both-2,unknown-3", None)


def test_an_answers_blocks_come_and_go_back_unchanged(ask, client, provider):
    container = {"id": "container_1"}
    provider.script(from_claude(*BLOCKS, stop_reason="tool_use", container=container), Answer("Ok"))

    message = ask(client, OPUS, tools=[WEATHER, SEARCH])
    ask(client, OPUS, tools=[WEATHER, SEARCH], messages=going_on(message))

    assert (content_of(message), message.container.id) == (BLOCKS, "container_1")
    assert provider.requests[1].body["messages"][1]["content"] == BLOCKS


def test_a_paused_turn_goes_on_as_it_is(ask, client, gateway, provider):
    paused = [BLOCKS[4], BLOCKS[2]]
    provider.script(from_claude(*paused, stop_reason="pause_turn"), Answer("Ok"))

    message = ask(client, OPUS, tools=[SEARCH])
    reply = post(gateway, OPUS, messages=going_on(message)[:2])

    assert message.stop_reason == "pause_turn"
    assert provider.requests[1].body["messages"][-1]["content"] == paused
    assert "warnings" not in reply.json()


def test_a_prefill_that_the_model_refuses_is_asked_to_go_on(gateway, provider):
    reply = post(gateway, OPUS, messages=[USER, {"role": "assistant", "content": "Well,"}])

    assert provider.requests[0].body["messages"][-1]["role"] == "user"
    assert [warning["field"] for warning in reply.json()["warnings"]] == ["messages"]


def test_a_turn_that_is_resumed_by_its_token_is_no_prefill(gateway, provider):
    messages = [USER, {"role": "assistant", "content": "Well,"}]

    post(gateway, OPUS, messages=messages, resumption={"type": "enabled", "token": "abc"})

    assert provider.requests[0].body["messages"][-1]["role"] == "assistant"


def test_what_only_message_start_tells_reaches_the_client(ask, client, provider):
    start = {"content": [BLOCKS[6]], "container": {"id": "container_1"}, "stop_reason": "tool_use"}
    provider.script(Raw(sse({"type": "message_start", "message": start}, {"type": "message_stop"})))

    message = ask(client, OPUS, tools=[WEATHER])

    assert (content_of(message), message.container.id) == ([BLOCKS[6]], "container_1")


@pytest.mark.parametrize(
    ("start", "delta"),
    [
        ({"type": "text", "text": ""}, {"type": "text_delta", "text": "It is"}),
        ({"type": "thinking", "signature": ""}, {"type": "thinking_delta", "thinking": "Hm"}),
        (BLOCKS[2] | {"input": {}}, {"type": "input_json_delta", "partial_json": ""}),
    ],
)
def test_a_block_that_claude_marks_as_incomplete_is_left_out(ask, client, provider, start, delta):
    handover = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
    opening, rest = from_claude(handover, BLOCKS[4]).body.split(b"\n\n", 1)
    incomplete = sse(
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0, "incomplete": True},
    )
    provider.script(Raw(opening + b"\n\n" + incomplete + rest))

    assert content_of(ask(client, OPUS)) == [handover, BLOCKS[4]]


def test_a_tool_that_is_renamed_has_that_name_in_the_history_too(ask, client, provider):
    tools = [WEATHER | {"name": "sky.weather"}]
    provider.script(Answer("", "Ask.", [Call("call_1", "sky_weather")]), Answer("Rain."))

    message = ask(client, OPUS, tools=tools)
    ask(client, OPUS, tools=tools, messages=going_on(message))

    assert message.content[-1].name == "sky.weather"
    assert provider.requests[1].body["messages"][1]["content"][-1]["name"] == "sky_weather"


def test_a_format_that_claude_cannot_enforce_is_asked_for_in_words(gateway, provider):
    tree = {"type": "object", "properties": {"branch": {"$ref": "#"}}}

    post(gateway, OPUS, output_config={"format": {"type": "json_schema", "schema": tree}})

    body = provider.requests[0].body
    assert "output_config" not in body
    assert '"branch"' in body["messages"][0]["content"][-1]["text"]


def test_an_effort_alone_rules_out_no_other_hint(gateway, provider):
    hints = {"output_config": {"effort": "low"}, "temperature": 0.3}

    for choice in "auto", "any":
        reply = post(gateway, OPUS, tools=[WEATHER], tool_choice={"type": choice}, **hints)

        assert "warnings" not in reply.json()
        assert provider.requests[-1].body.items() >= hints.items()


def test_one_clients_odd_display_does_not_hide_thinking_from_others(gateway, provider):
    refusal = {"message": "thinking.adaptive.display: Input should be 'summarized' or 'omitted'"}
    provider.script(Raw({"error": refusal}, 400), Answer("Ok"))

    assert post(gateway, OPUS, thinking={"type": "adaptive", "display": "odd"}).is_success
    gateway.ending(model=OPUS, reasoning=True)

    assert provider.requests[2].body["thinking"]["display"] == "summarized"


def test_an_effort_that_the_model_does_not_take_is_left_out_with_a_warning(gateway):
    reply = post(gateway, "anthropic/claude-haiku-4-5", output_config={"effort": "low"})

    assert [warning["field"] for warning in reply.json()["warnings"]] == ["thinking"]


def test_the_stop_sequence_is_named(ask, client, provider):
    text = {"type": "text", "text": "One"}
    provider.script(from_claude(text, stop_reason="stop_sequence", stop_sequence="END"))

    message = ask(client, OPUS, stop_sequences=["END"])

    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", "END")


@pytest.mark.parametrize(
    ("model", "asked", "sent"),
    [
        ("claude-haiku-4-5", {"max_tokens": 128_000}, {"max_tokens": 64_000}),
        ("claude-opus-4-7", {"temperature": 0.2}, {"temperature": None}),
        (
            "claude-opus-4-6",
            {"output_config": {"effort": "low"}},
            {"output_config": {"effort": "low"}, "thinking": None},
        ),
        ("claude-opus-4-6", {"max_tokens": 0}, {"max_tokens": 1}),
        ("claude-opus-4-7", {"thinking": {"type": "adaptive"}}, {"thinking": {"type": "adaptive"}}),
        (
            "claude-haiku-4-5",
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}},
            {
                "thinking": {"type": "enabled", "budget_tokens": 2048},
                "output_config": None,
            },
        ),
        (
            "claude-opus-4-6",
            {"tools": [SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}},
            {"tools": [SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}},
        ),
    ],
)
def test_hints_are_still_fitted_to_the_model(gateway, provider, model, asked, sent):
    post(gateway, f"anthropic/{model}", **asked)

    assert {key: provider.requests[0].body.get(key) for key in sent} == sent


def test_a_last_system_message_is_said_in_the_users_turn(gateway, provider):
    post(gateway, OPUS, messages=[USER, {"role": "system", "content": "Be brief."}])

    assert provider.requests[0].body["messages"] == said(
        {"type": "text", "text": "Hi"}, {"type": "text", "text": "<system>\nBe brief.\n</system>"}
    )


def test_an_aliases_options_apply(serve, provider):
    alias = f'[models.smart]\ntargets = ["{OPUS}"]\nsystem = "Be kind."\ncache = true\n'

    post(serve(provider.sections() + alias), "smart")

    body = provider.requests[0].body
    assert body["system"] == [{"type": "text", "text": "Be kind."}]
    assert body["cache_control"] == {"type": "ephemeral"}


def test_thinking_that_claude_refuses_is_left_out(ask, client, provider):
    refusal = {
        "type": "invalid_request_error",
        "message": "Invalid `signature` in `thinking` block",
    }
    provider.script(from_claude(*BLOCKS[:2], BLOCKS[4]), Raw({"error": refusal}, 400), Answer("Ok"))

    ask(client, OPUS, messages=going_on(ask(client, OPUS)))

    assert provider.requests[2].body["messages"][1]["content"] == [BLOCKS[4]]


@pytest.fixture
def with_fallback(sdk, serve, provider):
    return sdk(serve(provider.sections() + f'[models.smart]\ntargets = ["{OPUS}", "gemini/m"]'))


def test_a_fallback_gets_the_request_adapted(ask, with_fallback, provider):
    provider.script(Answer("", "Look it up.", [OSLO]), Raw({}, 529), Answer("Rain."))
    first = ask(with_fallback, "smart", tools=[WEATHER])

    message = ask(with_fallback, "smart", messages=going_on(first), context_management={})

    assert message.content[0].text == "Rain."
    assert provider.requests[2].wire == "gemini"
    assert b"signed/" not in provider.requests[2].raw
    assert b"context_management" not in provider.requests[2].raw


@pytest.mark.parametrize(
    ("asked", "headers", "status", "next_wire"),
    [
        ({}, {"anthropic-beta": "closed-1"}, 403, "anthropic"),
        ({"speed": "fast"}, {}, 403, "anthropic"),
        ({"container": "gone"}, {}, 404, "anthropic"),
        ({"speed": "fast"}, {"anthropic-beta": "closed-1"}, 404, "gemini"),
        ({"speed": "fast"}, {}, 500, "gemini"),
    ],
)
def test_a_refusal_of_one_clients_extras_does_not_send_others_to_the_fallback(
    serve, provider, asked, headers, status, next_wire
):
    alias = f'[models.smart]\ntargets = ["{OPUS}", "gemini/m"]\nskip_after_failures = 1'
    gateway = serve(provider.sections() + alias)
    provider.script(Raw({"error": {"message": "No."}}, status), Answer("Ok"))
    body = {"model": "smart", "messages": [USER]} | asked

    gateway.post("/v1/messages", json=body, headers=headers)
    post(gateway, "smart")

    assert provider.requests[-1].wire == next_wire


def test_a_system_messages_own_options_are_left_out_elsewhere_with_a_warning(gateway):
    lower = {"role": "system", "content": [], "output_config": {"effort": "low"}}

    reply = post(gateway, "gemini/m", messages=[USER, lower])

    assert [warning["field"] for warning in reply.json()["warnings"]] == ["model"]


def test_claude_takes_over_from_another_provider(ask, client, provider):
    call = Call("functions.weather:0", "weather", '{"city": "Oslo"}')
    provider.script(Answer("Let me see.", "Look it up.", [call]), Answer("Rain."))

    ask(client, OPUS, messages=going_on(ask(client, "openai-chat/m", tools=[WEATHER])))

    text, use = provider.requests[1].body["messages"][1]["content"]
    assert (text["text"], use["id"]) == ("Let me see.", "functions_weather_0")


@pytest.mark.parametrize(
    ("asked", "field"),
    [
        ({"messages": said(STORED)}, "messages[0].content[0]"),
        ({"mcp_servers": [{"type": "url", "url": "https://example.com"}]}, "mcp_servers"),
        ({"container": "container_1"}, "container"),
        ({"inference_geo": "us"}, "inference_geo"),
        ({"resumption": {"type": "enabled", "token": "abc"}}, "resumption.token"),
    ],
)
def test_what_only_anthropic_can_do_is_refused_elsewhere(gateway, provider, asked, field):
    response = post(gateway, "gemini/m", **asked)

    assert (response.status_code, provider.requests) == (400, [])
    assert response.json()["error"]["message"] == f"{field}: only Anthropic's API takes this"
