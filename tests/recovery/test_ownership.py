"""Leases, fencing, Stop and handovers, on both back ends, with jobs that the tests drive."""

import asyncio

import pytest

from gateway.streams import records
from gateway.streams.backends.base import LEASE_SECONDS
from gateway.streams.log import Reader, Retention
from gateway.streams.manager import MAX_CRASHES
from tests.support.client import text_of
from tests.support.site import read_all, until

pytestmark = pytest.mark.anyio


async def taken_over(site, job, **options):
    """Lets every lease lapse, and gives a new node with the job that goes on."""
    site.advance(LEASE_SECONDS + 1)
    successor = await site.start(**options)
    continued = await until(lambda: successor.jobs.get(job.log.id))
    await until(lambda: continued.has_begun.is_set() or continued.log.ended)
    return successor, continued


async def events_of(node, job, position=0):
    return await read_all(Reader(await node.store.find(job.log.id), position))


def position_after(record):
    return records.position_after(record.split()[1].decode()).next_number


async def test_a_reader_has_no_record_before_a_successor_could_have_it(site):
    owner = await site.start()
    job = await owner.open()
    reader = Reader(job.log, 1)
    job.say("One")
    assert reader.take() == []
    seen = await until(reader.take)

    job.say(" lost")
    await owner.kill()
    seen += reader.take()
    successor, _ = await taken_over(site, job)

    orphan = successor.orphans[job.log.id]
    assert orphan.recovery.events[: len(seen)] == list(map(records.decode, seen))
    assert (orphan.spec, orphan.recovery.cause, orphan.may_run) == (b"the request", "crash", True)


async def test_a_successor_gets_the_checkpoints_that_were_flushed(site):
    job = await (await site.start(paused=True)).open()
    for number in range(12):
        job.say(*["x" * 20_000] * 2)  # so that they take several batches
        job.host.checkpoint({"number": number})
    await job.host.flush()

    successor, _ = await taken_over(site, job)

    recovery = successor.orphans[job.log.id].recovery
    assert (len(recovery.events), recovery.checkpoints) == (24, [{"number": n} for n in range(12)])


@pytest.mark.parametrize("wakes_to", ["say", "end", "flush", "do nothing"])
async def test_an_owner_that_was_only_paused_writes_nothing_more(site, wakes_to):
    owner = await site.start(paused=True)
    job = await owner.open()
    reader = Reader(job.log)
    job.say("One")
    await job.stored()
    successor, continued = await taken_over(site, job)

    if wakes_to == "say":
        job.say(" stale")
    elif wakes_to == "end":
        job.may_end.set()
    elif wakes_to == "flush":
        job.host.checkpoint({"tool": "begun"})
        with pytest.raises(asyncio.CancelledError):
            await job.host.flush()
    else:
        owner.clock.advance(30)
    await until(lambda: not owner.manager.open_count)
    continued.say(" two")
    await continued.finish()

    assert (reader.is_over, owner.endings, len(successor.endings)) == (True, [], 1)
    for node in owner, successor:
        assert text_of(await events_of(node, job)) == "One two"


async def test_a_process_that_hands_over_takes_nothing_while_it_drains(site):
    owner = await site.start()
    job = await owner.open()
    await owner.manager.drain(0)
    until_then = site.clock.now() + 3

    await site.until(lambda: site.clock.now() > until_then)

    assert (owner.orphans, job.host.has_moved) == ({}, True)


async def test_a_claim_that_began_before_a_drain_does_not_take_back_its_handover(site):
    owner = await site.start()
    job = await owner.open()
    claim, claims, may_claim = owner.store.claim, [], asyncio.Event()
    has_begun = asyncio.Event()

    async def slow_claim(limit):
        has_begun.set()
        await may_claim.wait()
        claims.append(await claim(limit))
        return claims[-1]

    owner.store.claim = slow_claim
    await site.until(has_begun.is_set)
    draining = asyncio.create_task(owner.manager.drain(0))
    await asyncio.wait([draining], timeout=0.2)  # long enough for a drain that does not wait
    may_claim.set()
    await draining

    assert (await until(lambda: claims), job.host.has_moved) == ([[]], True)


async def test_a_process_whose_own_lease_lapsed_takes_handovers_but_blames_nobody_yet(site):
    woken, silent = await site.start(), await site.start(paused=True)
    await silent.open()
    site.advance(LEASE_SECONDS + 1)
    leaving = await site.start(paused=True, takes_over=False)
    job = await leaving.open()
    await leaving.manager.drain(0)

    await until(lambda: woken.jobs, lambda: site.advance(0.005))

    assert list(woken.jobs) == [job.log.id]


async def test_one_of_several_successors_takes_each_stream(site):
    owner = await site.start(paused=True)
    jobs = [await owner.open() for _ in range(120)]
    site.advance(LEASE_SECONDS + 1)

    successors = await asyncio.gather(*(site.start() for _ in range(3)))
    await until(lambda: sum(len(node.jobs) for node in successors) >= len(jobs))

    assert sorted(id_ for node in successors for id_ in node.jobs) == sorted(owner.jobs)


