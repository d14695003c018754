"""The ending, the log and the metrics tell one story of who used which tokens."""

import pytest

from tests.support.provider import Raw
from tests.support.servers import eventually
from tests.support.wires import WIRES, Answer, render


def failing_after(tokens_in):
    """Anthropic counts the input first, so an attempt that is cut has still used it."""
    return Raw(render("anthropic", Answer(input_tokens=tokens_in))[0])


def used(tokens_in, tokens_out):
    return {"input": tokens_in, "output": tokens_out, "total": tokens_in + tokens_out}


def cut_attempt(tokens_in):
    return {"provider": "flaky", "model": "m", "code": "incomplete", "usage": used(tokens_in, 1)}


def stream_line(gateway, number):
    return eventually(lambda: gateway.log_lines("stream")[number:])[0]


def counted(gateway, provider):
    kinds = "input", "output"
    return [gateway.metric("gateway_tokens_total", provider=provider, kind=k) for k in kinds]


@pytest.fixture
def gateway(spawn, provider):
    flaky = provider.section("anthropic", "flaky", retries=1, max_retry_wait_seconds=0.001)
    aliases = (f'[models.{wire}]\ntargets = ["flaky/m", "{wire}/m"]\n' for wire in WIRES)
    agent = '[agents.helper]\nmodel = "gemini"\n'
    return spawn(flaky + provider.sections() + "".join(aliases) + agent)


def test_after_retries_and_a_fallback_each_provider_has_its_own_tokens(gateway, provider):
    for number, wire in enumerate(WIRES):
        provider.script(failing_after(1000), failing_after(2000), Answer("Hi.", input_tokens=30))

        ending = gateway.ending(model=wire)
        line = stream_line(gateway, number)

        assert (ending["provider"], ending["usage"]) == (wire, used(30, 7))
        assert ending["attempts"] == [cut_attempt(1000), cut_attempt(2000)]
        assert (line["input_tokens"], line["output_tokens"]) == (3030, 9)
        assert [
            (a["provider"], a["input_tokens"], a["output_tokens"]) for a in line["attempts"]
        ] == [
            ("flaky", 1000, 1),
            ("flaky", 2000, 1),
            (wire, 30, 7),
        ]
        assert counted(gateway, wire) == [30, 7]
        assert counted(gateway, "flaky") == [3000 * (number + 1), 2 * (number + 1)]


def test_a_stream_that_fails_is_charged_every_attempt(gateway, provider):
    provider.script(failing_after(1000), failing_after(2000))

    ending = gateway.ending(model="flaky/m")

    assert ending["usage"] == used(2000, 1)
    assert ending["attempts"] == [cut_attempt(1000), cut_attempt(2000)]
    assert stream_line(gateway, 0)["input_tokens"] == counted(gateway, "flaky")[0] == 3000


def test_an_agents_run_is_charged_the_same_way(gateway, provider):
    provider.script(failing_after(1000), failing_after(2000), Answer("Hi.", input_tokens=30))

    ending = gateway.ending(agent="helper")

    assert ending["usage"] == used(30, 7)
    assert ending["attempts"] == [cut_attempt(1000), cut_attempt(2000)]
    assert stream_line(gateway, 0)["input_tokens"] == 3030
    assert (counted(gateway, "flaky"), counted(gateway, "gemini")) == ([3000, 2], [30, 7])
