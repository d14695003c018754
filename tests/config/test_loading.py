"""Configuration, through the command that operators use."""

import re
import socket
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from gateway.cli import main

ROOT = Path(__file__).parents[2]
CLAUDE = '[providers.claude]\ntype = "anthropic"\n'


@pytest.fixture
def run(monkeypatch):
    def invoke(*arguments, **env):
        monkeypatch.setattr("os.environ", env)
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return invoke


def test_check_lists_providers_and_aliases_but_no_key(run, write_config):
    file = write_config(CLAUDE + '[models.smart]\ntargets = ["claude/a", "claude/b"]')

    assert run("check", file, ANTHROPIC_API_KEY="sk-secret").output.splitlines() == [
        "provider claude: anthropic, https://api.anthropic.com, key from ANTHROPIC_API_KEY",
        "alias smart: claude/a, then claude/b",
        "access: keyless",
        "store: sqlite",
    ]


def test_check_gives_each_weighted_target_its_share(run, write_config):
    alias = '[models.smart]\ntargets = ["claude/a", "claude/b", "claude/c"]\n'
    file = write_config(CLAUDE + alias + 'weights = { "claude/b" = 3, "claude/c" = 1 }')

    output = run("check", file, ANTHROPIC_API_KEY="sk-secret").output

    assert "alias smart: claude/b (75%) or claude/c (25%), then claude/a" in output


def test_a_vendors_key_is_not_sent_to_another_host_unasked(run, write_config):
    file = write_config('[providers.p]\ntype = "openai-chat"\nbase_url = "http://gpu:8000/v1/"')

    assert "http://gpu:8000/v1, no key" in run("check", file, OPENAI_API_KEY="sk-secret").output
    file = write_config(CLAUDE + 'base_url = "https://api.anthropic.com"')
    assert "key from" in run("check", file, ANTHROPIC_API_KEY="sk-secret").output


def test_without_a_file_the_usual_variables_switch_providers_on(run):
    output = run("check", OPENAI_API_KEY="a", GROQ_API_KEY="b", GEMINI_API_KEY=" ").output

    assert re.findall(r"^provider (\w+)", output, re.M) == ["sandbox", "openai", "groq"]


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("gpu", "http://gpu:11434"),
        ("gpu:1", "http://gpu:1"),
        (":1", "http://127.0.0.1:1"),
        ("[::1]", "http://[::1]:11434"),
        ("https://ollama.com/", "https://ollama.com"),
    ],
)
def test_ollama_host_as_people_set_it(run, host, url):
    assert f"ollama, {url}, no key" in run("check", OLLAMA_HOST=host).output


def test_the_environment_alone_can_set_any_key(run):
    output = run(
        "check",
        GATEWAY__STREAMS__STORE="redis://:hunter2@cache:6379",
        GATEWAY__PROVIDERS__LOCAL__TYPE="ollama",
        GATEWAY__PROVIDERS__LOCAL__RETRIES="0",
        GATEWAY__MODELS__SMART__TARGETS='["local/a", "sandbox/demo"]',
    ).output

    assert "alias smart: local/a, then sandbox/demo" in output
    assert ("store: redis" in output, "hunter2" in output) == (True, False)


