"""With `restart`, a step that failed midway is taken back."""

import pytest

from tests.formats.ai_sdk.support import (
    AGENTS,
    COUNT,
    LOOKED_UP,
    STEP,
    THINKS_AND_CALLS,
    WITH_TOOL,
    shown,
)
from tests.support.provider import Held
from tests.support.wires import Answer


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.sections(retries=1) + AGENTS)


@pytest.mark.parametrize("marker", ["Wrong", "Lost", "input_json_delta"])
def test_only_the_failed_attempt_is_taken_back(open_page, gateway, provider, marker):
    broken = Held(Answer("Lost words.", "Wrong turn.", [COUNT]), marker).cut()
    provider.script(THINKS_AND_CALLS, broken, Answer("Grey."))

    page = open_page(gateway, model="anthropic/m", restart=True, **WITH_TOOL).send()

    assert page.error is None
    assert shown(page) == [*LOOKED_UP, STEP, ("text", "done", "Grey.")]
    assert (page.status, page.tool_calls) == ("ready", ["call_1"])
    assert shown(open_page(gateway).call("resumeStream")) == shown(page)


def test_a_page_that_missed_an_agents_restart_resumes_without_it(open_page, gateway, provider):
    broken = Held(Answer("Lost words."), "Lost")
    provider.script(Answer(calls=[COUNT]), broken, Answer("Two."))
    page = open_page(gateway, agent="helper", restart=True).send_until("Lost").drop()

    broken.cut()
    page.call("resumeStream")

    assert [part[:2] for part in shown(page)[:2]] == [STEP, ("tool-count", "output-available")]
    assert shown(page)[2:] == [STEP, ("text", "done", "Two.")]
