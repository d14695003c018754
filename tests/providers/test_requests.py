"""What each provider is sent."""

import json

import pytest

from gateway.config.loading import load_config
from gateway.core.errors import GatewayError
from gateway.core.request import Request, parse
from gateway.providers.registry import ADAPTERS
from tests.support.provider import PROVIDER_KEY, Raw
from tests.support.wires import WIRES, sse

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
PNG, PDF = "aW1hZ2U=", "JVBERg=="
USER = {"role": "user", "content": "Hi"}
TOOLS = [{"name": "weather", "description": "Look it up", "parameters": SCHEMA}]
LOOP = [
    {
        "role": "assistant",
        "content": "Looking.",
        "toolCalls": [
            {"id": "a1", "name": "weather", "input": {"city": "Oslo"}},
            {"id": "b2", "name": "weather", "input": {}},
        ],
    },
    {"role": "tool", "callId": "b2", "content": "no city", "isError": True},
    {"role": "tool", "callId": "a1", "content": {"c": 3}},
]
FULL = {
    "system": "Be brief.",
    "messages": [
        {"role": "system", "content": "Be kind."},
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Here?"},
                {"type": "image", "mediaType": "image/png", "data": PNG},
            ],
        },
        *LOOP,
    ],
    "tools": TOOLS,
    "toolChoice": "auto",
    "reasoning": {"effort": "high"},
    "maxTokens": 500,
    "temperature": 0,
    "topP": 0.5,
    "responseSchema": SCHEMA,
}
SYSTEM, OSLO, RESULT = "Be brief.\n\nBe kind.", {"city": "Oslo"}, '{"c":3}'
FUNCTION = {"name": "weather", "description": "Look it up"}


@pytest.fixture
def adapter(write_config):
    def make(kind, env=None, **settings):
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        if kind == "bedrock":
            lines += 'region = "eu-west-1"'
        config = load_config(write_config(f'[providers.p]\ntype = "{kind}"\n{lines}'), env or {})
        return ADAPTERS[kind]("p", config.providers["p"])

    return make


def body(adapter, model="m", **fields):
    return adapter.body(parse(Request, {"model": "p/m", "messages": [USER]} | fields), model)


def with_media(media_type, **source):
    return [{"role": "user", "content": [{"type": "file", "mediaType": media_type, **source}]}]


def test_anthropic(adapter):
    image = {"type": "base64", "media_type": "image/png", "data": PNG}
    assert body(adapter("anthropic"), **FULL, stop="END") == {
        "model": "m",
        "stream": True,
        "max_tokens": 500,
        "system": SYSTEM,
        "messages": [
            {
                "role": "user",
                "content": [{"type": "text", "text": "Here?"}, {"type": "image", "source": image}],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "a1", "name": "weather", "input": OSLO},
                    {"type": "tool_use", "id": "b2", "name": "weather", "input": {}},
                ],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "a1", "content": RESULT},
                    {
                        "type": "tool_result",
                        "tool_use_id": "b2",
                        "content": "no city",
                        "is_error": True,
                    },
                ],
            },
        ],
        "tools": [FUNCTION | {"input_schema": SCHEMA, "eager_input_streaming": True}],
        "tool_choice": {"type": "auto"},
        "temperature": 0,
        "top_p": 0.5,
        "stop_sequences": ["END"],
        "thinking": {"type": "adaptive", "display": "summarized"},
        "output_config": {"effort": "high", "format": {"type": "json_schema", "schema": SCHEMA}},
    }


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


