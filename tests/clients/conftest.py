"""Runs the real coding agents, each with an empty home. `make test-clients` runs these tests."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

BIN = Path(__file__).parent / "node_modules" / ".bin"
KEY = "team-key-0123456789abcdef0123456789"
CONFIG = """
[usage]
path = "{usage}"
[keys.team]
key_env = "TEAM_KEY"
budget = {{ usd = 5, period = "day" }}
subject_budget = {{ usd = {usd_a_user}, period = "day" }}
[prices."{target}"]
input = 3
output = 15
[models."{alias}"]
targets = ["{target}"]
"""
CODEX_CONFIG = """
model = "gpt-5.5"
model_provider = "{provider}"
openai_base_url = "{url}/v1"
check_for_update_on_startup = false
[analytics]
enabled = false
[feedback]
enabled = false
[model_providers.gateway]
name = "Gateway"
base_url = "{url}/v1"
env_key = "GATEWAY_KEY"
"""


@pytest.fixture
def run(tmp_path, cleanup):
    """`run(program, *arguments, **env)` gives the JSON lines that the program prints."""
    home, project = tmp_path / "home", tmp_path / "project"
    home.mkdir()
    project.mkdir()
    (project / "timetable.txt").write_text("The ferry leaves at nine.\n")
    # Whatever is not for the gateway goes to this proxy, which accepts no connection.
    closed = cleanup.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))
    proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
    isolated = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "AWS_EC2_METADATA_DISABLED": "true",
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), proxy),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
    }

    def run(program, *arguments, **env):
        done = subprocess.run(
            [BIN / program, *arguments],
            env=isolated | env,
            cwd=project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


@pytest.fixture
def team_gateway(serve, provider, tmp_path):
    """`team_gateway(alias, target)` serves that one alias to a key with a budget."""

    def start(alias, target, usd_a_user=5):
        config = CONFIG.format(
            alias=alias, target=target, usd_a_user=usd_a_user, usage=tmp_path / "usage.db"
        )
        return serve(provider.sections() + config, TEAM_KEY=KEY)

    return start


@pytest.fixture
def claude(run):
    """`claude(gateway, prompt, *options)` gives Claude Code's last words."""

    def ask(gateway, prompt, *options):
        (result,) = run(
            "claude",
            *("--print", prompt, "--output-format", "json", *options),
            ANTHROPIC_BASE_URL=gateway.url,
            ANTHROPIC_AUTH_TOKEN=KEY,
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
            DISABLE_TELEMETRY="1",
            DISABLE_ERROR_REPORTING="1",
            DISABLE_AUTOUPDATER="1",
        )
        assert not result["is_error"], result
        return result["result"]

    return ask


@pytest.fixture
def codex(run, tmp_path):
    """`codex(gateway, *arguments)` gives Codex's last words."""

    def ask(gateway, *arguments, provider="gateway"):
        folder = tmp_path / "home" / ".codex"
        folder.mkdir(exist_ok=True)
        (folder / "config.toml").write_text(CODEX_CONFIG.format(url=gateway.url, provider=provider))
        keys = {"GATEWAY_KEY": KEY, "CODEX_API_KEY": KEY}
        events = run("codex", "exec", "--json", "--skip-git-repo-check", *arguments, **keys)
        assert events[-1]["type"] == "turn.completed", events
        items = [event["item"] for event in events if event["type"] == "item.completed"]
        return [item["text"] for item in items if item["type"] == "agent_message"][-1]

    return ask
