"""The examples of docs/guides/frameworks.md run, in the environment of `make test-frameworks`."""

import json
import os
import re
import select
import socket
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.servers import API_KEY, KEYS, program
from tests.support.wires import WIRES, Answer, Call

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
PYTHON = ROOT / ".cache/frameworks/bin/python"
PAGE = (ROOT / "docs/guides/frameworks.md").read_text(encoding="utf-8")

TELEMETRY_OFF = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}
# The frameworks take seconds to import, so one process runs an example for each model.
# They share one event loop, since the Agents SDK keeps its connections from one run to the next.
EXEC_EACH = """
import asyncio, sys
asyncio.run = asyncio.Runner().run
for code in sys.argv[1:]:
    exec(code, {"__name__": "__main__"})
"""


class Example(NamedTuple):
    language: str
    code: str


def examples():
    """Each section's code, with each model of its table in place of the first."""
    for section in PAGE.split("\n## ")[1:]:
        title = section.partition("\n")[0]
        ((language, code),) = re.findall(r"```(\w+)\n(.*?)```", section, re.S)
        rows = re.findall(r"^\| `(.+)` \| `/v1/.+` \|$", section, re.M)
        if not rows:
            yield pytest.param(Example(language, code), id=title)
        for model in rows:
            assert code.count(rows[0]) == 1
            example = Example(language, code.replace(rows[0], model))
            yield pytest.param(example, id=f"{title}: {model}")


@pytest.fixture
def run(cleanup):
    """`run(example, gateway, models)` gives what it prints. A trap stands in for the internet."""
    trap = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    proxy = f"http://127.0.0.1:{trap.getsockname()[1]}"

    def run_for_each(example, gateway, models):
        (exports,) = re.findall(r"```sh\n(.*?)```", PAGE, re.S)
        exports = exports.replace("http://127.0.0.1:8080", gateway.url)
        env = dict(re.findall(r"(\w+)=(\S+)", exports.replace("your-gateway-key", API_KEY)))
        env |= TELEMETRY_OFF | {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1"}
        env["PATH"] = os.environ["PATH"]
        codes = [example.code.replace("sandbox/demo", model) for model in models]
        if example.language == "python":
            commands = [[PYTHON, "-c", EXEC_EACH, *codes]]
        else:
            commands = [[program("node"), "--input-type=module", "-e", code] for code in codes]
        printed = ""
        for command in commands:
            done = subprocess.run(
                command, env=env, cwd=HERE, capture_output=True, text=True, timeout=120, check=False
            )
            assert done.returncode == 0, done.stderr
            printed += done.stdout
        assert not select.select([trap], [], [], 0)[0], "something tried to leave this machine"
        return printed

    return run_for_each


def first_step(wire):
    call = Call(f"call_{WIRES.index(wire)}", "weather", '{"city": "Oslo"}')
    return Answer("Let me see.", f"I should ask through {wire}.", [call])


@pytest.mark.parametrize("example", list(examples()))
def test_a_streamed_tool_loop_brings_signed_thinking_back(run, spawn, provider, example):
    sandbox = '[providers.sandbox]\ntype = "sandbox"\ntokens_per_second = 100000\n'
    gateway = spawn(provider.sections() + sandbox, **KEYS)
    steps = ((first_step(wire), Answer(f"Rain, says {wire}.")) for wire in WIRES)
    provider.script(*(answer for both in steps for answer in both))

    printed = run(example, gateway, [*(f"{wire}/m" for wire in WIRES), "sandbox/demo"])

    assert re.findall(r"Rain, says ([\w-]+)\.", printed) == WIRES
    assert "The tool returned: rain" in printed
    assert [request.wire for request in provider.requests] == [w for w in WIRES for _ in range(2)]
    for second in provider.requests[1::2]:
        history = json.dumps(second.body)
        assert first_step(second.wire).proof(second.wire) in history
        assert all(said in history for said in ("Weather in Oslo?", "Let me see.", "rain"))
