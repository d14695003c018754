"""A real model through the gateway, on each of the four wires that Ollama speaks."""

import json

import pytest

from tests.support.client import of_type, text_of

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]  # the first test waits for the download

PATHS = {"ollama": "", "anthropic": "", "openai-chat": "/v1", "openai-responses": "/v1"}
CAPITAL = "What is the capital of France? Answer in one sentence."
STORY = "Write a very long story about a dragon."
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "The weather in a city", "parameters": CITY}


@pytest.fixture(params=PATHS)
def wire(request):
    return request.param


@pytest.fixture
def gateway(serve, ollama_url, wire):
    return serve(f'[providers.live]\ntype = "{wire}"\nbase_url = "{ollama_url}{PATHS[wire]}"')


@pytest.fixture
def ask(gateway):
    defaults = {"model": "live/smol", "temperature": 0, "maxTokens": 100}
    return lambda **request: gateway.events(**defaults | request)


def wires_except(wire, gap):
    """For what Ollama's imitation of another API lacks, as of 0.24.0."""
    expected = pytest.param(wire, marks=pytest.mark.xfail(reason=gap))
    return pytest.mark.parametrize("wire", [expected if w == wire else w for w in PATHS])


def user(content):
    return {"role": "user", "content": content}


def test_text_arrives_in_pieces_and_is_counted(ask):
    *events, done = ask(prompt=CAPITAL)

    assert "Paris" in text_of(events)
    assert len(of_type("delta", events)) > 1
    assert (done["type"], done["finishReason"]) == ("done", "stop")
    assert done["message"]["content"] == text_of(events)
    usage = done["usage"]
    assert usage["input"] > len(CAPITAL.split())
    assert usage["output"] >= len(of_type("delta", events))
    assert usage["total"] == usage["input"] + usage["output"]


@wires_except("openai-responses", "Ollama calls a cut answer completed")
def test_the_token_limit_is_reported(ask):
    done = ask(prompt=STORY, maxTokens=5)[-1]

    assert (done["finishReason"], done["usage"]["output"]) == ("length", 5)


def test_a_second_turn_builds_on_the_first(ask):
    history = [user(CAPITAL)]
    first = ask(messages=history)[-1]

    second = ask(messages=[*history, first["message"], user("And of Italy?")])[-1]

    assert "Rome" in second["message"]["content"]
    assert second["usage"]["input"] > first["usage"]["total"]


def test_stop_ends_the_stream_with_what_was_said(gateway):
    with gateway.start(model="live/smol", prompt=STORY, temperature=0, maxTokens=2000) as stream:
        stream.until("delta")
        assert gateway.delete(f"/v1/streams/{stream.id}").status_code == 204
        *events, done = stream.finish()

    assert done["finishReason"] == "cancelled"
    assert done["message"]["content"] == text_of(events)


def test_an_unknown_model_is_an_error(ask):
    _, error = ask(model="live/missing")

    assert (error["code"], error["status"], error["retryable"]) == ("not_found", 404, False)
    assert "missing" in error["message"]


@wires_except("anthropic", "Ollama ignores output_config.format")
def test_the_answer_fits_a_schema(ask):
    done = ask(prompt=CAPITAL, responseSchema=CITY | {"additionalProperties": False})[-1]

    assert json.loads(done["message"]["content"]).keys() == {"city"}


def test_a_tool_call_is_whole_and_its_result_goes_back(ask):
    history = [user("What is the weather in London?")]
    *events, done = ask(messages=history, tools=[WEATHER])

    (call,) = of_type("tool-call", events)
    assert (call["name"], call["input"]) == ("weather", {"city": "London"})
    assert done["finishReason"] == "tool_calls"

    result = {"role": "tool", "callId": call["id"], "content": "It is raining in London."}
    after = ask(messages=[*history, done["message"], result], tools=[WEATHER])[-1]

    assert after["type"] == "done"
    assert after["usage"]["input"] > done["usage"]["total"]
