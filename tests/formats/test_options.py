"""A client's options reach a provider that takes them, and are otherwise a warning."""

import json

import pytest

from tests.support.provider import Raw
from tests.support.wires import WIRES, Answer

USER = {"role": "user", "content": "Hi"}
PNG, PDF = "data:image/png;base64,aW1hZ2U=", "JVBERg=="
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
BODIES = {
    CHAT: {"messages": [USER]},
    RESPONSES: {"input": "Hi"},
    MESSAGES: {"messages": [USER]},
    "/v1/complete": {"prompt": "Hi"},
}
DOCUMENT = {
    "type": "document",
    "source": {"type": "base64", "media_type": "application/pdf", "data": PDF},
    "citations": {"enabled": True},
}
IMAGE = {"type": "image_url", "image_url": {"url": PNG, "detail": "low"}}
ASIDE = {"role": "assistant", "content": "Hm.", "phase": "commentary"}


@pytest.fixture
def ask(serve, provider):
    """`ask(path, model, **fields)` gives the provider's body as text, and the warnings' fields."""
    gateway = serve(provider.sections() + provider.section("openai-chat", "gpt", dialect="openai"))

    def send(path, model, **fields):
        response = gateway.post(path, json={"model": model} | BODIES[path] | fields)
        assert response.status_code == 200, response.text
        warnings = [warning["field"] for warning in response.json().get("warnings", ())]
        return provider.requests[-1].raw.decode(), warnings

    return send


@pytest.mark.parametrize(
    ("path", "fields", "taker", "sent", "warning"),
    [
        (CHAT, {"service_tier": "flex"}, "gpt/gpt-5.5", '"service_tier":"flex"', "service_tier"),
        (
            CHAT,
            {"service_tier": "flex"},
            "bedrock/m",
            '"serviceTier":{"type":"flex"}',
            "service_tier",
        ),
        (CHAT, {"logit_bias": {"7": -9}}, "gpt/gpt-4o", '"logit_bias":{"7":-9', "logit_bias"),
        (CHAT, {"repeat_penalty": 1.1}, "ollama/m", '"repeat_penalty":1.1', "repeat_penalty"),
        (CHAT, {"messages": [USER | {"name": "ann"}]}, "gpt/gpt-4o", '"name":"ann"', "messages"),
        (RESPONSES, {"input": [USER | {"name": "ann"}]}, "gpt/gpt-4o", '"name":"ann"', "input"),
        (
            CHAT,
            {"messages": [USER | {"content": [IMAGE]}]},
            "openai-responses/m",
            '"detail":"low"',
            "messages",
        ),
        (
            CHAT,
            {"prompt_cache_retention": "24h"},
            "gpt/gpt-5.5",
            '"prompt_cache_retention":"24h"',
            "prompt_cache_retention",
        ),
        (
            RESPONSES,
            {"reasoning": {"mode": "pro"}},
            "openai-responses/gpt-5.6",
            '"mode":"pro"',
            "reasoning.mode",
        ),
        (
            RESPONSES,
            {"reasoning": {"context": "all_turns"}},
            "openai-responses/gpt-5.6",
            '"context":"all_turns"',
            "reasoning.context",
        ),
        (
            RESPONSES,
            {"input": [USER, ASIDE, USER]},
            "openai-responses/gpt-5.5",
            '"phase":"commentary"',
            "input",
        ),
        (
            MESSAGES,
            {"messages": [USER | {"content": [DOCUMENT]}]},
            "bedrock/m",
            '"citations":{"enabled":true}',
            "messages",
        ),
    ],
)
def test_an_option_is_passed_on_or_warned_of(ask, path, fields, taker, sent, warning):
    body, warnings = ask(path, taker, **fields)

    assert sent in body
    assert warnings == []
    assert ask(path, "gemini/m", **fields)[1] == [warning]


@pytest.mark.parametrize("path", [CHAT, RESPONSES])
def test_a_cache_key_reaches_openai_and_brings_markers_to_claude(ask, path):
    for model in "gpt/gpt-5.5", "openai-responses/gpt-5.5":
        assert '"prompt_cache_key":"k"' in ask(path, model, prompt_cache_key="k")[0]
    for model, marker in ("anthropic/m", "cache_control"), ("bedrock/m", "cachePoint"):
        body, warnings = ask(path, model, prompt_cache_key="k")
        assert (body.count(marker), warnings) == (1, [])
        assert marker not in ask(path, model)[0]
    for model in "bedrock/meta.llama3-3", "openai-chat/m":
        assert ask(path, model, prompt_cache_key="k")[1] == ["prompt_cache_key"]


def test_citations_that_only_claudes_own_api_gives_are_a_warning_elsewhere(ask):
    text = [{"type": "text", "text": "At nine."}]
    for block in [
        DOCUMENT | {"source": {"type": "content", "content": text}},
        DOCUMENT | {"type": "search_result", "source": "a", "title": "A", "content": text},
    ]:
        messages = [USER | {"content": [block]}]
        assert ask(MESSAGES, "anthropic/m", messages=messages)[1] == []
        assert ask(MESSAGES, "bedrock/m", messages=messages)[1] == ["model"]


def test_an_empty_option_asks_for_nothing(ask):
    fields = {"service_tier": "", "prompt_cache_retention": ""}
    history = [USER, ASIDE | {"phase": ""}, USER]

    assert ask(RESPONSES, "gemini/m", input=history, **fields)[1] == []


