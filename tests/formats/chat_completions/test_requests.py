"""What the official `openai` package may ask for, and how it is refused."""

import jsonschema
import openai
import pydantic
import pytest

from tests.formats.chat_completions.support import (
    CALLS,
    QUESTION,
    WEATHER,
    ask,
    assembled,
    calls_of,
    results,
)
from tests.support.servers import KEYS
from tests.support.wires import Answer


def test_keys_tokens_and_limits_apply_with_openais_error_body(serve, sdk, provider):
    limits = "[limits]\nmax_request_bytes = 1000\nrequests_per_minute = 1"
    gateway = serve(provider.sections() + limits, **KEYS)
    grant = {"models": ["anthropic/m"], "maxTokens": 50}
    client = sdk(gateway, gateway.post("/v1/tokens", json=grant).json()["token"])

    def refusal(client, **options):
        with pytest.raises(openai.APIStatusError) as raised:
            ask(client, **options)
        error = raised.value
        assert error.body.keys() == {"message", "type", "param", "code"}
        return error.status_code, error.type, error.param

    ask(client, max_tokens=9000)

    assert provider.request().body["max_tokens"] == 50
    assert refusal(sdk(gateway, "wrong")) == (401, "authentication_error", None)
    assert refusal(client, model="gemini/m") == (403, "permission_error", "model")
    options = {"provider_options": {"anthropic": {"body": {"top_k": 1}}}}
    assert refusal(client, extra_body=options) == (403, "permission_error", "provider_options")
    assert refusal(client, user="x" * 1000) == (413, "invalid_request_error", None)
    assert refusal(client) == (429, "rate_limit_error", None)


