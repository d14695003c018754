"""A request's options, in each provider's form or refused."""

import pytest

from gateway.model.errors import GatewayError
from tests.providers.bodies import PDF, TOOLS, body, holds, with_media


@pytest.mark.parametrize(
    ("wire", "keys"),
    [
        ("anthropic", "model stream max_tokens messages"),
        ("openai-responses", "model stream store input"),
        ("openai-chat", "model stream stream_options messages"),
        ("gemini", "contents"),
        ("bedrock", "messages"),
        ("ollama", "model stream truncate messages"),
    ],
)
def test_nothing_is_sent_that_was_not_asked_for(adapter, wire, keys):
    assert list(body(adapter(wire), toolChoice="auto", reasoning=False)) == keys.split()


@pytest.mark.parametrize(
    ("wire", "required", "named"),
    [
        ("anthropic", {"type": "any"}, {"type": "tool", "name": "weather"}),
        (
            "openai-responses",
            {"tool_choice": "required"},
            {"tool_choice": {"type": "function", "name": "weather"}},
        ),
        ("openai-chat", {"tool_choice": "required"}, {"function": {"name": "weather"}}),
        ("gemini", {"mode": "ANY"}, {"mode": "ANY", "allowedFunctionNames": ["weather"]}),
        ("bedrock", {"toolChoice": {"any": {}}}, {"toolChoice": {"tool": {"name": "weather"}}}),
    ],
)
def test_a_forced_tool(adapter, wire, required, named):
    assert holds(body(adapter(wire), tools=TOOLS, toolChoice="required"), required)
    assert holds(body(adapter(wire), tools=TOOLS, toolChoice={"name": "weather"}), named)


@pytest.mark.parametrize(
    ("wire", "settings", "model", "reasoning", "fragment"),
    [
        ("anthropic", {}, "m", {"budgetTokens": 2000}, {"type": "enabled", "budget_tokens": 2000}),
        ("anthropic", {}, "m", {"budgetTokens": 40_000}, {"max_tokens": 48_192}),
        (
            "anthropic",
            {"reasoning_style": "budget"},
            "m",
            True,
            {"budget_tokens": 8192, "display": "summarized"},
        ),
        ("openai-responses", {}, "m", True, {"effort": "medium", "summary": "auto"}),
        ("gemini", {}, "m", True, {"thinkingConfig": {"includeThoughts": True}}),
        ("gemini", {}, "m", {"budgetTokens": 512}, {"thinkingBudget": 512}),
        ("gemini", {"reasoning_style": "budget"}, "m", True, {"thinkingBudget": -1}),
        ("ollama", {}, "m", True, {"think": True}),
        ("bedrock", {}, "eu.amazon.nova-x", True, {"maxReasoningEffort": "medium"}),
        ("bedrock", {}, "openai.gpt-x", {"effort": "low"}, {"reasoning": {"effort": "low"}}),
        ("bedrock", {}, "deepseek.v3.2", True, {"reasoning_effort": "high"}),
        (
            "bedrock",
            {"reasoning_style": "qwen"},
            "arn:aws:bedrock:x/y",
            True,
            {"reasoning_config": "medium"},
        ),
        (
            "openai-chat",
            {"base_url": "https://api.deepseek.com"},
            "m",
            True,
            {"thinking": {"type": "enabled"}},
        ),
        (
            "openai-chat",
            {"base_url": "https://api.groq.com/openai/v1"},
            "m",
            True,
            {"reasoning_format": "parsed"},
        ),
        (
            "openai-chat",
            {"base_url": "https://openrouter.ai/api/v1"},
            "m",
            {"budgetTokens": 9},
            {"reasoning": {"max_tokens": 9}},
        ),
        (
            "openai-chat",
            {"base_url": "http://gpu/v1", "dialect": "vllm"},
            "m",
            True,
            {"enable_thinking": True},
        ),
    ],
)
def test_reasoning_takes_the_providers_form(adapter, wire, settings, model, reasoning, fragment):
    assert holds(body(adapter(wire, **settings), model, reasoning=reasoning), fragment)


@pytest.mark.parametrize(
    ("wire", "fields", "field"),
    [
        ("anthropic", {"messages": with_media("audio/wav", data=PDF)}, "mediaType"),
        ("openai-chat", {"messages": with_media("audio/wav", url="https://a.example/a")}, "url"),
        (
            "openai-chat",
            {"messages": with_media("application/pdf", url="https://a.example/b")},
            "url",
        ),
        ("bedrock", {"messages": with_media("image/png", url="https://a.example/b")}, "url"),
        ("ollama", {"messages": with_media("application/pdf", data=PDF)}, "content"),
        ("ollama", {"tools": TOOLS, "toolChoice": "required"}, "toolChoice"),
        ("ollama", {"tools": [{"name": "f", "parameters": {"items": {"$ref": "#/x"}}}]}, "tools"),
    ],
)
def test_what_a_provider_cannot_honour_is_an_error(adapter, wire, fields, field):
    with pytest.raises(GatewayError, match=f"^{field}: ") as refusal:
        body(adapter(wire), **fields)
    assert str(refusal.value.code) == "unsupported"


def test_provider_options_are_merged_last_and_only_for_their_type(gateway, provider):
    options = {
        "gemini": {"body": {"generationConfig": {"seed": 7, "topP": 1}}},
        "ollama": {"body": {"x": 1}},
    }

    gateway.events(model="gemini/m", maxTokens=5, topP=0.5, providerOptions=options)

    assert provider.request().body["generationConfig"] == {
        "maxOutputTokens": 5,
        "topP": 1,
        "seed": 7,
    }
    assert "x" not in provider.request().body
