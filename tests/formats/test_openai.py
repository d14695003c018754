"""The official `openai` package, unmodified, against the gateway."""

import json
from contextlib import closing
from http.client import HTTPConnection

import openai
import pydantic
import pytest

from gateway.web.formats.openai import routes
from tests.support.provider import Held, Raw
from tests.support.servers import KEYS, eventually
from tests.support.wires import WIRES, Answer, Call, chat, sse

WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}
QUESTION = {"role": "user", "content": "Oslo or Rome?"}
CALLS = [Call("call_1", "weather", '{"city":"Oslo"}'), Call("call_2", "weather", '{"city":"Rome"}')]
THINKS_AND_CALLS = Answer("Let me look.", "Two cities, two calls.", CALLS)
OVERLOADED = Raw({"error": {"type": "overloaded_error", "message": "Overloaded"}}, 529)

every_wire = pytest.mark.parametrize("wire", WIRES)
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


@pytest.fixture
def client(sdk, gateway):
    return sdk(gateway)


def ask(client, model="anthropic/m", messages=(QUESTION,), **options):
    return client.chat.completions.create(model=model, messages=messages, **options)


def assembled(client, model, messages=(QUESTION,), **options):
    with client.chat.completions.stream(model=model, messages=messages, **options) as stream:
        return stream.get_final_completion()


def results():
    return [{"role": "tool", "tool_call_id": call.id, "content": "mild"} for call in CALLS]


def calls_of(message):
    return [Call(c.id, c.function.name, c.function.arguments) for c in message.tool_calls]


def call_deltas(chunks):
    return [call for chunk in chunks for call in chunk.choices[0].delta.tool_calls or ()]


def until_it_raises(stream):
    chunks = []
    with pytest.raises(openai.APIError) as raised:
        chunks.extend(stream)
    assert not any(chunk.choices[0].finish_reason for chunk in chunks)
    return chunks, raised.value


def fragment(index, arguments, call_id=None):
    function = {"name": call_id and "f", "arguments": arguments}
    return chat({"tool_calls": [{"index": index, "id": call_id, "function": function}]})


@every_wire
def test_a_tool_loop_with_reasoning_works_however_the_message_is_appended(client, provider, wire):
    model, options = f"{wire}/m", {"tools": [WEATHER], "reasoning_effort": "low"}
    for way in assembled, ask:
        provider.script(THINKS_AND_CALLS, Answer("Rome."))
        choice = way(client, model, **options).choices[0]
        message = choice.message

        assert (choice.finish_reason, message.content) == ("tool_calls", "Let me look.")
        assert message.reasoning_content == "Two cities, two calls."
        assert calls_of(message) == CALLS
        around_calls = {"role": "assistant", "content": None, "tool_calls": message.tool_calls}
        for kept in message, message.model_dump(), around_calls:
            answer = way(client, model, [QUESTION, kept, *results()], **options).choices[0]
            assert (answer.finish_reason, answer.message.content) == ("stop", "Rome.")


def test_a_call_assembled_by_hand_goes_back_unsigned(client, provider):
    provider.script(THINKS_AND_CALLS)
    message = ask(client).choices[0].message
    bare = [call.model_dump(include={"id", "type", "function"}) for call in message.tool_calls]

    with pytest.raises(openai.BadRequestError, match="signature"):
        ask(client, messages=[QUESTION, {"role": "assistant", "tool_calls": bare}, *results()])


@pytest.mark.parametrize("way", [assembled, ask])
def test_a_turn_without_calls_keeps_its_signature(client, provider, way):
    answer = provider.script(Answer("Yes.", "Hmm."))
    message = way(client, "anthropic/m").choices[0].message

    ask(client, messages=[QUESTION, message, QUESTION])

    assert answer.signature in provider.request(1).raw.decode()


@every_wire
def test_calls_count_from_zero_and_open_with_id_and_name(client, provider, wire):
    big = Call("call_3", "f", f'{{"n":{2**130 + 1}}}')
    provider.script(Answer("Look.", "Hm.", [*CALLS, big]))

    deltas = call_deltas(ask(client, f"{wire}/m", stream=True))

    assert [delta.index for delta in deltas] == sorted(delta.index for delta in deltas)
    for index, call in enumerate([*CALLS, big]):
        first, *rest = (delta for delta in deltas if delta.index == index)
        assert (first.id, first.type, first.function.name) == (call.id, "function", call.name)
        assert not any(delta.id or delta.function.name for delta in rest)
        assert "".join(delta.function.arguments for delta in [first, *rest]) == call.arguments


