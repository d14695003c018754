import json
import subprocess
from pathlib import Path

import pytest

from tests.formats.ai_sdk.support import (
    AGENTS,
)
from tests.support.servers import program

HERE = Path(__file__).parent


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.sections() + AGENTS)


@pytest.fixture(scope="session")
def node():
    """`node(script)` is the command that runs one of this folder's scripts."""
    path = program("node")
    if not (HERE / "node_modules").is_dir():
        pytest.skip("the AI SDK is not installed; run `npm ci --prefix tests/formats/ai_sdk`")
    return lambda script: [path, HERE / script]


class Page:
    """One of the pages in page.js."""

    def __init__(self, process, options):
        self._process = process
        self._number = None
        self._number = self._ask("open", options)

    def begin(self, method, *arguments):
        """Call a method of the SDK's `Chat`, without waiting for it."""
        self._ask("begin", method, *arguments)
        return self

    def finish(self):
        """Wait for that call, and take the chat's state."""
        state = self._ask("finish")
        self.messages, self.status, self.error = state["messages"], state["status"], state["error"]
        self.tool_calls = state["toolCalls"]
        return self

    def call(self, method, *arguments):
        return self.begin(method, *arguments).finish()

    def send(self, text="Hi"):
        return self.call("sendMessage", {"text": text})

    def send_until(self, shown):
        self.begin("sendMessage", {"text": "Hi"})
        return self.until(shown)

    def until(self, shown):
        self._ask("until", shown)
        return self

    def drop(self):
        self._ask("drop")
        return self.finish()

    def _ask(self, *command):
        print(json.dumps([self._number, *command]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@pytest.fixture(scope="module")
def pages(node):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(node("page.js"), encoding="utf-8", **pipes) as process:
        yield process
        process.kill()


@pytest.fixture
def open_page(pages):
    """`open_page(gateway, **body)` gives a chat whose transport posts `body`."""

    def open_one(gateway, *, credential=None, query="", messages=None, outputs=None, **body):
        options = {
            "id": "chat/1",
            "api": f"{gateway.url}/v1/ai-sdk/chat{query}",
            "headers": credential and {"authorization": f"Bearer {credential}"},
            "body": body,
            "messages": messages,
            "outputs": outputs,
        }
        return Page(pages, {key: value for key, value in options.items() if value is not None})

    return open_one