def test_gemini(adapter):
    unsigned = {"thoughtSignature": "skip_thought_signature_validator"}
    assert body(adapter("gemini"), **FULL, stop=["END"]) == {
        "systemInstruction": {"parts": [{"text": SYSTEM}]},
        "contents": [
            {
                "role": "user",
                "parts": [
                    {"text": "Here?"},
                    {"inlineData": {"mimeType": "image/png", "data": PNG}},
                ],
            },
            {
                "role": "model",
                "parts": [
                    {"text": "Looking."},
                    {"functionCall": {"id": "a1", "name": "weather", "args": OSLO}} | unsigned,
                    {"functionCall": {"id": "b2", "name": "weather", "args": {}}},
                ],
            },
            {
                "role": "user",
                "parts": [
                    {
                        "functionResponse": {
                            "id": "a1",
                            "name": "weather",
                            "response": {"output": RESULT},
                        }
                    },
                    {
                        "functionResponse": {
                            "id": "b2",
                            "name": "weather",
                            "response": {"error": "no city"},
                        }
                    },
                ],
            },
        ],
        "tools": [{"functionDeclarations": [FUNCTION | {"parametersJsonSchema": SCHEMA}]}],
        "toolConfig": {"functionCallingConfig": {"mode": "AUTO"}},
        "generationConfig": {
            "maxOutputTokens": 500,
            "temperature": 0,
            "topP": 0.5,
            "stopSequences": ["END"],
            "thinkingConfig": {"includeThoughts": True, "thinkingLevel": "HIGH"},
            "responseMimeType": "application/json",
            "responseJsonSchema": SCHEMA,
        },
    }


def test_bedrock(adapter):
    schema = {
        "jsonSchema": {"name": "response", "schema": json.dumps(SCHEMA, separators=(",", ":"))}
    }
    assert body(adapter("bedrock"), "us.anthropic.claude-x", **FULL, stop=["END"]) == {
        "system": [{"text": SYSTEM}],
        "messages": [
            {
                "role": "user",
                "content": [
                    {"text": "Here?"},
                    {"image": {"format": "png", "source": {"bytes": PNG}}},
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"text": "Looking."},
                    {"toolUse": {"toolUseId": "a1", "name": "weather", "input": OSLO}},
                    {"toolUse": {"toolUseId": "b2", "name": "weather", "input": {}}},
                ],
            },
            {
                "role": "user",
                "content": [
                    {"toolResult": {"toolUseId": "a1", "content": [{"text": RESULT}]}},
                    {
                        "toolResult": {
                            "toolUseId": "b2",
                            "content": [{"text": "no city"}],
                            "status": "error",
                        }
                    },
                ],
            },
        ],
        "toolConfig": {"tools": [{"toolSpec": FUNCTION | {"inputSchema": {"json": SCHEMA}}}]},
        "inferenceConfig": {
            "maxTokens": 500,
            "temperature": 0,
            "topP": 0.5,
            "stopSequences": ["END"],
        },
        "outputConfig": {"textFormat": {"type": "json_schema", "structure": schema}},
        "additionalModelRequestFields": {
            "thinking": {"type": "adaptive", "display": "summarized"},
            "output_config": {"effort": "high"},
        },
    }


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


def holds(sent, fragment):
    return json.dumps(fragment)[1:-1] in json.dumps(sent)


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


@pytest.mark.parametrize("fields", [{"tools": TOOLS, "toolChoice": "none"}, {}])
def test_bedrock_without_tools_after_a_tool_was_used(adapter, fields):
    claude, other = (
        body(adapter("bedrock"), model, messages=[USER, *LOOP], **fields)
        for model in ("anthropic.claude-x", "meta.llama-x")
    )

    assert claude["toolConfig"]["tools"][0]["toolSpec"]["name"] == "weather"
    assert claude["additionalModelRequestFields"] == {"tool_choice": {"type": "none"}}
    assert list(other) == ["messages"]
    assert other["messages"][2]["content"][0] == {"text": f"weather returned: {RESULT}"}


@pytest.mark.parametrize(
    ("wire", "fragment"),
    [
        (
            "anthropic",
            {
                "type": "document",
                "source": {"type": "base64", "media_type": "application/pdf", "data": PDF},
            },
        ),
        (
            "openai-responses",
            {"filename": "document.pdf", "file_data": f"data:application/pdf;base64,{PDF}"},
        ),
        (
            "openai-chat",
            {"filename": "document.pdf", "file_data": f"data:application/pdf;base64,{PDF}"},
        ),
        ("gemini", {"inlineData": {"mimeType": "application/pdf", "data": PDF}}),
        (
            "bedrock",
            {"document": {"format": "pdf", "source": {"bytes": PDF}, "name": "document 1"}},
        ),
    ],
)
@pytest.mark.parametrize("data", [PDF, "JVBE\nRg", f"data:application/pdf;base64,{PDF}"])
def test_a_pdf_however_its_base64_was_made(adapter, wire, fragment, data):
    assert holds(body(adapter(wire), messages=with_media("application/pdf", data=data)), fragment)