def test_every_parameter_reaches_the_provider(client, provider):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}}
    linked = {"type": "image_url", "image_url": {"url": "https://example.com/a.webp?v=2"}}
    file = {"type": "file", "file": {"filename": "a.pdf", "file_data": "aGk="}}
    audio = {"type": "input_audio", "input_audio": {"data": "aGk=", "format": "wav"}}
    schema = {"type": "object", "properties": {}}

    ask(
        client,
        "gemini/m",
        [
            {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
            {"role": "user", "content": [image, linked, file, audio]},
        ],
        tools=[WEATHER],
        tool_choice={"type": "function", "function": {"name": "weather"}},
        response_format={"type": "json_schema", "json_schema": {"name": "x", "schema": schema}},
        reasoning_effort="high",
        max_tokens=90,
        max_completion_tokens=80,
        temperature=0,
        top_p=0.5,
        stop="END",
        extra_body={"provider_options": {"gemini": {"body": {"generationConfig": {"seed": 1}}}}},
    )

    body = provider.request().body
    assert body["systemInstruction"] == {"parts": [{"text": "Be brief."}]}
    assert body["contents"][0]["parts"] == [
        {"inlineData": {"mimeType": "image/png", "data": "aGk="}},
        {"fileData": {"mimeType": "image/webp", "fileUri": "https://example.com/a.webp?v=2"}},
        {"text": '<file name="a.pdf"/>'},
        {"inlineData": {"mimeType": "application/pdf", "data": "aGk="}},
        {"inlineData": {"mimeType": "audio/wav", "data": "aGk="}},
    ]
    assert body["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"] == ["weather"]
    assert body["generationConfig"] == {
        "maxOutputTokens": 80,
        "temperature": 0,
        "topP": 0.5,
        "stopSequences": ["END"],
        "thinkingConfig": {"includeThoughts": True, "thinkingLevel": "HIGH"},
        "responseMimeType": "application/json",
        "responseJsonSchema": schema,
        "seed": 1,
    }


def test_parse_gives_an_object_that_can_be_appended(client, provider):
    class Choice(pydantic.BaseModel):
        city: str

    provider.script(Answer('{"city": "Rome"}'))
    options = {"model": "openai-chat/m", "response_format": Choice}

    message = client.chat.completions.parse(messages=[QUESTION], **options).choices[0].message
    kept = message.model_dump(warnings=False)  # the SDK's own `parsed` field would warn
    client.chat.completions.parse(messages=[QUESTION, kept, QUESTION], **options)

    assert message.parsed == Choice(city="Rome")
    assert provider.request(1).body["messages"][1]["content"] == '{"city": "Rome"}'


@pytest.mark.parametrize("way", [assembled, ask])
def test_one_forced_call_can_be_asked_for_and_a_second_raises(client, provider, way):
    """This is how LangChain asks for structured output from a tool."""
    choice = {"type": "function", "function": {"name": "weather"}}
    options = {"tools": [WEATHER], "tool_choice": choice, "parallel_tool_calls": False}
    provider.script(Answer(calls=CALLS[:1]), Answer(calls=CALLS))

    assert calls_of(way(client, "anthropic/m", **options).choices[0].message) == CALLS[:1]
    with pytest.raises(openai.APIError, match="made 2 calls"):
        way(client, "anthropic/m", **options)


def test_parameters_that_change_nothing_are_accepted(client, provider):
    neutral = {"n": 1, "presence_penalty": 0.0, "logprobs": False, "logit_bias": {}, "seed": None}
    notes = {"user": "u", "metadata": {"a": "b"}, "store": True, "parallel_tool_calls": False}

    ask(client)
    ask(client, extra_body={"top_k": -1}, response_format={"type": "text"}, **neutral, **notes)

    assert provider.request(1).body == provider.request(0).body


def test_a_refusal_names_the_field_as_the_client_spelled_it(gateway, provider):
    def says(*parts):
        return {"messages": [{"role": "user", "content": list(parts)}]}

    def called(**more):
        call = {"id": "call_1", "function": {"name": "f", "arguments": "{}"}, **more}
        return {"role": "assistant", "tool_calls": [call]}

    linked = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    endless = {"type": "file", "file": {"file_data": "data:" + "a" * 1_000_000}}
    future = {"gateway": {"blocks": {"version": 9, "origin": "", "data": ""}}}
    cases = {
        "n": {"n": 2},
        "seed": {"seed": 0.5},
        "frequency_penalty": {"frequency_penalty": 3},
        "top_k": {"top_k": 0.5},
        "thinking.budget_tokens": {"thinking": {"budget_tokens": 0}},
        "logprobs": {"logprobs": True},
        "functions": {"functions": [{"name": "f"}]},
        "parallel_tool_calls": {"parallel_tool_calls": "no"},
        "top_p": {"top_p": 2},
        "max_tokens": {"max_tokens": 0},
        "tool_choice": {"model": "ollama/m", "tools": [WEATHER], "tool_choice": "required"},
        "tools[0].type": {"tools": [{"type": "custom"}]},
        "tools[0].function": {"tools": [{"type": "function"}]},
        "tools[1].function.name": {"tools": [WEATHER, {"type": "function", "function": {}}]},
        "tools[0].function.name": {"tools": [{"type": "function", "function": {"name": "a b"}}]},
        "response_format.json_schema": {"response_format": {"type": "json_schema"}},
        "messages": {"model": "ollama/m", **says(linked)},
        "messages[0].content[0].image_url.url": says(linked | {"image_url": {"url": "a.png"}}),
        "messages[0].content[0].file": says(endless),
        "messages[0].content[0].file.file_data": says({"type": "file", "file": {"file_id": "f"}}),
        "messages[1].extra_content.gateway.blocks.version": {
            "messages": [QUESTION, called(extra_content=future), results()[0]]
        },
    }

    for field, changes in cases.items():
        body = {"model": "anthropic/m", "messages": [QUESTION]} | changes
        response = gateway.post("/v1/chat/completions", json=body)
        error = response.json()["error"]
        assert (response.status_code, error["param"]) == (400, field)
        assert not any(ours in error["message"] for ours in ("callId", "toolCalls", "`data`"))
    assert provider.requests == []


def test_the_openapi_document_describes_a_messages_parts(gateway):
    document = gateway.get("/openapi.json").json()
    body = document["paths"]["/v1/chat/completions"]["post"]["requestBody"]["content"]
    schema = body["application/json"]["schema"] | {"components": document["components"]}

    def takes(content):
        request = {"model": "m", "messages": [{"role": "user", "content": content}]}
        return jsonschema.Draft202012Validator(schema).is_valid(request)

    assert takes("Hi")
    assert takes([{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}])
    assert not takes([{"type": "video"}])
