"""Who gets what part of a budget, when processes share it, die, or lose their store."""

import asyncio

import pytest

from gateway.billing.totals import NANOS, BudgetKey, Counts
from gateway.model.errors import Code
from tests.billing.cluster import TOKEN_USD, asking, finish, key_with

pytestmark = pytest.mark.anyio

TWENTY = key_with(budget=(20, "day"))
ONE = key_with(budget=(1, "day"))
TODAY = BudgetKey("2027-01-31", "team")
CENT = asking(400)


@pytest.fixture
async def pair(cluster):
    """Two processes that have each seen the other spend."""
    processes = [await cluster.start() for _ in range(2)]
    for process in processes:
        (await process.account(ONE).reserve(CENT)).release()
    await cluster.pass_time(2)
    return processes


async def spend(process, usd, key=ONE, subject=None):
    account = process.account(key, subject)
    finish(account, await account.reserve(CENT), usd)
    await process.cluster.settle()


async def test_ten_coding_agents_all_start_at_once_with_room_to_answer(pair):
    agents = [pair[n % 2].account(TWENTY) for n in range(10)]

    reservations = [await agent.reserve(asking(128_000, input_usd=1)) for agent in agents]

    first, *others = [reservation.max_tokens for reservation in reservations]
    assert first is None
    assert min(others) >= 8192
    assert sum(1 + limit * TOKEN_USD for limit in others) <= 20


async def test_a_model_with_no_known_limit_is_told_what_was_reserved(pair):
    unbounded = asking(10**9, default_limit=32_000)

    limits = [(await p.account(TWENTY).reserve(unbounded)).max_tokens for p in pair]

    assert limits == [None, 32_000]


async def test_money_that_is_only_reserved_is_a_429_and_spent_money_a_402(cluster, pair):
    large = asking(400, input_usd=5)
    running = await (here := pair[0].account(ONE)).reserve(large)

    busy = await cluster.refusal(pair[1].account(ONE), large)
    finish(here, running, 1)
    spent = await cluster.refusal(pair[1].account(ONE), large)

    assert (busy.code, busy.retryable, busy.retry_after_seconds) == (Code.RATE_LIMITED, True, 10)
    assert spent.code is Code.BUDGET_EXCEEDED


async def test_a_request_larger_than_the_budget_is_not_starved_by_small_ones(pair):
    await pair[0].account(ONE).reserve(CENT)

    assert (await pair[1].account(ONE).reserve(asking(400, input_usd=5))).max_tokens is None


async def test_a_later_trip_outwaits_a_long_answer(cluster, pair):
    large = asking(400, input_usd=5)
    running = await pair[0].account(ONE).reserve(large)
    trip = asyncio.create_task(pair[1].account(ONE).reserve(large))

    await cluster.pass_time(60, step=2)
    assert not trip.done()
    running.release()
    await cluster.pass_time(2)

    assert trip.result().max_tokens is None


@pytest.mark.parametrize(
    ("period", "old", "new"),
    [("day", "2027-01-31", "2027-02-01"), ("week", "2027-W04", "2027-W05")],
)
async def test_an_answer_is_charged_to_the_period_that_it_began_in(cluster, period, old, new):
    key, process = key_with(budget=(1, period)), await cluster.start()
    running = await (account := process.account(key)).reserve(CENT)

    cluster.clock.advance(3601)
    finish(account, running, 1)
    await spend(process, 0.25, key)

    assert [await cluster.spent_usd(BudgetKey(p, "team")) for p in (old, new)] == [1, 0.25]


async def test_a_killed_processs_answers_are_charged_and_their_reservations_end(cluster, pair):
    doomed, survivor = pair
    await doomed.account(ONE).reserve(asking(400, 5, opening_counts=Counts(1, nanos=NANOS // 10)))
    followed = await doomed.account(ONE, "ann").reserve(CENT)
    followed.follow(lambda: Counts(1, output=200, nanos=NANOS // 200))
    await cluster.pass_time(2)

    doomed.is_cut_off = True
    await cluster.pass_time(14)

    lines = await cluster.report("subject")
    assert [(line["subject"], line["costUsd"]) for line in lines] == [(None, 0.1), ("ann", 0.005)]
    assert (await survivor.account(ONE).reserve(asking(400, input_usd=5))).max_tokens is None


async def test_a_killed_processs_answers_under_no_budget_are_charged(cluster, pair):
    account = (doomed := await cluster.start()).account(key_with(), "ann")
    account.track("up/m", Counts(1, nanos=NANOS // 10))
    finish(account, account.track("up/m", Counts(1, nanos=NANOS)), 0.01)
    await cluster.pass_time(0.5)

    doomed.is_cut_off = True
    await cluster.pass_time(14)

    assert [(line["requests"], line["costUsd"]) for line in await cluster.report()] == [(2, 0.11)]


async def test_a_process_that_was_only_cut_off_is_not_charged_twice(cluster, pair):
    account = pair[0].account(ONE)
    running = await account.reserve(asking(400, opening_counts=Counts(1, nanos=NANOS // 2)))
    pair[0].is_cut_off = True
    await cluster.pass_time(14)
    assert await cluster.spent_usd(TODAY) == 0.5

    finish(account, running, 0.01)
    pair[0].is_cut_off = False
    await cluster.pass_time(1)

    assert [(line["requests"], line["costUsd"]) for line in await cluster.report()] == [(1, 0.01)]
    assert await cluster.spent_usd(TODAY) == 0.01


async def test_a_charge_whose_reply_was_lost_is_added_once(cluster, pair):
    running = await (account := pair[0].account(ONE)).reserve(CENT)

    pair[0].loses_next_reply = True
    finish(account, running, 0.25)
    await cluster.pass_time(1)

    assert await cluster.spent_usd(TODAY) == 0.25


async def test_processes_that_share_a_budget_do_not_each_spend_it_without_the_store(cluster, pair):
    cluster.is_store_away = True

    refusal = await cluster.refusal(pair[0].account(ONE), CENT)

    assert (refusal.code, refusal.retryable) == (Code.UNAVAILABLE, True)


async def test_a_process_that_never_reached_the_store_spends_nothing(cluster):
    cluster.is_store_away = True
    process = await cluster.start()

    assert (await cluster.refusal(process.account(ONE), CENT)).code is Code.UNAVAILABLE


@pytest.mark.parametrize("is_empty", [True, False], ids=["empty", "older"])
async def test_lost_writes_are_restored_before_new_ones_are_added(cluster, is_empty):
    key = key_with(subject_budget=(1, "day"))
    snapshot = await cluster.snapshot()
    behind, ahead = await cluster.start(), await cluster.start()
    await spend(behind, 0.25, key, "ann")
    running = await (account := behind.account(key, "ann")).reserve(CENT)
    snapshot = snapshot if is_empty else await cluster.snapshot()
    await cluster.pass_time(2)
    await spend(ahead, 0.5, key, "ann")
    await behind.tracker.sync()

    await cluster.go_back_to(snapshot)
    finish(account, running, 0.25)
    await cluster.pass_time(8)

    assert await cluster.spent_usd(TODAY._replace(subject="ann")) == 1
    newcomer = (await cluster.start()).account(key, "ann")
    assert (await cluster.refusal(newcomer, CENT)).code is Code.BUDGET_EXCEEDED
