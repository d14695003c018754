"""`providerTools`, as each provider is asked for them."""

import pytest

from gateway.model.errors import Code, GatewayError
from tests.providers.bodies import SCHEMA, TOOLS, body, body_and_warnings
from tests.support.artifacts import anthropic_body, searched
from tests.support.client import of_type
from tests.support.provider import Raw

PLACE = {"city": "Lisbon", "country": "PT"}
NEAR = {"type": "approximate", **PLACE}
SEARCH = {"type": "web_search", "allowedDomains": ["a.example"], "maxUses": 2}
SEARCH |= {"userLocation": PLACE | {"country": "pt"}}
BLOCKING = {"type": "web_search", "blockedDomains": ["https://b.example/"]}
ELSEWHERE = {"base_url": "http://127.0.0.1:1"}
NOVA = "us.amazon.nova-2-lite-v1:0"


def test_anthropic(adapter):
    asked = [SEARCH, "web_fetch", "code_execution"]

    sent, warned = body_and_warnings(adapter("anthropic"), providerTools=asked)

    assert (sent["tools"], warned) == (
        [
            {"type": "web_search_20250305", "name": "web_search", "allowed_domains": ["a.example"]}
            | {"max_uses": 2, "user_location": NEAR},
            {"type": "web_fetch_20250910", "name": "web_fetch", "citations": {"enabled": True}},
            {"type": "code_execution_20250825", "name": "code_execution"},
        ],
        [],
    )


def test_a_clients_tool_may_share_a_name_with_the_providers(adapter):
    sent = body(adapter("anthropic"), tools=[{"name": "web_search"}], providerTools=["web_search"])

    assert len({tool["name"] for tool in sent["tools"]}) == 2


def test_openai_caps_uses_only_where_every_tool_has_a_cap(adapter):
    openai = adapter("openai-responses")

    alone = body(openai, providerTools=[SEARCH, "web_fetch"], reasoning=True)
    several, warned = body_and_warnings(
        openai, providerTools=[SEARCH, "code_execution", "image_generation"]
    )

    filters = {"allowed_domains": ["a.example"]}
    assert alone["tools"] == [{"type": "web_search", "filters": filters, "user_location": NEAR}]
    assert alone["include"] == ["web_search_call.action.sources", "reasoning.encrypted_content"]
    assert several["tools"][1:] == [
        {"type": "code_interpreter", "container": {"type": "auto"}},
        {"type": "image_generation"},
    ]
    assert (alone["max_tool_calls"], "max_tool_calls" in several) == (2, False)
    assert warned == ["providerTools"]


def test_openai_cannot_fetch_once_its_search_is_left_out(adapter):
    asked = [BLOCKING | {"optional": True}, "web_fetch"]

    with pytest.raises(GatewayError, match=r"providerTools\[1\]"):
        body(adapter("openai-responses"), providerTools=asked)


def test_gemini_shows_its_uses_where_it_can(adapter):
    asked = {"providerTools": ["web_search", "web_fetch"], "tools": TOOLS, "toolChoice": "auto"}

    sent = body(adapter("gemini"), "gemini-3.5-flash", **asked)
    older = body(adapter("gemini"), "gemini-2.5-flash", providerTools=["code_execution"])

    assert sent["tools"][1:] == [{"googleSearch": {}}, {"urlContext": {}}]
    assert sent["toolConfig"] == {"includeServerSideToolInvocations": True}
    assert (older["tools"], "toolConfig" in older) == ([{"codeExecution": {}}], False)


