"""`gateway probe`, run as a user runs it."""

import json

import pytest

from tests.probe.support import probe
from tests.support.provider import Raw
from tests.support.wires import Answer

KEY = "sk-probe-0123456789abcdefghij"


@pytest.fixture
def probe_fake(write_config, provider):
    config = write_config(provider.sections())
    return lambda *arguments: probe(*arguments, "--config", config, PROVIDER_KEY=KEY)


def checks_of(run):
    return {check["check"]: check for check in json.loads(run.stdout)["checks"]}


@pytest.mark.slow  # the sandbox writes at its default pace
def test_the_sandbox_passes_with_no_configuration():
    run = probe("sandbox/demo", "--json")

    checks = checks_of(run)
    assert (run.returncode, run.stderr) == (0, "")
    assert [check["status"] for check in checks.values()] == ["ok"] * 9
    assert all(check["firstTokenSeconds"] > 0 for check in checks.values())
    assert checks["tool loop"]["outputTokens"] > 0


def test_a_refused_key_is_told_once_in_the_providers_words(probe_fake, provider):
    provider.script(Raw({"error": {"message": f"No such key\x1b[2J as {KEY}."}}, 401))

    run = probe_fake("anthropic/m")

    assert (run.returncode, len(provider.requests)) == (1, 1)
    assert "provider_auth" in run.stdout
    assert "No such key" in run.stdout
    assert "1 failed, 8 skipped" in run.stdout
    assert not any(text in run.stdout + run.stderr for text in (KEY, "\x1b"))


def test_each_shortfall_of_a_model_has_its_own_row(probe_fake, provider):
    refusal = Raw({"error": {"message": "This model has no eyes."}}, 400)
    provider.script(lambda request: refusal if b"image/png" in request.raw else Answer("Hi."))

    run = probe_fake("openai-responses/gpt-4o", "--json")

    checks = checks_of(run)
    assert (run.returncode, checks["text"]["status"]) == (1, "ok")
    assert checks["thinking on"]["status"] == "adapted"
    assert checks["thinking on"]["warnings"][0]["field"] == "reasoning"
    assert "did not search" in checks["search"]["notes"][0]
    for name, words in ("tool loop", "no tool"), ("structured", "schema"), ("image", "no eyes"):
        assert checks[name]["status"] == "failed"
        assert words in checks[name]["notes"][0]


def test_search_is_not_tried_on_a_model_without_it(probe_fake):
    search = checks_of(probe_fake("ollama/m", "--json"))["search"]

    assert (search["status"], search["notes"]) == ("skipped", ["this model has no search"])


def test_an_unknown_model_is_one_line():
    run = probe("sandbx/demo")

    assert (run.returncode, run.stdout) == (1, "")
    assert run.stderr.startswith("Error: unknown provider 'sandbx'")


def test_what_it_records_can_be_probed_again_offline(tmp_path, write_config):
    config = write_config('[providers.live]\ntype = "sandbox"\ntokens_per_second = 500')
    probe("live/demo", "--config", config, "--record", tmp_path / "saved")
    config = write_config(f'[providers.live]\ntype = "replay"\npath = "{tmp_path / "saved"}"')

    checks = checks_of(probe("live/demo", "--config", config, "--json"))

    for name in "text", "thinking on", "tool loop", "structured", "search", "recovery":
        assert checks[name]["status"] == "ok", checks[name]
