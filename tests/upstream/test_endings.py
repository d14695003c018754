"""What the gateway does to finish an answer: stop sequences, long answers, objects and counts."""

import threading

import pytest

from tests.support.client import text_of
from tests.support.provider import Held, Raw
from tests.support.wires import Answer, Call, sse

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def gemini(text, output, **candidate):
    candidate["content"] = {"role": "model", "parts": [{"text": text}]}
    usage = {"promptTokenCount": 5, "candidatesTokenCount": output}
    return Raw(sse({"candidates": [candidate], "usageMetadata": usage}))


def test_stop_is_applied_for_a_model_without_it_and_hangs_up(gateway, provider):
    provider.script(Held(Answer("One two THE END three"), "END"))

    *events, done = gateway.events(model="openai-responses/gpt-5", stop=["THE END"])

    assert text_of(events) == done["message"]["content"] == "One two "
    assert (done["finishReason"], done["stopSequence"]) == ("stop", "THE END")
    assert "stop" not in provider.request().body
    assert provider.request().hung_up.wait(5)


def test_geminis_long_answer_goes_on_with_its_token(gateway, provider):
    first = gemini("One", 10, finishReason="CONTINUATION", continuationToken="more")
    provider.script(first, gemini(" two", 3, finishReason="STOP"))

    done = gateway.ending(model="gemini/m")

    assert (done["message"]["content"], done["finishReason"]) == ("One two", "stop")
    assert done["usage"]["output"] == 13
    assert provider.request(1).body == provider.request(0).body | {"continuationToken": "more"}


def test_geminis_long_answer_keeps_to_its_limit(gateway, provider):
    provider.script(gemini("One", 100, finishReason="CONTINUATION", continuationToken="more"))

    done = gateway.ending(model="gemini/m", maxTokens=250)

    assert (done["finishReason"], done["usage"]["output"]) == ("length", 300)
    limits = [each.body["generationConfig"]["maxOutputTokens"] for each in provider.requests]
    assert limits == [250, 150, 50]


@pytest.mark.parametrize("text", ['{"city": "Oslo"}', '\n```json\n{"city": "Oslo"}\n```\n'])
def test_an_answer_that_fits_its_schema_is_parsed(gateway, provider, text):
    provider.script(Answer(text))

    done = gateway.ending(model="ollama/m", responseSchema=CITY)

    assert (done["object"], done["finishReason"]) == ({"city": "Oslo"}, "stop")
    assert done["message"]["content"] == text


@pytest.mark.parametrize(
    ("answer", "words", "finish_reason"),
    [
        (Answer("I cannot."), "not JSON", "other"),
        (Answer(""), "not JSON", "other"),
        (Answer('{"city": 1}'), "$.city: 1 is not of type 'string'", "other"),
        (Answer('{"ci', hits_limit=True), "not JSON", "length"),
    ],
)
def test_any_other_answer_is_no_success(gateway, provider, answer, words, finish_reason):
    provider.script(answer)

    done = gateway.ending(model="ollama/m", responseSchema=CITY)

    assert words in done["invalidObject"]["reason"]
    assert (done["finishReason"], "object" in done) == (finish_reason, False)


def test_a_turn_that_calls_a_tool_is_not_held_to_the_schema(gateway, provider):
    provider.script(Answer("Wait.", calls=[Call("call_1", "weather")]))

    done = gateway.ending(model="openai-chat/m", responseSchema=CITY, tools=[{"name": "weather"}])

    assert (done["finishReason"], done.keys() & {"object", "invalidObject"}) == (
        "tool_calls",
        set(),
    )


def test_a_schema_that_cannot_be_checked_is_a_warning(gateway, provider):
    provider.script(Answer("[1]"))

    done = gateway.ending(model="gemini/m", responseSchema={"type": "ARRAY"})

    assert (done["object"], done["warnings"][-1]["field"]) == ([1], "responseSchema")


def test_stop_waits_a_moment_for_the_count_of_hidden_thinking(gateway, provider):
    held = provider.script(Held(Answer("One two", output_tokens=8000), "two"))

    with gateway.start(model="openai-chat/gpt-5", reasoning=True, estimateUsage=True) as stream:
        while text_of(stream.events) != "One two":
            stream.until("delta")
        threading.Timer(0.2, held.resume).start()
        gateway.delete(f"/v1/streams/{stream.id}")
        done = stream.finish()[-1]

    assert (done["usage"]["output"], "estimated" in done["usage"]) == (8000, False)