@pytest.mark.parametrize(
    ("kind", "settings", "model", "tool", "fields"),
    [
        (
            "openai-responses",
            {},
            "grok-4.3",
            BLOCKING,
            {"tools": [{"type": "web_search", "filters": {"excluded_domains": ["b.example"]}}]},
        ),
        (
            "openai-responses",
            {"base_url": "https://api.perplexity.ai/v1"},
            "m",
            BLOCKING,
            {
                "tools": [
                    {"type": "web_search", "filters": {"search_domain_filter": ["-b.example"]}}
                ]
            },
        ),
        (
            "openai-chat",
            {},
            "gpt-5-search-api",
            {"type": "web_search", "userLocation": PLACE},
            {
                "web_search_options": {
                    "user_location": {"type": "approximate", "approximate": PLACE}
                }
            },
        ),
        (
            "openai-chat",
            ELSEWHERE | {"dialect": "openrouter"},
            "m",
            BLOCKING,
            {
                "tools": [
                    {
                        "type": "openrouter:web_search",
                        "parameters": {"excluded_domains": ["b.example"]},
                    }
                ]
            },
        ),
        (
            "openai-chat",
            ELSEWHERE | {"dialect": "openrouter"},
            "a/b-image",
            "image_generation",
            {"modalities": ["image", "text"]},
        ),
        (
            "openai-chat",
            ELSEWHERE | {"dialect": "groq"},
            "groq/compound",
            BLOCKING,
            {
                "search_settings": {"exclude_domains": ["b.example"]},
                "compound_custom": {"tools": {"enabled_tools": ["web_search"]}},
            },
        ),
        (
            "openai-chat",
            ELSEWHERE | {"dialect": "groq"},
            "openai/gpt-oss-120b",
            "web_search",
            {"tools": [{"type": "browser_search"}]},
        ),
        (
            "gemini",
            {"project": "p"},
            "gemini-3.5-flash",
            BLOCKING,
            {"tools": [{"googleSearch": {"excludeDomains": ["b.example"]}}]},
        ),
        (
            "gemini",
            {},
            "gemini-2.5-flash-image",
            "image_generation",
            {"generationConfig": {"responseModalities": ["TEXT", "IMAGE"]}},
        ),
        (
            "bedrock",
            {},
            NOVA,
            "web_search",
            {"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}},
        ),
    ],
)
def test_each_host_is_asked_in_its_own_form(adapter, kind, settings, model, tool, fields):
    sent = body(adapter(kind, **settings), model, providerTools=[tool])

    assert {field: sent.get(field) for field in fields} == fields


@pytest.mark.parametrize(
    ("kind", "model", "tool", "beside"),
    [
        ("anthropic", "m", {"type": "image_generation"}, {}),
        ("openai-responses", "m", BLOCKING, {}),
        ("openai-responses", "m", {"type": "web_fetch"}, {}),
        ("openai-chat", "gpt-5.5", {"type": "web_search"}, {}),
        ("gemini", "gemini-3.5-flash", SEARCH, {}),
        ("gemini", "gemini-2.5-flash", {"type": "web_search"}, {"tools": TOOLS}),
        ("gemini", "gemini-2.5-flash", {"type": "web_search"}, {"responseSchema": SCHEMA}),
        ("bedrock", "us.anthropic.claude-sonnet-4-6", {"type": "web_search"}, {}),
        ("ollama", "m", {"type": "web_search"}, {}),
    ],
)
def test_what_is_lacking_is_unsupported_or_if_optional_left_out(adapter, kind, model, tool, beside):
    with pytest.raises(GatewayError, match=r"providerTools\[0\]") as refusal:
        body(adapter(kind), model, providerTools=[tool], **beside)
    optional = [tool | {"optional": True}]

    assert refusal.value.code is Code.UNSUPPORTED
    assert body_and_warnings(adapter(kind), model, providerTools=optional, **beside) == (
        body(adapter(kind), model, **beside),
        ["providerTools"],
    )


@pytest.mark.parametrize(
    ("tools", "complaint"),
    [
        (["search"], "web_search"),
        (["web_search", SEARCH], "each tool once"),
        ([SEARCH | BLOCKING], "not both"),
        ([SEARCH | {"type": "code_execution"}], "take domains"),
        ([SEARCH | {"allowedDomains": [" "]}], "should be a domain"),
    ],
)
def test_a_mistake_is_named(gateway, tools, complaint):
    status, _, message = gateway.refusal(model="anthropic/m", providerTools=tools)

    assert (status, message.startswith("providerTools"), complaint in message) == (400, True, True)


def test_an_alias_passes_over_a_target_that_lacks_the_tool(serve, provider):
    gateway = serve(provider.sections() + '[models.smart]\ntargets = ["ollama/m", "gemini/m"]')
    provider.script(Raw(searched("gemini", [("Hi", "https://a.example/")])))

    done = gateway.ending(model="smart", providerTools=["web_search"])

    assert (done["provider"], len(done["sources"]), len(provider.requests)) == ("gemini", 1, 1)


def test_an_agent_goes_on_after_a_pause_with_the_search_that_waits(serve, provider):
    agent = '[agents.finder]\nmodel = "anthropic/m"\nprovider_tools = ["web_search"]'
    use = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "q"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []}
    provider.script(
        Raw(anthropic_body(use, stop="pause_turn")),
        Raw(anthropic_body(found, {"type": "text", "text": "Nothing."})),
    )

    events = serve(provider.sections() + agent).events(agent="finder")

    steps = [event["status"] for event in of_type("agent.trip.provider-tool", events)]
    assert (steps, events[-1]["finishReason"]) == (["running", "running", "done"], "stop")
    assert events[-1]["usage"]["providerToolUses"] == {"web_search": 1}
    assert provider.request(1).body["messages"][-1] == {"role": "assistant", "content": [use]}
    assert provider.request(1).body["tools"][0]["name"] == "web_search"