@pytest.mark.parametrize("wire", WIRES[:4])
def test_an_image_by_url_is_left_for_the_provider_to_fetch(adapter, wire):
    url = "https://example.com/a.png"

    assert url in json.dumps(body(adapter(wire), messages=with_media("image/png", url=url)))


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
        ("anthropic", {"reasoning": {"budgetTokens": 2000}, "maxTokens": 2000}, "maxTokens"),
        ("anthropic", {"reasoning": {"budgetTokens": 99}, "maxTokens": 100}, "maxTokens"),
        ("anthropic", {"reasoning": {"budgetTokens": 99}}, "reasoning.budgetTokens"),
        ("anthropic", {"messages": with_media("audio/wav", data=PDF)}, "mediaType"),
        ("openai-chat", {"messages": with_media("audio/wav", url="https://a.example/a")}, "url"),
        ("openai-responses", {"reasoning": {"budgetTokens": 2000}}, "reasoning.budgetTokens"),
        (
            "openai-chat",
            {"messages": with_media("application/pdf", url="https://a.example/b")},
            "url",
        ),
        ("bedrock", {"messages": with_media("image/png", url="https://a.example/b")}, "url"),
        ("ollama", {"messages": with_media("application/pdf", data=PDF)}, "content"),
        ("ollama", {"tools": TOOLS, "toolChoice": "required"}, "toolChoice"),
        ("ollama", {"tools": [{"name": "f", "parameters": {"items": {"$ref": "#"}}}]}, "tools"),
    ],
)
def test_what_a_provider_cannot_honour_is_an_error(adapter, wire, fields, field):
    with pytest.raises(GatewayError, match=f"^{field}: ") as refusal:
        body(adapter(wire), **fields)
    assert str(refusal.value.code) == "unsupported"


def test_ollama_gets_references_written_out(adapter):
    parameters = {"properties": {"to": {"$ref": "#/$defs/Place"}}, "$defs": {"Place": SCHEMA}}

    sent = body(adapter("ollama"), tools=[{"name": "f", "parameters": parameters}])

    assert sent["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"to": SCHEMA},
    }


def test_a_schema_in_openais_subset_is_strict(adapter):
    closed = SCHEMA | {"required": ["city"], "additionalProperties": False}

    assert body(adapter("openai-responses"), responseSchema=closed)["text"]["format"]["strict"]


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


def test_gemini_gets_results_in_a_turn_of_their_own(adapter):
    sent = body(adapter("gemini"), messages=[USER, *LOOP, USER, USER])

    assert [(turn["role"], [*map(list, turn["parts"])]) for turn in sent["contents"][2:]] == [
        ("user", [["functionResponse"]] * 2),
        ("user", [["text"]] * 2),
    ]


@pytest.mark.parametrize("signed", [{}, {"thoughtSignature": "c2ln"}])
def test_geminis_first_call_goes_back_signed_whichever_model_made_it(gateway, provider, signed):
    call = {"functionCall": {"name": "weather", "args": {}}}
    candidate = {"content": {"parts": [call | signed, call]}, "finishReason": "STOP"}
    provider.script(Raw(sse({"candidates": [candidate]})))
    turn = gateway.ending(model="gemini/old")["message"]
    results = [{"role": "tool", "callId": made["id"]} for made in turn["toolCalls"]]

    gateway.events(model="gemini/new", messages=[USER, turn, *results])

    first = call | (signed or {"thoughtSignature": "skip_thought_signature_validator"})
    assert provider.requests[1].body["contents"][1]["parts"] == [first, call]


