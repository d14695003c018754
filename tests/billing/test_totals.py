"""Totals are the sum of the attempts, whatever befalls a stream, a replica or the store."""

import json
import signal
import sqlite3
import time
from contextlib import closing

import pytest
from click.testing import CliRunner

from gateway.billing.spend_tracker import SILENCE_SECONDS
from gateway.cli import main
from tests.billing.support import (
    ONLY_REDIS,
    ONLY_SQLITE,
    PRICES,
    SECRETS,
    TEAMS,
    TEN_CENTS,
    at_once,
    budgets,
    costing,
    status,
    usage,
)
from tests.support.provider import Continuing, Held, Paced, Raw
from tests.support.servers import eventually


def test_retries_fallback_and_stop(replicas, provider, holding, store):
    alias = '[models.smart]\ntargets = ["anthropic/m", "gemini/m", "bedrock/m"]\nrestart = true'
    here, there = (holding(gateway, "red-key") for gateway in replicas(TEN_CENTS + alias))
    cut, unfinished = Held(costing(1), "five").cut(), Held(costing(1), "five")
    provider.script(cut, Raw(status=503), costing(2), unfinished)

    done = here.ending(model="smart")
    with here.start(model="openai-chat/m") as stream:
        stream.until("delta")
        (there if "redis:" in store else here).delete(f"/v1/streams/{stream.id}")
        stopped = stream.finish()[-1]

    broken, refused = done["attempts"]
    used = {"anthropic/m": broken, "bedrock/m": done, "openai-chat/m": stopped}
    assert "usage" not in refused
    assert [end["usage"].get("estimated") for end in used.values()] == [True, None, True]
    expected = [
        {"model": model, "requests": 1}
        | {n: end["usage"][n] for n in ("input", "output", "costUsd")}
        for model, end in used.items()
    ]
    assert all(line["costUsd"] for line in expected)
    assert usage(here, groupBy="model") == expected
    eventually(lambda: usage(there, groupBy="model") == expected)


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart(spawn, serve, sections, provider, holding, ending):
    first = spawn(sections + TEN_CENTS, **SECRETS)
    provider.script(costing(5))
    assert [status(holding(first, "red-key")) for _ in range(2)] == [200, 200]
    if ending == signal.SIGKILL:
        usage(first)  # which waits for the write that was due

    first.process.send_signal(ending)
    first.process.wait()

    red = holding(serve(sections + TEN_CENTS, **SECRETS), "red-key")
    assert usage(red) == [
        {"key": "red", "requests": 2, "input": 22, "output": 1000, "costUsd": 0.1}
    ]
    assert status(red) == 402


@pytest.mark.slow
def test_a_killed_attempt_and_its_recovery_both_count(
    spawn, serve, sections, provider, holding, tmp_path
):
    env = SECRETS | {"GATEWAY_DATA_DIR": str(tmp_path / "data")}
    doomed = spawn(sections + TEN_CENTS, **env)
    provider.script(Held(costing(1), "three"), Continuing(costing(1)))
    request = {"model": "anthropic/m", "maxTokens": 300, "background": True}
    with holding(doomed, "red-key").start(**request) as stream:
        stream.until("delta")
        doomed.kill()

    red = holding(serve(sections + TEN_CENTS, **env), "red-key")
    assert budgets(red)[0]["reservedUsd"] >= 0.03
    time.sleep(SILENCE_SECONDS)

    # The killed attempt may have written all of its 300 tokens.
    eventually(lambda: [(x["requests"], x["costUsd"]) for x in usage(red)] == [(2, 0.04)])
    assert budgets(red)[0]["leftUsd"] == 0.06


@pytest.mark.slow
@ONLY_SQLITE
def test_a_killed_attempt_under_no_budget_is_in_the_report_and_the_ending(
    spawn, serve, sections, provider, holding, tmp_path
):
    env = SECRETS | {"GATEWAY_DATA_DIR": str(tmp_path / "data")}
    doomed = spawn(sections, **env)
    provider.script(Held(costing(1), "three"), Continuing(costing(1)))
    with holding(doomed, "red-key").start(
        model="anthropic/m", maxTokens=300, background=True
    ) as stream:
        stream.until("delta")
        usage(doomed)  # which waits for the write that was due
        doomed.kill()

    red = holding(serve(sections, **env), "red-key")
    time.sleep(SILENCE_SECONDS)

    eventually(lambda: [(x["requests"], x["costUsd"]) for x in usage(red)] == [(2, 0.04)])
    ending = json.loads(red.get(f"/v1/streams/{stream.id}").text.rpartition("data: ")[2])
    (lost,) = (attempt["usage"] for attempt in ending["attempts"])
    assert lost["costUsd"] == lost["output"] / 10_000 > 0
    assert ending["totalUsage"]["costUsd"] == pytest.approx(lost["costUsd"] + 0.01)


def test_two_gateways_on_one_store_spend_a_budget_once(replicas, provider, holding):
    here, there = (holding(gateway, "red-key") for gateway in replicas(TEN_CENTS))
    provider.script(costing(4))

    statuses = [status(gateway, maxTokens=400) for gateway in (here, there, here, there, here)]

    assert statuses == [200, 200, 200, 402, 402]


@ONLY_REDIS
def test_a_replica_goes_on_without_redis_and_writes_later(replicas, provider, holding, redis):
    here, there = (holding(gateway, "red-key") for gateway in replicas(TEN_CENTS))
    provider.script(costing(4))
    assert (status(here), usage(here)[0]["costUsd"]) == (200, 0.04)

    redis.stop()
    assert [status(here) for _ in range(3)] == [200, 200, 402]
    assert here.get("/v1/usage").status_code == 503
    redis.start()  # empty

    eventually(lambda: there.get("/readyz").is_success and usage(there))
    eventually(lambda: usage(there)[0]["costUsd"] == 0.08)
    assert status(there) == 402  # the budget is restored from what `here` knew


@ONLY_SQLITE
def test_a_locked_file_holds_up_no_stream(replicas, provider, holding, tmp_path):
    red = holding(replicas(TEN_CENTS)[0], "red-key")
    provider.script(costing(4))
    assert (status(red), usage(red)[0]["requests"]) == (200, 1)

    with closing(sqlite3.connect(tmp_path / "usage.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert [status(red) for _ in range(3)] == [200, 200, 402]

    assert usage(red)[0]["costUsd"] == 0.12


@pytest.mark.slow
def test_workers_share_a_budget_with_no_set_up(spawn, provider, tmp_path):
    env = SECRETS | {"GATEWAY_DATA_DIR": str(tmp_path / "data")}
    admin = spawn(provider.sections() + PRICES + TEAMS + TEN_CENTS, "--workers", "2", **env)
    provider.script(Paced(costing(1), 0.01))

    answers = at_once([admin], 40, maxTokens=100).count(200)

    assert 10 <= answers <= 11
    printed = CliRunner(env=env).invoke(main, ["usage", "--csv"]).output
    assert f'"red","{answers}"' in printed