@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        ([(4, "null", "a"), (5, "", "b")], {"a": "{}", "b": "{}"}),
        ([(0, "", "a"), (1, ' {"x":', "b"), (1, "1} ")], {"b": '{"x":1}', "a": "{}"}),
        (
            [(0, '{"x":{', "a"), (1, '{"y":', "b"), (0, "}"), (1, "2}"), (0, ',"z":3'), (0, "}")],
            {"a": '{"x":{},"z":3}', "b": '{"y":2}'},
        ),
    ],
)
def test_odd_fragments_still_make_whole_calls(client, provider, fragments, expected):
    provider.script(Raw(sse(*(fragment(*f) for f in fragments), chat(finish="stop"), "[DONE]")))

    message = assembled(client, "openai-chat/m").choices[0].message

    assert calls_of(message) == [Call(key, "f", text) for key, text in expected.items()]


def test_arguments_arrive_live_but_do_not_parse_until_the_turn_is_whole(client, provider):
    held = provider.script(Held(Answer(calls=CALLS[:1]), "content_block_stop"))
    stream = ask(client, stream=True)

    live = call_deltas([next(stream) for _ in range(4)])
    held.cut()
    rest, _ = until_it_raises(stream)

    assert "".join(delta.function.arguments for delta in live) == '{"city":"O'
    assert rest == []


def test_every_digit_goes_back(client, provider):
    arguments = f'{{"n":{2**130 + 1},"x":0.10000000000000000001}}'
    provider.script(Answer(calls=[Call("call_1", "f", arguments)]), Answer("Ok."))
    message = ask(client).choices[0].message

    ask(client, messages=[QUESTION, message, results()[0]])

    assert message.tool_calls[0].function.arguments == arguments
    assert arguments in provider.request(1).raw.decode()


@streamed_or_not
def test_a_call_cut_before_the_client_saw_it_is_listed_beside_length(client, provider, stream):
    provider.script(Answer(calls=[CALLS[0], Call("call_2", "weather", '{"ci')], hits_limit=True))

    answer = list(ask(client, stream=True)) if stream else [ask(client)]

    last = answer[-1].choices[0]
    calls = call_deltas(answer) if stream else last.message.tool_calls
    assert [call.id for call in calls if call.id] == ["call_1"]
    assert last.finish_reason == "length"
    assert [(c["id"], c["arguments"]) for c in last.invalid_tool_calls] == [("call_2", '{"ci')]


@pytest.mark.parametrize(
    "answer",
    [
        Answer(calls=[Call("call_1", "weather", '{"city":"Os')], hits_limit=True),
        Answer(calls=[CALLS[0], Call("call_2", "weather", "[1]")]),
    ],
)
def test_any_other_invalid_call_raises(client, provider, answer):
    provider.script(answer)

    chunks, error = until_it_raises(ask(client, stream=True))

    assert error.code == "invalid_tool_call"
    assert "}" not in "".join(delta.function.arguments for delta in call_deltas(chunks))


def test_an_invalid_call_in_a_whole_answer_is_a_status_that_is_not_retried(sdk, gateway, provider):
    provider.script(Answer(calls=[Call("call_1", "weather", "{oops}")]))

    with pytest.raises(openai.InternalServerError, match="'weather' is unusable"):
        ask(sdk(gateway, max_retries=2))

    assert len(provider.requests) == 1


@every_wire
def test_a_cut_stream_raises(client, provider, wire):
    provider.script(Held(Answer("One two three"), "One").cut())

    chunks, error = until_it_raises(ask(client, f"{wire}/m", stream=True))

    assert [chunk.choices[0].delta.content for chunk in chunks] == ["", "One"]
    assert error.code == "incomplete"


def test_a_finish_that_openai_has_no_word_for_is_not_a_stop(client, provider):
    provider.script(Raw(sse(chat({"content": "Hm"}, finish="out_of_memory"), "[DONE]")))

    assert assembled(client, "openai-chat/m").choices[0].finish_reason == "other"


def test_stop_raises(client, gateway, provider):
    provider.script(Held(Answer("One two"), "One"))
    stream = ask(client, stream=True)

    gateway.delete(stream.response.headers["location"])

    assert until_it_raises(stream)[1].code == "cancelled"


def test_the_chunks_are_openais_with_usage_last_if_asked(gateway):
    def data_of(**options):
        body = {"model": "anthropic/m", "messages": [QUESTION], "stream": True, **options}
        response = gateway.post("/v1/chat/completions", json=body, headers={"last-event-id": "x.1"})
        *lines, done = response.text.split("\n\n")[:-1]
        assert done == "data: [DONE]"
        return [json.loads(line.removeprefix("data: ")) for line in lines]

    plain, counted = data_of(), data_of(stream_options={"include_usage": True})

    assert [chunk["choices"] for chunk in plain] == [
        [{"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": None}],
        [{"index": 0, "delta": {"content": "Hello"}, "finish_reason": None}],
        [{"index": 0, "delta": {"content": " there."}, "finish_reason": None}],
        [{"index": 0, "delta": {}, "finish_reason": "stop"}],
    ]
    assert not any("usage" in chunk for chunk in plain)
    *_, finish, last = map(openai.types.chat.ChatCompletionChunk.model_validate, counted)
    assert (finish.usage, last.choices) == (None, [])
    assert (last.usage.prompt_tokens, last.usage.completion_tokens) == (11, 7)


