"""One container, as docs/guides/deployment.md starts it."""

import json

import pytest

from tests.container.engine import Reader, engine

SHORT = {"model": "sandbox/demo", "maxTokens": 2}


def test_it_serves_as_its_own_user_and_passes_its_health_check(run):
    gateway = run()
    _, *health_check = json.loads(gateway.inspect("{{json .Config.Healthcheck.Test}}"))

    assert gateway.ending(**SHORT)["finishReason"] == "length"
    assert engine("exec", gateway.name, "id", "-u") == "10001"
    assert engine("exec", gateway.name, *health_check) == ""
    for page in "/", "/client.js", "/console":
        assert gateway.get(page).status_code == 200


@pytest.mark.parametrize("options", [(), ("--init",)], ids=["as process 1", "under an init"])
def test_a_clean_drain_exits_with_0(run, options):
    gateway = run(*options)

    engine("stop", gateway.name)

    assert gateway.inspect("{{.State.ExitCode}}") == "0"


@pytest.mark.parametrize(("command", "cause"), [("stop", "deploy"), ("kill", "crash")])
def test_the_next_container_on_the_volume_goes_on(volume, run, command, cause):
    options = "--read-only", f"--volume={volume}:/data", "--env=GATEWAY__PRICES={}"
    old = run(*options)
    finished = old.events(**SHORT)
    reader = Reader(old, "Hello")

    engine(command, old.name)
    new = run(*options)
    reader.finish(new)

    reader.assert_whole()
    assert reader.causes == [cause]
    assert new.replay(finished[0]["id"]) == finished
    assert new.get("/v1/usage").json()["data"][0]["requests"] >= 2


def test_read_only_with_no_volume_it_answers_and_says_what_it_cannot_keep(run):
    gateway = run("--read-only")

    assert gateway.ending(**SHORT)["finishReason"] == "length"
    lines = map(json.loads, gateway.log.splitlines())
    assert any(line["level"] == "warning" and "/data" in str(line) for line in lines)
