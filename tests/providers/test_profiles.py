"""What each family of models is sent, and what is adapted for it."""

import pytest

from gateway.config.loading import load_config
from gateway.model.errors import ConfigError, GatewayError
from gateway.providers.openai_chat.dialects import DIALECTS
from gateway.providers.profiles.profile import family_of
from tests.providers.bodies import (
    PDF,
    SCHEMA,
    TOOLS,
    USER,
    body,
    body_and_warnings,
    holds,
    with_media,
)

FILE = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "content": {"type": "string"}},
    "required": ["path", "content"],
}
PLAYGROUND = {"reasoning": True, "tools": [{"name": "write_file", "parameters": FILE}]}

ADAPTIVE = {"thinking": {"type": "adaptive", "display": "summarized"}}
BUDGET = {"thinking": {"type": "enabled", "budget_tokens": 8192, "display": "summarized"}}
MEDIUM, HIGH, OFF = ({"reasoning_effort": effort} for effort in ("medium", "high", "none"))
ENABLED = {"thinking": {"type": "enabled"}}
CLAUDE = [
    (None, "claude-3-haiku-20240307 claude-3-5-haiku-latest"),
    (BUDGET, "claude-3-7-sonnet claude-sonnet-4-20250514 claude-opus-4-0 claude-opus-4-1"),
    (BUDGET, "claude-haiku-4-5-20251001"),
    (ADAPTIVE, "claude-sonnet-4-6 claude-opus-4-7 claude-opus-5 claude-sonnet-5-5"),
    (ADAPTIVE, "claude-opus-5-5 claude-fable-5 claude-novel-6 unknown"),
]
GPT = "gpt-oss-20b o1 o3 gpt-5.2-chat gpt-5.5-pro gpt-5-codex gpt-5 gpt-5.1 gpt-5.2 gpt-5.5 unknown"
OLD_GPT = "gpt-4o gpt-4.1-mini gpt-4-turbo"
GROK, FIXED_GROK = "grok-4.3 grok-4.7", "grok-4.20-non-reasoning grok-code-fast-1"
OPENAI_CHAT = [
    (None, OLD_GPT),
    (MEDIUM, GPT),
    (HIGH, "gpt-5-pro"),
    (OFF, "gpt-5.6-sol"),  # these take no tools while they reason
    (None, "gpt-5.4"),
    (GatewayError, "gpt-6-astra"),
]
# How the playground's request asks for thinking: None if it does not, with a warning.
THINKING = {
    "anthropic": CLAUDE,
    "openai-responses": [
        (None, f"{OLD_GPT} {FIXED_GROK}"),
        ({"effort": "medium", "summary": "auto"}, f"{GPT} {GROK} gpt-5.4 gpt-5.6 gpt-6-astra"),
        ({"effort": "high", "summary": "auto"}, "gpt-5-pro grok-3-mini"),
    ],
    "gemini": [
        (None, "gemini-2.0-flash gemini-2.5-flash-image"),
        ({"thinkingBudget": -1}, "gemini-2.5-pro gemini-2.5-flash-lite gemini-2.5-flash"),
        (
            {"thinkingConfig": {"includeThoughts": True}},
            "gemini-3-pro-preview gemini-3.6-flash gemini-3-flash-preview gemini-3.1-pro-preview "
            "gemini-4-neon gemini-3.8-flash gemma-4-31b unknown",
        ),
    ],
    "bedrock": [
        *((form, " ".join(f"us.anthropic.{m}" for m in ids.split())) for form, ids in CLAUDE),
        (ADAPTIVE, "arn:aws:bedrock:eu-west-1:1:application-inference-profile/a1"),
        (None, "amazon.nova-pro-v1:0 qwen.qwen3-coder deepseek.r1-v1:0 mistral.devstral-2"),
        (None, "mistral.pixtral-large meta.llama3-3 writer.palmyra-x5 google.gemma-3"),
        ({"maxReasoningEffort": "medium"}, "amazon.nova-2-lite-v1:0"),
        ({"reasoning": {"effort": "medium"}}, "openai.gpt-6-sol xai.grok-4.5"),
        ({"reasoning_config": "medium"}, "qwen.qwen3-32b"),
        (HIGH, "openai.gpt-oss-120b deepseek.v3.2 zai.glm-5.3 zai.glm-5 moonshotai.kimi-k2.5 a.b"),
    ],
    "ollama": [({"think": True}, "gpt-oss:20b qwen3:8b")],
    "generic": [(MEDIUM, "gpt-oss-120b unknown")],
    "openai": OPENAI_CHAT,
    "azure": OPENAI_CHAT,
    "deepseek": [(ENABLED, "deepseek-reasoner deepseek-chat deepseek-flash")],
    "groq": [
        (None, "llama-3.3-70b-versatile"),
        ({"reasoning_format": "parsed"}, "openai/gpt-oss-20b qwen/qwen3-32b unknown"),
    ],
    "kimi": [(ENABLED, "kimi-k2.5 unknown"), (None, "kimi-k3")],
    "mistral": [(HIGH, "mistral-large-4 mistral-medium-latest"), (None, "codestral-latest")],
    "openrouter": [
        ({"reasoning": {"enabled": True}}, "anthropic/claude-x google/gemini-x qwen/q openai/o a/b")
    ],
    "vllm": [({"enable_thinking": True}, "openai/gpt-oss-20b Qwen/Qwen3-8B")],
    "xai": [(None, FIXED_GROK), ({"model": "grok-3-mini"}, "grok-3-mini"), ({}, f"{GROK} unknown")],
}