@streamed_or_not
def test_the_sdk_retries_a_failure_before_content(sdk, gateway, provider, stream):
    provider.script(Raw(b"", 500), Answer("Fine."))

    answer = ask(sdk(gateway, max_retries=1), stream=stream)

    message = list(answer)[1].choices[0].delta if stream else answer.choices[0].message
    assert (message.content, len(provider.requests)) == ("Fine.", 2)


@pytest.mark.parametrize(
    ("reply", "status", "code", "should_retry", "retry_after"),
    [
        (Raw(b"", 429, {"retry-after": "7"}), 429, "rate_limited", "true", "7"),
        (OVERLOADED, 503, "overloaded", "true", "1"),
        (Raw(b"", 401), 502, "provider_auth", "false", None),
        (
            Raw({"error": {"message": "prompt is too long: 9 tokens > 8 maximum"}}, 400),
            *(400, "context_length_exceeded", "false", None),
        ),
    ],
)
def test_a_failure_before_content_is_a_status(
    client, provider, reply, status, code, should_retry, retry_after
):
    provider.script(reply)

    with pytest.raises(openai.APIStatusError) as raised:
        ask(client, stream=True)

    error, headers = raised.value, raised.value.response.headers
    assert (error.status_code, error.code) == (status, code)
    assert (headers["x-should-retry"], headers.get("retry-after")) == (should_retry, retry_after)


def test_a_long_silence_gets_its_200_and_heartbeats(serve, provider, monkeypatch):
    monkeypatch.setattr(routes, "HOLD_SECONDS", 0.05)
    gateway = serve(provider.sections() + "[streams]\nheartbeat_seconds = 0.02")
    held = provider.script(Held(Answer("Late."), ""))
    body = {"model": "anthropic/m", "messages": [QUESTION], "stream": True}

    with gateway.stream("POST", "/v1/chat/completions", json=body) as response:
        lines = response.iter_lines()
        assert any(line.startswith(":") for line in lines)
        held.resume()
        assert '"Late."' in "".join(lines)


def test_an_alias_falls_back_and_a_whole_answer_does_so_even_after_text(serve, sdk, provider):
    alias = '[models.smart]\ntargets = ["anthropic/m", "gemini/m"]'
    gateway = serve(provider.sections() + alias)
    client = sdk(gateway)
    provider.script(OVERLOADED, Answer("One."), Held(Answer("A b"), "A").cut(), Answer("Two."))

    answers = [way(client, "smart").choices[0].message.content for way in (assembled, ask)]

    assert answers == ["One.", "Two."]
    assert [model.id for model in client.models.list()] == ["smart"]


def test_a_disconnect_cancels_the_provider_at_once(client, gateway, provider):
    provider.script(Held(Answer("One two"), "One"))

    ask(client, stream=True).close()

    assert provider.request().hung_up.wait(10)  # the grace period is 30 s
    eventually(lambda: gateway.metric("gateway_streams_total", outcome="abandoned") == 1)


@streamed_or_not
def test_so_does_one_while_the_status_is_held(gateway, provider, stream):
    provider.script(Held(Answer("Never."), ""))
    body = {"model": "anthropic/m", "messages": [QUESTION], "stream": stream}

    with closing(HTTPConnection(gateway.url.removeprefix("http://"))) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(body))
        asked = provider.request()

    assert asked.hung_up.wait(10)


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
    ask(client, reasoning_effort="none", response_format={"type": "text"}, **neutral, **notes)

    assert provider.request(1).body == provider.request(0).body


def test_a_refusal_names_the_field_as_the_client_spelled_it(gateway, provider):
    def says(*parts):
        return {"messages": [{"role": "user", "content": list(parts)}]}

    def called(arguments="{}", **more):
        call = {"id": "call_1", "function": {"name": "f", "arguments": arguments}, **more}
        return {"role": "assistant", "tool_calls": [call]}

    linked = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    endless = {"type": "file", "file": {"file_data": "data:" + "a" * 1_000_000}}
    future = {"gateway": {"blocks": {"version": 9, "origin": "", "data": ""}}}
    cases = {
        "n": {"n": 2},
        "seed": {"seed": 0},
        "frequency_penalty": {"frequency_penalty": 0.5},
        "logprobs": {"logprobs": True},
        "functions": {"functions": [{"name": "f"}]},
        "parallel_tool_calls": {"tools": [WEATHER], "parallel_tool_calls": False},
        "top_p": {"top_p": 2},
        "max_tokens": {"max_tokens": 0},
        "stop": {"model": "openai-responses/m", "stop": ["x"]},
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
        "messages[1].tool_call_id": {"messages": [QUESTION, results()[0]]},
        "messages[1].tool_calls": {"messages": [QUESTION, called()]},
        "messages[1].tool_calls[0].function.arguments": {"messages": [QUESTION, called("{")]},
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