def test_a_file_saved_on_windows_reads_the_same(run, write_config, tmp_path):
    windows = tmp_path / "windows.toml"
    windows.write_text(CLAUDE, encoding="utf-8-sig", newline="\r\n")

    assert run("check", windows).output == run("check", write_config(CLAUDE)).output
    windows.write_text(CLAUDE, encoding="utf-16")
    assert "save it as UTF-8" in run("check", windows).output


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[server", "not valid TOML"),
        ("[stream]", "unknown key 'stream'; the nearest known one is 'streams'"),
        (
            CLAUDE + "retrys = 1",
            "providers.claude: unknown key 'retrys'; the nearest known one is 'retries'",
        ),
        (CLAUDE + 'api_key = "sk-secret"', "the nearest known one is 'api_key_env'"),
        (CLAUDE + 'api_key_env = "sk-secret"', "should be the name of an environment variable"),
        (CLAUDE + 'api_key_env = "MISSING"', "providers.claude.api_key_env: MISSING is not set"),
        (CLAUDE + 'api_key_env = "BROKEN"', "BROKEN holds a line break"),
        (CLAUDE + 'base_url = "api.example.com"', "base_url: should be a URL"),
        (CLAUDE + 'base_url = "http://127.0.0.1:99999"', "base_url: should be a URL"),
        (CLAUDE + 'base_url = "http://[:::]"', "base_url: should be a URL"),
        (CLAUDE + 'base_url = "https://me:sk-secret@example.com"', "no user or password"),
        (CLAUDE + 'region = "eu"', "region applies only to the types bedrock, gemini"),
        (CLAUDE + 'reasoning_style = "level"', "should be one of adaptive, budget"),
        (CLAUDE + 'base_url = "https://me:sk-secret/x@example.com"', "should be a URL"),
        (CLAUDE + 'base_url = "https://example.com/v1/messages"', "should end before /v1/messages"),
        ('[models.gpt-4.1]\ntargets = ["sandbox/demo"]', "needs quotes"),
        ("[providers.p]", "providers.p.type: this field is required"),
        ('[providers.p]\ntype = "openai"', "'openai-responses'"),
        ('[providers.p]\ntype = "bedrock"', "needs a region"),
        (
            CLAUDE + '[models.m]\ntargets = ["claud/a"]',
            "models.m.targets: unknown provider 'claud'",
        ),
        (
            '[providers.s]\ntype = "sandbox"\n[models.m]\ntargets = ["s/dmeo"]',
            "unknown sandbox model 'dmeo'; the nearest known one is 'demo'",
        ),
        (CLAUDE + '[models.m]\ntargets = ["claude"]', "should be provider/model-id"),
        ('[auth]\napi_keys_env = "EMPTY"', "auth.api_keys_env: EMPTY is not set or is empty"),
        ('[auth]\napi_keys_env = "COMMAS"', "no key"),
        ('[streams]\nstore = "postgres://me:sk-secret@db"', 'should be "memory" or a redis:// URL'),
        ('[streams]\nstore = "redis://cache:port"', "streams.store: "),
        (
            '[streams]\nheartbeat_seconds = "15s"',
            "streams.heartbeat_seconds: should be a valid number",
        ),
        ('[server]\ncors_origins = ["app.example.com"]', "should be an origin"),
    ],
)
@pytest.mark.parametrize("command", ["check", "serve"])
def test_a_bad_file_is_one_line_that_names_the_cause(run, write_config, command, text, complaint):
    result = run(
        command, "--config", write_config(text), EMPTY="", COMMAS=",,", BROKEN="sk-secret\nx"
    )

    (line,) = result.output.splitlines()
    assert (result.exit_code, "sk-secret" in line) == (1, False)
    assert complaint in line


def test_a_missing_file_is_named(run):
    assert "nowhere.toml: No such file" in run("serve", "--config", "nowhere.toml").output


def test_serve_refuses_what_would_be_unsafe_or_broken(run):
    assert "GATEWAY_API_KEYS" in run("serve", "--host", "0.0.0.0", OPENAI_API_KEY="a").output
    assert '"memory"' in run("serve", "--workers", "2", GATEWAY__STREAMS__STORE="memory").output
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in run("serve", "--port", taken.getsockname()[1]).output


def test_origins_match_however_they_were_typed(serve):
    gateway = serve('[server]\ncors_origins = ["HTTPS://App.example.com:443/"]')

    assert gateway.get("/v1/models", headers={"origin": "https://app.example.com"}).is_success


def test_the_example_file_works_with_no_key(run):
    assert "alias" in run("check", ROOT / "config.example.toml").output


def test_the_example_files_commented_keys_work_too(run, write_config):
    text = re.sub(r"^# (?=\[|\w+ = )", "", (ROOT / "config.example.toml").read_text(), flags=re.M)
    env = {name: f"secret-of-{name}" for name in re.findall(r'"([A-Z_]{6,})"', text)}

    assert "provider claude" in run("check", write_config(text), **env).output


@pytest.mark.parametrize(
    ("module", "extra", "toml"),
    [
        ("redis", "redis", '[streams]\nstore = "redis://127.0.0.1"'),
        ("botocore", "bedrock", '[providers.aws]\ntype = "bedrock"\nregion = "us-east-1"'),
    ],
)
def test_a_missing_extra_is_named_with_its_command(
    run, write_config, monkeypatch, module, extra, toml
):
    monkeypatch.setitem(sys.modules, module, None)

    result = run("check", write_config(toml))

    assert result.exit_code != 0
    assert f'pip install ".[{extra}]"' in result.output