def test_a_stop_in_the_gateway_leaves_the_estimate_of_the_input(gateway, provider):
    provider.script(Answer("One END two"))
    body = {"model": "openai-responses/m", "messages": [USER], "stop_sequences": ["END"]}

    message = gateway.post(MESSAGES, json=body).json()

    assert message["stop_sequence"] == "END"
    assert message["usage"]["input_tokens"] > 0


def test_a_tool_loop_gets_markers_unless_it_has_its_own(ask):
    call = {"id": "a1", "function": {"name": "f", "arguments": "{}"}}
    loop = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a1"}]
    system = {"role": "system", "content": "Be brief."}
    marked = system | {"cache_control": {"type": "ephemeral"}}

    assert ask(CHAT, "anthropic/m", messages=[system, USER, *loop])[0].count("cache_control") == 2
    assert ask(CHAT, "anthropic/m", messages=[marked, USER, *loop])[0].count("cache_control") == 1


def test_claude_codes_changing_line_goes_only_to_claude(ask):
    system = "x-anthropic-billing-header: cch=4f1d7;\nBe brief."

    assert "4f1d7" in ask(MESSAGES, "anthropic/claude-opus-5-5", system=system)[0]
    for wire in WIRES:
        body, _ = ask(MESSAGES, f"{wire}/qwen", system=system)
        assert "Be brief." in body
        assert "4f1d7" not in body


def test_a_system_message_with_options_suits_an_older_claude(ask):
    later = {"role": "system", "content": "In /tmp.", "output_config": {"effort": "low"}}

    new, _ = ask(MESSAGES, "anthropic/claude-opus-5-5", messages=[USER, later])
    old, warnings = ask(MESSAGES, "anthropic/claude-haiku-4-5", messages=[USER, later])

    assert json.loads(new)["messages"][1]["output_config"] == {"effort": "low"}
    (turn,) = json.loads(old)["messages"]
    assert turn["content"][1]["text"] == "<system>\nIn /tmp.\n</system>"
    assert warnings == ["messages"]


def test_a_pattern_that_a_model_cannot_read_becomes_a_description(ask, provider):
    def tool(pattern):
        return {"name": "f", "input_schema": {"properties": {"a": {"pattern": pattern}}}}

    def reply(request):
        rejection = Raw({"error": {"message": "Invalid schema: '^a' is not a 'regex'."}}, 400)
        return rejection if b'"pattern":' in request.raw else Answer("Yes.")

    assert '"pattern":"^a"' in ask(MESSAGES, "gpt/gpt-4o", tools=[tool("^a")])[0]
    known = ask(MESSAGES, "gpt/gpt-4o", tools=[tool(r"\p{L}")])
    provider.script(reply)
    learned = ask(MESSAGES, "openai-chat/m", tools=[tool("^a")])

    for body, warnings in known, learned:
        assert '"pattern":' not in body
        assert "Must fit" in body
        assert warnings == ["tools"]


@pytest.mark.parametrize("path", BODIES)
def test_metadata_reaches_the_log_and_no_provider(ask, capsys, path):
    for wire in WIRES:
        body, warnings = ask(path, f"{wire}/m", metadata={"order": "o-1842"})
        assert "o-1842" not in body
        assert warnings == []
    assert "o-1842" in capsys.readouterr().out


def test_metadata_past_the_limits_is_refused_natively_and_left_out_elsewhere(ask, gateway):
    for metadata in {"a": {"nested": 1}}, {"a": "x" * 513}, {str(n): "" for n in range(17)}:
        status, _, message = gateway.refusal(model="anthropic/m", metadata=metadata)
        assert (status, message.startswith("metadata")) == (400, True)
        assert ask(CHAT, "anthropic/m", metadata=metadata)[1] == ["metadata"]


def test_a_refusal_of_a_forced_tool_moves_an_alias_on(serve, provider):
    gateway = serve(provider.sections() + '[models.any]\ntargets = ["anthropic/m", "gemini/m"]')
    rejection = {"error": {"message": 'tool_choice: type "any" is not supported for this model.'}}
    provider.script(Raw(rejection, 400), Answer("Yes."))

    done = gateway.ending(model="any", tools=[{"name": "f"}], toolChoice="required")

    assert (done["type"], done["provider"]) == ("done", "gemini")


@pytest.mark.parametrize("user", ["two\nlines", "x" * 300, 42, {"id": 7}])
def test_any_name_for_a_user_keeps_their_responses_from_others(gateway, user):
    def status(**fields):
        body = {"model": "anthropic/m", "input": "Hi", "previous_response_id": earlier} | fields
        return gateway.post(RESPONSES, json=body).status_code

    body = {"model": "anthropic/m", "input": "Hi", "user": "ann"}
    earlier = gateway.post(RESPONSES, json=body).json()["id"]
    assert status(user=user) == 404

    earlier = gateway.post(RESPONSES, json=body | {"user": user}).json()["id"]
    assert (status(user=user), status(user=f"{user}!")) == (200, 404)


def test_an_alias_can_turn_the_default_markers_off(serve, provider):
    gateway = serve(
        provider.sections() + '[models.plain]\ntargets = ["anthropic/m"]\ncache = false'
    )

    gateway.post(RESPONSES, json={"model": "plain", "input": "Hi", "prompt_cache_key": "k"})

    assert b"cache_control" not in provider.requests[0].raw
