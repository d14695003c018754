"""`GET /v1/usage` and `gateway usage`."""

import asyncio
import csv
import itertools
import random
import socket
import threading
from collections import Counter
from contextlib import aclosing
from datetime import UTC, datetime
from unittest.mock import Mock
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner
from redis import Redis

from gateway.billing.report import names_in, query_of, report
from gateway.billing.sqlite_totals import SqliteTotals
from gateway.billing.totals import Counts, Row
from gateway.cli import main
from tests.billing.support import ONLY_SQLITE, SECRETS, costing, status, usage
from tests.support.servers import BASE_ENV

FORMULA = '=HYPERLINK("x"),\u202e'


@pytest.fixture
def admin(serve, sections, provider, holding):
    admin = serve(sections, **SECRETS)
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


@ONLY_SQLITE
def test_a_key_sees_only_its_own_and_a_token_nothing(admin, holding):
    token = admin.post("/v1/tokens", json={"models": ["anthropic/m"]}).json()["token"]

    lines = usage(holding(admin, "red-key"), groupBy="subject")

    assert [(line["subject"], line["requests"]) for line in lines] == [(None, 1), ("ann", 2)]
    assert holding(admin, token).get("/v1/usage").status_code == 403


@ONLY_SQLITE
def test_a_bad_query_is_refused(admin):
    queries = "from=May", "to=2026-13-01", "from=2026-02-02&to=2026-02-01", "groupBy=x", "key=red"
    queries += "limit=0", "limit=x", "after=x", "after=WzFd", "format=xml", "format=csv&limit=1"

    assert {admin.get(f"/v1/usage?{query}").status_code for query in queries} == {400}


def test_pages_add_up_to_the_whole(admin):
    pages, query = [], {"groupBy": "subject,key", "limit": 1}

    while not pages or "next" in pages[-1]:
        after = {"after": pages[-1]["next"]} if pages else {}
        pages.append(admin.get("/v1/usage", params=query | after).json())

    assert [page["data"] for page in pages] == [[x] for x in usage(admin, groupBy="subject,key")]
    assert len(pages) == 4


def test_the_route_gives_the_commands_csv_which_needs_no_secret(admin, tmp_path):
    response = admin.get("/v1/usage?groupBy=subject&format=csv")
    config = str(next(tmp_path.glob("*.toml")))

    result = CliRunner().invoke(main, ["usage", "--config", config, "--group-by=subject", "--csv"])

    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    assert response.text == result.output
    assert response.text.splitlines()[-1] == '"ann","2","22","200","0.020000000",""'


@pytest.fixture
async def crowd(cluster):
    """Three days of 600 subjects, some with awkward names, on two keys and two models."""
    names = ["", "a", "a\0", "a\1", "a\1\1", "a b", "é", "~", *(f"user-{n}" for n in range(592))]
    days, pick = ["2027-01-29", "2027-01-30", "2027-01-31"], random.Random(1).random
    every = itertools.product(days, ["blue", "red"], names, ["up/a", "up/b"])
    rows = {Row(*row): Counts(1, 0, n, 0, 1) for n, row in enumerate(every) if pick() < 0.5}
    tracker = (await cluster.start()).tracker
    for row, counts in rows.items():
        tracker.charge(row, counts)
    await tracker.sync()
    return rows


@pytest.mark.anyio
async def test_every_order_of_groups_gives_the_plain_sums_from_any_line_on(cluster, crowd):
    for group_by in "subject", "key,subject", "subject,day", "model,subject,key", "day,model":
        groups, sums = group_by.split(","), Counter()
        for row, counts in crowd.items():
            sums[tuple(getattr(row, group) for group in groups)] += counts.input
        expected = sorted(sums.items())

        for skipped in 0, 2, len(expected) * 2 // 3:
            lines = await cluster.report(
                group_by, after=expected[skipped - 1][0] if skipped else ()
            )
            assert [(names_in(x, groups), x["input"]) for x in lines] == expected[skipped:]


