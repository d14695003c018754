"""Usage totals that dff10b0 wrote give the same reports and budgets."""

import shutil
from datetime import UTC, datetime

import pytest
from redis import Redis

from gateway.billing.totals import BudgetKey
from tests.billing.cluster import asking, cluster_on, finish, key_with
from tests.compatibility.support import SAMPLES, sample

pytestmark = pytest.mark.anyio

WRITTEN_AT = datetime(2026, 12, 30, 12, tzinfo=UTC).timestamp()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["sqlite", "redis"])
async def upgraded(request, tmp_path):
    path, url = shutil.copy(SAMPLES / "usage.sqlite", tmp_path), None
    if request.param == "redis":
        with Redis.from_url(url := request.getfixturevalue("redis").url) as client:
            for name, stored in sample("usage")["redis"].items():
                client.hset(name, mapping=stored["fields"])
                client.expire(name, stored["seconds"])
    async with cluster_on(tmp_path / path, url, now=WRITTEN_AT) as cluster:
        yield cluster


async def test_every_report_is_the_same(upgraded):
    for group_by, lines in sample("usage")["reports"].items():
        assert await upgraded.report(group_by) == lines


async def test_budgets_know_what_was_spent_in_every_period(upgraded):
    await upgraded.totals.migrate()

    periods = "2026-12-30", "2026-W53", "2026-12"
    spent = [await upgraded.spent_usd(BudgetKey(period, "red", "ann")) for period in periods]

    assert spent == [0.05, 0.09, 0.11]
    assert await upgraded.spent_usd(BudgetKey("2026-W53", "red")) == 0.1


@pytest.mark.parametrize("upgraded", ["redis"], indirect=True)
async def test_old_subjects_keep_their_400_days_and_new_ones_get_40(upgraded, redis):
    await upgraded.totals.migrate()
    process = await upgraded.start()
    for name in "red", "green":
        account = process.account(key_with(budget=(1, "day")), "ann", key_name=name)
        finish(account, await account.reserve(asking(1)), 0.01)
    await process.tracker.sync()

    with Redis.from_url(redis.url) as client:
        names = (f"gateway:v1:usage-subjects:2026-12-30:{name}" for name in ("red", "green"))
        assert [round(client.ttl(name) / 86_400) for name in names] == [400, 40]
