"""Budgets and totals across a SIGHUP."""

import math
import signal

import pytest

from tests.billing.support import ONLY_SQLITE, SECRETS, TEN_CENTS, costing, status, usage
from tests.support.servers import eventually


@pytest.fixture
def admin(spawn, sections):
    return spawn(sections, **SECRETS)


@pytest.fixture
def reload(admin, tmp_path):
    def reload(toml):
        before = len(admin.log_lines("reloaded"))
        next(tmp_path.glob("*.toml")).write_text(toml)
        admin.process.send_signal(signal.SIGHUP)
        eventually(lambda: admin.log_lines("reloaded")[before:])

    return reload


def test_a_budget_comes_and_goes(admin, reload, sections, provider, holding):
    red = holding(admin, "red-key")
    provider.script(costing(10))
    assert status(red) == 200

    reload(sections + TEN_CENTS)

    assert [status(red), status(red)] == [402, 402]  # it knows what went before
    assert [line["key"] for line in admin.log_lines("budget exceeded")] == ["red"]
    assert admin.metric("gateway_budget_spent_usd", key="red") == 0.1

    reload(sections)

    assert status(red) == 200
    assert math.isnan(admin.metric("gateway_budget_spent_usd", key="red"))  # so its alert ends


@ONLY_SQLITE
def test_another_file_needs_a_restart(admin, reload, sections, tmp_path):
    reload(sections.replace("usage.db", "other.db"))

    assert [line["key"] for line in admin.log_lines("needs a restart")] == ["usage.path"]
    assert (status(admin), usage(admin)[0]["requests"]) == (200, 1)
    assert not (tmp_path / "other.db").exists()
