"""What bounds a run when its tools or its provider misbehave."""

import pytest

from tests.agents.support import ANSWERS, ASKS, agent, results_of
from tests.support.client import Client, of_type
from tests.support.provider import Held, Raw
from tests.support.servers import KEYS
from tests.support.wires import Answer, Call


def test_a_turns_results_are_bounded_together(serve_agent, provider, tool):
    tool.reply = lambda _: Raw(b"x" * 100)
    provider.script(Answer(calls=[Call(f"call_{n}", "weather") for n in range(60)]), ANSWERS)

    results = results_of(serve_agent("", "max_result_bytes = 100").ending(agent="helper"))

    assert sum("isError" not in result for result in results) == 4
    assert len(tool.requests) == sum("not run" not in r["content"] for r in results) < 60


def test_an_endpoints_image_is_an_image(serve_agent, provider, tool):
    tool.reply = lambda _: Raw(b"png", headers={"content-type": "image/png"})
    provider.script(ASKS, ANSWERS)

    (result,) = results_of(serve_agent().ending(agent="helper"))

    assert result["content"] == [{"type": "image", "mediaType": "image/png", "data": "cG5n"}]


@pytest.mark.parametrize(
    ("cap", "limits", "ending"),
    [
        (None, [500] * 3, "agent.completed"),
        (99, [99, 69, 39], "agent.completed"),
        (70, [70, 40], "agent.error"),
    ],
)
def test_a_trip_restarts_within_what_is_left_of_a_cap(serve, provider, cap, limits, ending):
    alias = '[models.both]\ntargets = ["p/a", "p/b"]\nrestart = true\nmax_tokens = 500\n'
    toml = provider.section("anthropic", "p", retries=1) + alias + agent(model="both", tools=[])
    gateway = serve(toml, **KEYS)
    token = gateway.post("/v1/tokens", json={"agents": ["helper"], "maxTokens": cap}).json()
    provider.script(*(Held(Answer("x" * 30 + " more"), "xxx").cut() for _ in "ab"), ANSWERS)

    with Client(gateway.url, token["token"]) as holder:
        events = holder.events(agent="helper")

    asked = [(request.body["model"], request.body["max_tokens"]) for request in provider.requests]
    assert asked == list(zip("aab", limits, strict=False))
    assert len(of_type("agent.trip.reset", events)) == len(limits) - 1
    assert (events[-1]["type"], len(events[-1]["attempts"])) == (ending, 2)
