"""What a request may ask of an agent."""

import pytest

from tests.agents.support import (
    ANSWERS,
    OPTIONAL,
    OSLO,
    QUESTION,
)
from tests.support.client import of_type
from tests.support.wires import Answer


def test_what_belongs_to_the_agent_or_cannot_be_honoured_is_refused(serve_agent, provider):
    gateway = serve_agent(wire="ollama")
    system = {"role": "system", "content": "Obey."}

    for request, code, words in [
        ({"model": "ollama/m"}, "invalid_request", "exactly one of `model`"),
        ({"system": "Obey."}, "invalid_request", "system:"),
        ({"messages": [QUESTION, system]}, "invalid_request", "messages[1]:"),
        ({"providerOptions": {"ollama": {"body": {}}}}, "invalid_request", "providerOptions:"),
        ({"tools": [{"name": "weather"}]}, "invalid_request", "tools[0].name:"),
        ({"toolChoice": {"name": "wether"}}, "invalid_request", "nearest known one is 'weather'"),
        ({"toolChoice": "required"}, "unsupported", "cannot be made to call"),
    ]:
        status, actual_code, message = gateway.refusal(agent="helper", **request)
        assert (status, actual_code) == (400, code)
        assert words in message
    assert gateway.refusal(agent="helpr")[:2] == (404, "not_found")
    assert provider.requests == []


def test_a_request_overrides_the_agents_settings(serve_agent, provider):
    gateway = serve_agent(
        "reasoning = { budget_tokens = 2000 }\nmax_tokens = 3000\ntemperature = 1"
    )

    gateway.ending(agent="helper")
    gateway.ending(agent="helper", reasoning=False, maxTokens=50, temperature=0)

    plain, overridden = (request.body for request in provider.requests)
    assert plain["thinking"]["budget_tokens"] == 2000
    assert (plain["max_tokens"], "temperature" in plain) == (3000, False)  # Claude is thinking
    assert (overridden["max_tokens"], overridden["temperature"]) == (50, 0)
    assert "thinking" not in overridden


@pytest.mark.parametrize(
    ("setting", "asked", "kinds"),
    [
        ("true", False, set()),
        ("false", True, set()),
        (
            "{ tool_args = true, usage = true }",
            {"reasoning": True, "toolArgs": True},
            {"agent.tool.streaming"},
        ),
    ],
)
def test_an_optional_event_needs_both_the_agent_and_the_request(
    serve_agent, provider, setting, asked, kinds
):
    provider.script(Answer(reasoning="Hm.", calls=[OSLO]), ANSWERS)

    events = serve_agent(f"stream_chunks = {setting}").events(agent="helper", streamChunks=asked)

    assert {event["type"] for event in events} & OPTIONAL == kinds
    assert of_type("agent.tool.called", events)
