"""OpenAI's own chunks, statuses and retries. `../contract` has what all formats share."""

import json

import openai
import pytest

from tests.formats.chat_completions.support import (
    QUESTION,
    ask,
    assembled,
    streamed_or_not,
)
from tests.support.provider import Held, Raw
from tests.support.wires import Answer

OVERLOADED = Raw({"error": {"type": "overloaded_error", "message": "Overloaded"}}, 529)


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


def test_an_alias_falls_back_and_a_whole_answer_does_so_even_after_text(serve, sdk, provider):
    alias = '[models.smart]\ntargets = ["anthropic/m", "gemini/m"]'
    gateway = serve(provider.sections() + alias)
    client = sdk(gateway)
    provider.script(OVERLOADED, Answer("One."), Held(Answer("A b"), "A").cut(), Answer("Two."))

    answers = [way(client, "smart").choices[0].message.content for way in (assembled, ask)]

    assert answers == ["One.", "Two."]
    assert [model.id for model in client.models.list()] == ["smart"]


def test_a_keyed_repeat_on_another_replica_has_all_the_reasoning(serve, sdk, provider, redis):
    config = f'{provider.sections()}[streams]\nstore = "{redis.url}"'
    answer = provider.script(Answer("Yes.", "Think. " * 3000))

    for client in sdk(serve(config)), sdk(serve(config)):
        completion = ask(client, extra_headers={"idempotency-key": "k"})
        assert completion.choices[0].message.reasoning_content == answer.reasoning
    assert len(provider.requests) == 1