@pytest.fixture
def host(adapter):
    def make(name, **settings):
        if name in DIALECTS:
            return adapter("openai-chat", dialect=name, base_url="http://a.example/v1", **settings)
        return adapter(name, **settings)

    return make


@pytest.mark.parametrize("name", THINKING)
def test_the_playgrounds_request_suits_every_family(host, name):
    provider = host(name)
    rows = [(form, model) for form, models in THINKING[name] for model in models.split()]

    for form, model in rows:
        if form is GatewayError:
            with pytest.raises(GatewayError, match=r"^tools: this model always thinks"):
                body(provider, model, **PLAYGROUND)
            continue
        sent, warnings = body_and_warnings(provider, model, **PLAYGROUND)
        assert holds(sent, FILE), model
        assert warnings == (["reasoning"] if form in (None, OFF) else []), model
        if form:
            assert holds(sent, form), model
        else:
            assert sent == body(provider, model, tools=PLAYGROUND["tools"]), model
    families = provider.settings.families
    assert {family_of(model, families) for _, model in rows} == set(families)


FORCED = {"tools": TOOLS, "toolChoice": "required"}
NONE = {"reasoning": {"effort": "none"}}


@pytest.mark.parametrize(
    ("name", "model", "fields", "fragment", "warnings"),
    [
        (
            "anthropic",
            "claude-haiku-4-5",
            {"maxTokens": 99_000},
            {"max_tokens": 64_000},
            "maxTokens",
        ),
        (
            "anthropic",
            "claude-haiku-4-5",
            {"reasoning": {"budgetTokens": 60_000}},
            {"max_tokens": 64_000},
            "",
        ),
        (
            "anthropic",
            "m",
            {"reasoning": {"budgetTokens": 99}},
            {"budget_tokens": 1024},
            "reasoning",
        ),
        (
            "anthropic",
            "claude-opus-4-7",
            {"reasoning": {"budgetTokens": 9000}},
            {"effort": "medium"},
            "reasoning",
        ),
        ("anthropic", "claude-sonnet-5-5", NONE, {"type": "between_tools"}, ""),
        ("anthropic", "claude-fable-5", NONE, {"effort": "low"}, "reasoning"),
        (
            "anthropic",
            "m",
            {"temperature": 1.5, "topK": 3},
            {"temperature": 1, "top_k": 3},
            "temperature",
        ),
        ("anthropic", "m", {"cache": {"ttlSeconds": 900}}, {"type": "ephemeral", "ttl": "1h"}, ""),
        (
            "anthropic",
            "m",
            {"tools": TOOLS, "parallelToolCalls": False},
            {"disable_parallel_tool_use": True},
            "",
        ),
        ("bedrock", "amazon.nova-pro", {"cache": True}, {"cachePoint": {"type": "default"}}, ""),
        ("deepseek", "m", FORCED, {"thinking": {"type": "disabled"}}, "reasoning"),
        ("gemini", "gemini-2.5-flash", NONE, {"thinkingBudget": 0}, ""),
        (
            "gemini",
            "gemini-3.1-pro",
            {"reasoning": {"effort": "xhigh"}},
            {"thinkingLevel": "HIGH"},
            "reasoning",
        ),
        ("mistral", "m", {"seed": 0}, {"random_seed": 0}, ""),
        ("ollama", "m", NONE | {"seed": 7}, {"options": {"seed": 7}, "think": False}, ""),
        ("openai-responses", "gpt-5", {"verbosity": "low"}, {"text": {"verbosity": "low"}}, ""),
    ],
)
def test_a_hint_takes_the_nearest_form(host, name, model, fields, fragment, warnings):
    sent, warned = body_and_warnings(host(name), model, **fields)

    assert holds(sent, fragment)
    assert warned == warnings.split()


