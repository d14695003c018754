"""The tools of a real MCP server, over both transports."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents.support import ANSWERS, agent, results_of
from tests.support.client import Client
from tests.support.hosting import hosted
from tests.support.provider import Held, Raw
from tests.support.servers import KEYS, eventually, free_port, is_listening
from tests.support.wires import Answer, Call

COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
ALLOWED = ["math.add", "about", "refuse", "picture", "wait", "crash"]
SECRET = "mcp-key-0123456789"
STDIO = f"""
    mcp_command = {json.dumps(COMMAND)}
    env = {{ MODE = "test" }}
    secrets_env = {{ ITS_KEY = "MCP_KEY" }}
"""


def over_http(url):
    return f'mcp_url = "{url}/mcp"\nheaders_env = {{ x-key = "MCP_KEY" }}\n'


@pytest.fixture(scope="module")
def shared():
    """The settings of a server in this process, since starting another takes seconds."""
    from tests.agents.mcp_server import server  # slow to import

    with hosted(server.streamable_http_app()) as url:
        yield over_http(url)


class HttpServer:
    """A server in a process of its own, which a test can kill."""

    def __init__(self):
        self.port = free_port()
        self.process = None
        self.settings = over_http(f"http://127.0.0.1:{self.port}")

    def start(self, *options):
        self.process = subprocess.Popen([*COMMAND, str(self.port), *options])
        eventually(lambda: is_listening(self.port))

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()


@pytest.fixture
def http_server(cleanup):
    cleanup.callback((server := HttpServer()).stop)
    return server


@pytest.fixture
def serve_mcp(serve, provider):
    def start(settings, allow=ALLOWED):
        section = f"[tools.kit]\nallow = {json.dumps(allow)}\n{settings}\n"
        toml = provider.section("anthropic") + section + agent(tools=["kit"])
        return serve(toml, MCP_KEY=SECRET, **KEYS)

    return start


@pytest.fixture
def call(provider):
    """The result of a run in which the model makes one call."""

    def run(gateway, name, arguments="{}"):
        provider.script(Answer(calls=[Call("call_1", name, arguments)]), ANSWERS)
        (result,) = results_of(gateway.ending(agent="helper"))
        return f"Error: {result['content']}" if result.get("isError") else result["content"]

    return run


@pytest.mark.parametrize("transport", [pytest.param("stdio", marks=pytest.mark.slow), "http"])
def test_an_agent_uses_the_allowed_tools_of_a_server(
    serve_mcp, shared, provider, call, tmp_path, transport
):
    gateway = serve_mcp(STDIO if transport == "stdio" else shared)

    assert call(gateway, "math_add", f'{{"a":{2**130},"b":1}}') == str(2**130 + 1)
    offered = provider.request().body["tools"]
    assert [tool["name"] for tool in offered] == ["math_add", *ALLOWED[1:]]
    assert offered[0]["description"] == "Add two integers."
    assert call(gateway, "forbidden").startswith("Error: unknown tool 'forbidden'")
    assert "'b' is a required property" in call(gateway, "math_add", '{"a":1}')
    assert call(gateway, "math_add", '{"a":2.00,"b":1}') == "3"
    for number in "0.10000000000000000000001", "1e-99999999999999999999":
        assert "more digits" in call(gateway, "about", f'{{"x":{number}}}')
    assert call(gateway, "picture") == [
        {"type": "image", "mediaType": "image/png", "data": "bm90IG11Y2g="}
    ]
    refusal = call(gateway, "refuse", json.dumps({"why": f"bad key {SECRET}"}))
    assert refusal.startswith("Error: ")
    assert refusal.endswith("bad key [redacted]")

    token = gateway.post("/v1/tokens", json={"agents": ["helper"], "subject": "ada"}).json()
    with Client(gateway.url, token["token"]) as browser:
        facts = json.loads(call(browser, "about"))
    assert facts["subject"] == "ada"
    assert SECRET in (facts["env"].get("ITS_KEY"), facts["headers"].get("x-key"))

    note = tmp_path / "note"
    provider.script(Answer(calls=[Call("call_1", "wait", json.dumps({"note": str(note)}))]))
    with gateway.start(agent="helper") as stream:
        eventually(note.exists)
        gateway.delete(f"/v1/streams/{stream.id}")
        assert stream.finish()[-1]["finishReason"] == "cancelled"
    eventually(lambda: note.read_text() == "cancelled")


@pytest.mark.slow
def test_a_child_has_its_own_environment_is_restarted_and_ends_with_the_gateway(
    serve_mcp, call, cleanup, monkeypatch
):
    monkeypatch.setenv("PROVIDER_KEY", "not for tools")
    gateway = serve_mcp(STDIO + 'prefix = "kit_"')

    first = json.loads(call(gateway, "kit_about"))
    assert call(gateway, "kit_crash").startswith("Error: the call to the tool's server failed")
    os.kill(json.loads(call(gateway, "kit_about"))["pid"], signal.SIGKILL)  # between two runs
    second = json.loads(call(gateway, "kit_about"))
    cleanup.close()

    usual = {"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"}  # Python adds the last
    assert first["env"].keys() - usual == {"MODE", "ITS_KEY"}
    assert second["pid"] != first["pid"]
    with pytest.raises(ProcessLookupError):
        os.kill(second["pid"], 0)


@pytest.mark.slow
def test_a_server_may_start_late_go_down_and_forget_its_session(serve_mcp, http_server, call):
    gateway = serve_mcp(http_server.settings)
    ending = gateway.ending(agent="helper")
    assert (ending["type"], ending["code"]) == ("agent.error", "unavailable")
    assert str(http_server.port) not in ending["message"]

    for _ in range(2):
        http_server.stop()
        http_server.start("--sessions")
        assert "mcp-session-id" in json.loads(call(gateway, "about"))["headers"]

    http_server.stop()
    assert call(gateway, "about") == "Error: the tool's server could not be reached"


def test_a_server_that_never_answers_or_cannot_start_holds_nothing_up(serve_mcp, provider):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/mcp"
        for settings in f'mcp_url = "{url}"', 'mcp_command = ["/no/such/program"]':
            gateway = serve_mcp(f"{settings}\nconnect_timeout_seconds = 0.2")

            assert gateway.ending(model="anthropic/m")["type"] == "done"
            assert gateway.ending(agent="helper")["code"] == "unavailable"


def test_structured_content_and_a_complaint_about_input_reach_the_model(serve_mcp, shared, call):
    gateway = serve_mcp(shared, allow=["find"])

    assert call(gateway, "find", '{"name":"Zoë"}') == 'Found one.\n{"id":7}'
    assert "does not match" in call(gateway, "find", '{"name":"R2"}')
    assert call(gateway, "find", '{"name":"Bob"}').endswith("(code -32602): try Zoë")


@pytest.mark.slow
def test_a_server_that_is_stuck_holds_up_no_run_without_calls(serve_mcp, provider, call, cleanup):
    gateway = serve_mcp(STDIO + "connect_timeout_seconds = 3600")
    child = json.loads(call(gateway, "about"))["pid"]
    os.kill(child, signal.SIGSTOP)
    cleanup.callback(os.kill, child, signal.SIGCONT)

    assert gateway.ending(agent="helper")["finishReason"] == "stop"


@pytest.mark.slow
def test_a_call_is_sent_again_when_its_session_has_expired(serve_mcp, http_server, provider):
    http_server.start("--sessions")
    held = Held(Answer(calls=[Call("call_1", "math_add", '{"a":1,"b":2}')]), "")
    provider.script(held, ANSWERS)

    with serve_mcp(http_server.settings).start(agent="helper") as stream:
        stream.until("agent.trip.started")
        http_server.stop()
        http_server.start("--sessions")
        held.resume()
        assert results_of(stream.finish()[-1])[0]["content"] == "3"


def test_refused_credentials_are_named(serve_mcp, tool):
    tool.reply = lambda _: Raw(b"", 401)

    ending = serve_mcp(f'mcp_url = "{tool.url}"').ending(agent="helper")

    assert ending["message"].endswith("refused the gateway's credentials (status 401)")
    assert not ending["retryable"]


@pytest.mark.slow
def test_what_a_child_prints_is_logged_without_its_secrets(spawn):
    program = (
        "import os, sys; [print('key', os.environ['K'], file=f) for f in (sys.stdout, sys.stderr)]"
    )
    command = json.dumps([sys.executable, "-uc", program + "; sys.stdin.read()"])
    section = f'[tools.kit]\nmcp_command = {command}\nallow = ["x"]\nsecrets_env.K = "MCP_KEY"\n'

    gateway = spawn(section + agent(model="sandbox/demo", tools=["kit"]), MCP_KEY=SECRET, **KEYS)

    eventually(lambda: len(gateway.log_lines("mcp server output")) == 2)
    lines = {(line["stream"], line["line"]) for line in gateway.log_lines("mcp server output")}
    assert lines == {("stdout", "key [redacted]"), ("stderr", "key [redacted]")}
    assert SECRET not in gateway.log


def test_an_allowed_tool_that_the_server_lacks_is_named(serve_mcp, shared):
    ending = serve_mcp(shared, allow=["abuot"]).ending(agent="helper")

    assert ending["message"] == "tools.kit.allow: the server has no 'abuot'"
    assert (ending["type"], ending["retryable"]) == ("agent.error", False)