@pytest.mark.anyio
async def test_a_report_reads_only_what_its_lines_need(cluster, crowd):
    totals = Mock(wraps=cluster.totals)
    query = query_of("2027-01-01", "2027-01-31", "key", None)

    assert len([line async for line in report(totals, query)]) == 2
    assert totals.subject_rows.call_count == 0
    async with aclosing(report(totals, query._replace(groups=["day", "key", "subject"]))) as lines:
        await anext(lines)
    assert totals.subject_rows.call_count == 1


@pytest.mark.anyio
@pytest.mark.parametrize("cluster", ["redis"], indirect=True)
async def test_a_day_whose_subjects_have_expired_still_counts(cluster, crowd, redis):
    with Redis.from_url(redis.url) as client:
        assert client.delete("gateway:v1:usage-subjects:2027-01-29:red")

    assert sum(line["requests"] for line in await cluster.report("subject")) == len(crowd)


@pytest.mark.anyio
@pytest.mark.parametrize("cluster", ["redis"], indirect=True)
async def test_a_users_further_models_take_little_room_in_redis(cluster, redis):
    tracker, sizes = (await cluster.start()).tracker, []

    for model in "anthropic/claude-sonnet-4-5", "anthropic/claude-haiku-4-5", "openai/gpt-5.4":
        for n in range(300):
            row = Row("2027-01-31", "red", f"user-{n:012}", model)
            tracker.charge(row, Counts(12, 0, 123_456, 12_345, 123_456_789))
        await tracker.sync()
        with Redis.from_url(redis.url) as client:
            sizes.append(client.memory_usage("gateway:v1:usage-subjects:2027-01-31:red", samples=0))

    assert sizes[2] < 2 * sizes[0]


@ONLY_SQLITE
@pytest.mark.parametrize(("form", "reads"), [("json", 1), ("csv", 1), ("csv", 4)])
def test_a_report_stops_when_its_client_leaves(admin, monkeypatch, form, reads):
    numbers, is_reading, is_stopped = itertools.count(), threading.Event(), threading.Event()

    async def slow_rows(_, after, limit):
        if next(numbers) == reads * 3:  # there are three keys
            is_reading.set()
            try:
                await asyncio.Future()
            finally:
                is_stopped.set()
        first = int(after.subject or 0) + 1
        return [(after._replace(subject=f"{first + n:09}"), Counts(1)) for n in range(limit)]

    monkeypatch.setattr(SqliteTotals, "subject_rows", slow_rows)
    with socket.create_connection(("127.0.0.1", urlsplit(admin.url).port)) as client:
        headers = f"Host: localhost\r\nAuthorization: {admin.headers['authorization']}\r\n\r\n"
        client.sendall(
            f"GET /v1/usage?groupBy=subject&format={form} HTTP/1.1\r\n{headers}".encode()
        )
        assert is_reading.wait(10)

    assert is_stopped.wait(10)


@pytest.mark.anyio
@pytest.mark.parametrize("cluster", ["redis"], indirect=True)
async def test_spending_does_not_prolong_a_periods_totals_in_redis(cluster, redis):
    tracker, month = (await cluster.start()).tracker, "gateway:v1:spent:2027-01"

    with Redis.from_url(redis.url) as client:
        for lasts_at_least in 31 * 86_400, 1:
            tracker.charge(Row("2027-01-31", "red", "ann", "up/m"), Counts(1, nanos=1))
            await tracker.sync()
            seconds_left = client.ttl(month)
            assert seconds_left >= lasts_at_least
            client.expire(month, 3600)

    assert seconds_left <= 3600


@ONLY_SQLITE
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
        ("usage", 'streams.store = "memory"', "add [usage]"),
        ("usage", 'usage.path = "{folder}/new.db"', "there is no"),
        ("check", 'usage.path = "{folder}/missing/usage.db"', "its folder must exist"),
        ("check", 'usage.path = "{folder}/config-0.toml"', "not a database"),
    ],
)
def test_a_store_that_will_not_do_is_named(write_config, tmp_path, command, toml, message):
    config = write_config(toml.format(folder=tmp_path))

    result = CliRunner().invoke(main, [command, "--config", str(config)])

    assert (result.exit_code, message in result.output) == (1, True)
