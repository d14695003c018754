"""The manual's example of `useChat` runs, without keys and with them."""

import json
import subprocess

import pytest

from tests.formats.ai_sdk.support import COUNT
from tests.support.provider import Held
from tests.support.servers import KEYS
from tests.support.wires import Answer
from tests.test_docs import examples

AGENT = """
[tools.count]
builtin = "word_count"
needs_approval = true
[agents.sandbox]
model = "anthropic/m"
tools = ["count"]
"""


@pytest.fixture
def render(node):
    """Takes turns to click a button and to wait for a text, and gives the page's paragraphs."""

    def run(gateway, *steps, token=""):
        command = [*node("render.js"), token, *steps]
        (code,) = examples("docs/guides/usechat.md", "jsx")
        code = code.replace("http://127.0.0.1:8080", gateway.url)
        return json.loads(
            subprocess.check_output(command, input=code, encoding="utf-8", timeout=60)
        )

    return run


@pytest.fixture
def with_keys(serve, provider):
    gateway = serve(provider.sections() + AGENT, **KEYS)
    grant = {"agents": ["sandbox"], "subject": "ann"}
    return gateway, gateway.post("/v1/tokens", json=grant).json()["token"]


def test_it_renders_an_agents_run_with_no_configuration(render, serve):
    paragraphs = render(serve(), "Ask", "The tool returned")

    assert paragraphs[0] == "Count my words"
    assert "tool-sandbox_word_count: output-available" in paragraphs


def test_its_stop_reaches_the_provider(render, with_keys, provider):
    gateway, token = with_keys
    provider.script(Held(Answer("One two"), "One"))

    render(gateway, "Ask", "One", "Stop", "Stopped", token=token)

    assert provider.request().hung_up.wait(5)


def test_its_approval_runs_the_tool_and_carries_on(render, with_keys, provider):
    gateway, token = with_keys
    provider.script(Answer(calls=[COUNT]), Answer("Two words."))

    paragraphs = render(gateway, "Ask", "approval-requested", "Allow", "Two words.", token=token)

    assert "tool-count: output-available" in paragraphs