async def test_a_living_owner_keeps_its_streams(site):
    owner, other = await site.start(), await site.start()
    await owner.open()
    until_then = site.clock.now() + 2 * LEASE_SECONDS

    await site.until(lambda: site.clock.now() > until_then)

    assert other.jobs == {}


async def test_a_reader_that_is_ahead_of_the_store_gets_an_error(site):
    job = await (await site.start(paused=True)).open()
    job.say("One")
    await job.stored()
    whole, ahead = (position_after(job.log.records[-1]) + more for more in (0, 1))
    successor, continued = await taken_over(site, job)
    waiting = Reader(continued.log, ahead)

    continued.say(" other", " words")
    await continued.finish()

    other = await site.start()
    for events in await read_all(waiting), await events_of(other, job, ahead):
        assert [(event["type"], event["retryable"]) for event in events] == [("error", True)]
    for node in successor, other:
        assert text_of(await events_of(node, job, whole)) == " other words"
        later = position_after(continued.log.records[2])
        assert text_of(await events_of(node, job, later)) == " words"


async def test_in_an_outage_a_background_streams_reader_does_not_get_ahead_of_the_store(site):
    owner = await site.start()
    ordinary = await owner.open()
    background = await owner.open(retention=Retention(86_400, is_background=True))
    ahead, waiting = Reader(ordinary.log, 1), Reader(background.log, 1)

    site.refuse_records()
    background.say("One")
    ordinary.say("One")

    await site.until(ahead.take)
    assert waiting.take() == []
    background.may_end.set()
    await site.until(lambda: len(owner.endings) == 1)
    assert [event["type"] for event in await read_all(waiting)] == ["delta", "done"]


async def test_a_stream_that_was_stopped_without_an_owner_stays_stopped(site):
    owner, other = await site.start(paused=True), await site.start(paused=True, takes_over=False)
    job = await owner.open()
    await owner.kill()

    await other.store.stop(await other.store.find(job.log.id))
    successor, continued = await taken_over(site, job)

    assert (await events_of(successor, job))[-1]["finishReason"] == "cancelled"
    assert not continued.has_begun.is_set()


async def test_a_request_that_kills_every_process_is_given_up(site):
    job = await (await site.start(paused=True)).open()

    for _ in range(MAX_CRASHES):
        _, continued = await taken_over(site, job, paused=True)
        await continued.has_begun.wait()
    last, continued = await taken_over(site, job)

    assert "processes were lost" in (await events_of(last, job))[-1]["message"]
    assert not continued.has_begun.is_set()


async def test_handovers_do_not_count_as_crashes(site):
    node = await site.start()
    job = await node.open()

    for _ in range(MAX_CRASHES + 2):
        await node.manager.drain(0)
        node = await site.start()
        orphan = await until(lambda node=node: node.orphans.get(job.log.id))
        assert (orphan.recovery.cause, orphan.may_run) == ("deploy", True)


async def test_after_a_long_time_only_a_background_stream_goes_on(site):
    owner = await site.start(paused=True)
    ordinary = await owner.open(grace_seconds=30)
    background = await owner.open(retention=Retention(86_400, is_background=True))
    site.advance(100)

    successor, continued = await taken_over(site, background)
    await continued.finish()

    assert (await events_of(successor, background))[-1]["type"] == "done"
    await until(lambda: len(successor.endings) == 2)
    assert (await events_of(successor, ordinary))[-1]["code"] == "abandoned"


async def test_a_stream_without_a_spec_ends_in_an_error_that_every_process_gives(site):
    job = await (await site.start(paused=True)).open(spec=None)
    site.advance(LEASE_SECONDS + 1)

    nodes = await site.start(), await site.start()

    first, second = [await events_of(node, job) for node in nodes]
    assert (first, first[-1]["code"]) == (second, "unavailable")
    assert (await nodes[1].store.summary(job.log.id))["state"] == "ended"


async def test_a_drain_hands_a_run_over_between_its_steps(site):
    owner, successor = await site.start(takes_over=False), await site.start()
    job = await owner.open()
    reader = Reader(job.log)

    async with job.host.step():
        draining = asyncio.create_task(owner.manager.drain(60))
        await asyncio.sleep(0)
        next_step = asyncio.create_task(job.host.step().__aenter__())
        job.say("One")
        await job.stored()
        assert not job.was_cancelled
        job.host.checkpoint({"trip": 1})
    orphan = await site.until(lambda: successor.orphans.get(job.log.id))
    await draining

    assert orphan.recovery == ("deploy", [{"type": "delta", "content": "One"}], [{"trip": 1}])
    assert (next_step.cancel(), job.was_cancelled, reader.is_over) == (True, True, True)


async def test_a_step_waits_for_a_reader_in_any_process(site):
    owner, other = await site.start(), await site.start()
    job = await owner.open()
    log = await other.store.find(job.log.id)
    Reader(log, passive=True)

    async def step():
        async with job.host.step(needs_reader=True):
            return job.log.reader_count

    waiting = asyncio.create_task(step())
    await asyncio.sleep(0)
    Reader(log)

    assert await waiting == 1