@pytest.mark.parametrize(
    ("model", "following", "messages"),
    [
        ("anthropic.claude-x", [USER], 3),
        ("anthropic.claude-x", with_media("application/pdf", data=PDF), 5),
        ("anthropic.claude-x", [USER, *with_media("application/pdf", data=PDF) * 2], 5),
        ("us.writer.palmyra-x", [USER], 5),
    ],
)
def test_bedrock_parts_results_from_what_is_refused_beside_them(
    adapter, model, following, messages
):
    sent = body(adapter("bedrock"), model, messages=[USER, *LOOP, *following], tools=TOOLS)

    assert len(sent["messages"]) == messages


def test_writer_on_bedrock_is_told_of_a_failure_in_words(adapter):
    sent = body(adapter("bedrock"), "writer.palmyra-x", messages=[USER, *LOOP], tools=TOOLS)

    assert sent["messages"][2]["content"][1] == {
        "toolResult": {"toolUseId": "b2", "content": [{"text": "Error: no city"}]}
    }


@pytest.mark.parametrize(
    ("model", "kept"),
    [("moonshot.kimi-x", True), ("us.moonshotai.kimi-x", True), ("anthropic.claude-x", False)],
)
def test_kimi_on_bedrock_gets_its_own_ids_back(adapter, model, kept):
    call_id = "functions.weather:0"
    turn = {"role": "assistant", "toolCalls": [{"id": call_id, "name": "weather"}]}
    history = [USER, turn, {"role": "tool", "callId": call_id}]

    sent = body(adapter("bedrock"), model, messages=history, tools=TOOLS)

    assert json.dumps(sent).count(call_id) == (2 if kept else 0)


def test_a_paused_turn_keeps_its_server_tool_and_container_only_while_continued(gateway, provider):
    search = {"type": "server_tool_use", "id": "srv_1", "name": "code", "input": {}}
    paused = {"content": [search], "stop_reason": "pause_turn", "container": {"id": "box_1"}}
    provider.script(
        Raw(sse({"type": "message_start", "message": paused}, {"type": "message_stop"}))
    )
    turn = gateway.ending(model="anthropic/m")["message"]

    gateway.events(model="anthropic/m", messages=[USER, turn])
    gateway.events(model="anthropic/m", messages=[USER, turn, USER])

    continued, left = (request.body for request in provider.requests[1:])
    assert (continued["messages"][1]["content"], continued["container"]) == ([search], "box_1")
    assert (len(left["messages"]), "container" in left) == (1, False)


def test_an_empty_turn_is_skipped(adapter):
    sent = body(adapter("anthropic"), messages=[USER, {"role": "assistant", "content": ""}, USER])

    assert sent["messages"] == [{"role": "user", "content": [{"type": "text", "text": "Hi"}] * 2}]


@pytest.mark.parametrize(
    ("settings", "prefix"),
    [
        ({}, "https://generativelanguage.googleapis.com/v1beta"),
        ({"dialect": "vertex"}, "https://aiplatform.googleapis.com/v1/publishers/google"),
        (
            {"project": "p1", "region": "europe-west4"},
            "https://europe-west4-aiplatform.googleapis.com/v1"
            "/projects/p1/locations/europe-west4/publishers/google",
        ),
    ],
)
def test_gemini_and_vertex_addresses(adapter, settings, prefix):
    gemini = adapter("gemini", {"KEY": "k"}, api_key_env="KEY", **settings)

    assert gemini.url("models/g") == f"{prefix}/models/g:streamGenerateContent?alt=sse"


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


@pytest.mark.parametrize(
    ("wire", "settings", "header", "prefix"),
    [
        ("anthropic", {}, "x-api-key", ""),
        ("openai-responses", {}, "authorization", "Bearer "),
        ("openai-chat", {"dialect": "azure"}, "api-key", ""),
        ("gemini", {}, "x-goog-api-key", ""),
        ("bedrock", {}, "authorization", "Bearer "),
    ],
)
def test_the_key_goes_in_the_providers_header(serve, provider, wire, settings, header, prefix):
    section = provider.section(wire, **settings) + 'headers = { X-Team = "a" }'

    serve(section).events(model=f"{wire}/m")

    sent = provider.request().headers
    assert (sent[header], sent["x-team"]) == (prefix + PROVIDER_KEY, "a")
