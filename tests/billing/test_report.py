"""`GET /v1/usage` and `gateway usage`."""

import csv
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from gateway.cli import main
from tests.billing.support import SECRETS, costing, status, usage
from tests.support.servers import BASE_ENV

FORMULA = '=HYPERLINK("x"),\u202e'


@pytest.fixture
def admin(replicas, provider, holding):
    admin, _ = replicas()
    red, blue = holding(admin, "red-key"), holding(admin, "blue-key")
    provider.script(costing(1))
    for client, user in (red, "ann"), (red, "ann"), (red, None), (blue, FORMULA):
        assert status(client, user=user) == 200
    assert status(admin, model="ollama/x") == 200
    return admin


def test_it_groups_as_asked(admin):
    day = str(datetime.now(UTC).date())

    lines = usage(admin, groupBy="day,key,subject,model")

    assert [tuple(line.values()) for line in lines] == [
        (day, "blue", FORMULA, "anthropic/m", 1, 11, 100, 0.01),
        (day, "default", None, "ollama/x", 1, 11, 100, None, 1),
        (day, "red", None, "anthropic/m", 1, 11, 100, 0.01),
        (day, "red", "ann", "anthropic/m", 2, 22, 200, 0.02),
    ]
    assert usage(admin, **{"from": day, "to": day}) == usage(admin)
    assert usage(admin, **{"from": "0001-01-01", "to": "2020-01-01"}) == []


def test_a_key_sees_only_its_own_and_a_token_nothing(admin, holding):
    token = admin.post("/v1/tokens", json={"models": ["anthropic/m"]}).json()["token"]

    lines = usage(holding(admin, "red-key"), groupBy="subject")

    assert [(line["subject"], line["requests"]) for line in lines] == [(None, 1), ("ann", 2)]
    assert holding(admin, token).get("/v1/usage").status_code == 403


def test_a_bad_query_is_refused(admin):
    queries = "from=May", "to=2026-13-01", "from=2026-02-02&to=2026-02-01", "groupBy=x", "key=red"

    assert {admin.get(f"/v1/usage?{query}").status_code for query in queries} == {400}


def test_the_command_prints_names_as_text(admin, tmp_path):
    usage(admin)
    command = ["usage", "--config", str(next(tmp_path.glob("*.toml"))), "--group-by", "subject"]

    table, sheet = (
        CliRunner(env=BASE_ENV | SECRETS).invoke(main, command + more).output.splitlines()
        for more in ([], ["--csv"])
    )

    assert table == [
        "subject                 requests  input  output   costUsd  unpricedRequests",
        "-                              2     22     200  0.010000                 1",
        '=HYPERLINK("x"),\\u202e         1     11     100  0.010000                 -',
        "ann                            2     22     200  0.020000                 -",
    ]
    names = [row[0] for row in csv.reader(sheet)]
    assert names == ["subject", "", '\'=HYPERLINK("x"),\\u202e', "ann"]


@pytest.mark.parametrize(
    ("command", "toml", "message"),
    [
        ("usage", "", "add [usage]"),
        ("usage", 'usage.path = "{folder}/new.db"', "there is no"),
        ("check", 'usage.path = "{folder}/missing/usage.db"', "its folder must exist"),
        ("check", 'usage.path = "{folder}/config-0.toml"', "not a database"),
    ],
)
def test_a_store_that_will_not_do_is_named(write_config, tmp_path, command, toml, message):
    config = write_config(toml.format(folder=tmp_path))

    result = CliRunner().invoke(main, [command, "--config", str(config)])

    assert (result.exit_code, message in result.output) == (1, True)