@pytest.mark.parametrize(
    ("name", "model", "beside", "field", "value"),
    [
        ("anthropic", "claude-sonnet-4-6", {"reasoning": True}, "temperature", 0),
        ("anthropic", "claude-sonnet-4-6", {"temperature": 0}, "topP", 0.5),
        ("anthropic", "claude-opus-4-7", {}, "temperature", 0.2),
        ("anthropic", "claude-haiku-4-5", FORCED, "reasoning", True),
        ("anthropic", "claude-haiku-4-5", {"maxTokens": 100}, "reasoning", True),
        ("openai-responses", "gpt-5", {}, "temperature", 0.2),
        ("gemini", "m", {}, "presencePenalty", 0.5),
        ("bedrock", "meta.llama4", {}, "cache", True),
    ],
)
def test_a_hint_with_no_such_form_is_left_out(host, name, model, beside, field, value):
    adapted = body_and_warnings(host(name), model, **beside, **{field: value})

    assert adapted == (body(host(name), model, **beside), [field])


@pytest.mark.parametrize(
    ("name", "model", "fields", "field"),
    [
        ("anthropic", "claude-opus-5-5", FORCED, "toolChoice"),
        ("anthropic", "m", {"messages": with_media("image/heic", data=PDF)}, "mediaType"),
        ("openai", "m", {"messages": with_media("audio/webm", data=PDF)}, "mediaType"),
        ("groq", "m", {"messages": with_media("audio/wav", data=PDF)}, "mediaType"),
        ("xai", "m", {"messages": with_media("application/pdf", data=PDF)}, "content"),
        ("gemini", "gemini-2.5-pro", {"tools": TOOLS, "responseSchema": SCHEMA}, "responseSchema"),
    ],
)
def test_what_would_change_the_meaning_is_refused(host, name, model, fields, field):
    with pytest.raises(GatewayError, match=f"^{field}: "):
        body(host(name), model, **fields)


@pytest.mark.parametrize("name", THINKING)
def test_json_mode_works_everywhere(host, name):
    sent, warnings = body_and_warnings(host(name), responseSchema={"type": "object"})

    has_switch = any(holds(sent, mode) for mode in ("json_object", "application/json"))
    assert holds(sent, "one JSON object")
    assert (has_switch or sent.get("format") == "json") != (warnings == ["responseSchema"])


def test_a_later_system_message_leaves_claudes_prefix_alone(host):
    history = [USER, {"role": "assistant", "content": "Hello."}]
    later = [{"role": "system", "content": "Be brief."}, USER]

    sent = body(host("anthropic"), system="Be kind.", messages=history + later)

    assert sent["system"] == "Be kind."
    assert holds(sent["messages"][2], "Be brief.")


def test_the_operator_says_what_a_deployment_is(serve, provider):
    profiles = '[providers.anthropic.profiles]\nteam = "claude-haiku-4-5"\n'

    serve(provider.section("anthropic") + profiles).events(model="anthropic/team", reasoning=True)

    assert holds(provider.request().body, BUDGET)


def test_a_profile_of_no_known_family_stops_start_up(write_config):
    path = write_config('[providers.p]\ntype = "anthropic"\nprofiles = { team = "hiaku" }')

    with pytest.raises(ConfigError, match=r"profiles\.team: 'hiaku' is of no family"):
        load_config(path, {})


@pytest.mark.parametrize(
    ("kind", "settings", "model", "url"),
    [
        ("ollama", {"base_url": "http://a/v1/"}, "m", "http://a/api/chat"),
        ("openai-chat", {"base_url": "http://a:1234"}, "m", "http://a:1234/v1/chat/"),
        ("openai-chat", {"base_url": "https://openrouter.ai/api"}, "m", "ai/api/v1/chat/"),
        ("gemini", {"base_url": "http://a/v1alpha"}, "tunedModels/x", "a/v1alpha/tunedModels/x:"),
        ("gemini", {"project": "p"}, "google/x", "/global/publishers/google/models/x:"),
        ("gemini", {"project": "p"}, "projects/q/locations/l/endpoints/1", "v1/projects/q/loc"),
    ],
)
def test_addresses_and_names_copied_from_other_tools(adapter, kind, settings, model, url):
    assert url in adapter(kind, **settings).url(model)
