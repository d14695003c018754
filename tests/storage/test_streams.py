"""One suite for keeping, finding and listing streams, on every back end."""

import pytest

from gateway.model.errors import GatewayError
from gateway.model.limits import Limits
from gateway.streams.backends.base import DuplicateRequestError
from gateway.streams.header import LookupKey
from gateway.streams.listing import StreamQuery
from gateway.streams.log import Reader, Retention
from tests.support.client import text_of
from tests.support.site import read_all, until

pytestmark = pytest.mark.anyio


@pytest.fixture
def pair(site):
    """`await pair()` gives the node to start streams on, and another if the store has others."""

    async def start(**settings):
        first = await site.start(**settings)
        return first, first if site.store == "memory" else await site.start(**settings)

    return start


async def ids(node, **query):
    page, _ = await node.store.list(StreamQuery(**query))
    return [summary["id"] for summary in page]


async def is_gone(node, stream_id):
    try:
        return await node.store.find(stream_id) is None
    except GatewayError:  # it cannot tell yet
        return False


async def test_a_long_stream_reads_the_same_from_any_place_before_and_after_upkeep(site, pair):
    here, there = await pair()
    job, words = await here.open(), [f" {number}" for number in range(2600)]
    for start in range(0, len(words), 200):
        job.say(*words[start : start + 200])
        await job.stored()
        site.advance(0.4)
    await job.finish()

    for seen in 0, 1, 499, 500, 1234, 2599, 2600:
        reader = Reader(await there.store.find(job.log.id), seen + 1)
        assert text_of(await read_all(reader)) == "".join(words[seen:])


async def test_a_finished_stream_and_its_keys_last_for_its_retention(site, pair):
    here, there = await pair()
    keys = [LookupKey("request", is_unique=True)]
    stream_id = await here.finished(lookup_keys=keys, retention=Retention(100))

    site.advance(95)
    assert await there.store.resolve(["unknown", "request"]) == stream_id
    with pytest.raises(DuplicateRequestError):
        await there.open(lookup_keys=keys)

    site.advance(6)
    await site.until(lambda: is_gone(there, stream_id))
    assert await there.finished(lookup_keys=keys) != stream_id


async def test_a_key_that_is_not_unique_finds_the_latest_stream(site, pair):
    here, there = await pair()
    await here.finished(lookup_keys=[LookupKey("chat")])
    site.advance(1)
    latest = await there.finished(lookup_keys=[LookupKey("chat")])

    assert [await node.store.resolve(["chat"]) for node in (here, there)] == [latest] * 2


async def test_a_stream_that_no_client_can_come_back_for_is_listed_limited_and_stopped(pair):
    here, there = await pair()
    options = {"persistence": "transient", "spec": None, "limits": Limits(concurrent_streams=1)}
    job = await here.open(**options)

    assert await ids(there, state="running") == [job.log.id]
    with pytest.raises(GatewayError, match="1 streams open"):
        await there.open(**options)
    await there.store.stop(await there.store.find(job.log.id))

    assert (await read_all(Reader(job.log)))[-1]["finishReason"] == "cancelled"
    assert (await there.store.summary(job.log.id))["outcome"] == "cancelled"
    await there.open(**options)


async def test_streams_are_listed_newest_first_by_any_label_and_in_pages(site, pair):
    nodes, opened = await pair(), []
    for number in range(12):
        labels = {"key": f"k{number % 2}", "subject": f"s {number % 3}", "model": f"m{number % 4}"}
        job = await nodes[number % 2].open(**labels)
        if number % 5:
            await job.finish()
        opened.insert(0, {"id": job.log.id, "state": "ended" if number % 5 else "running"} | labels)
        site.advance(0.001)

    for query in (
        {},
        {"state": "running"},
        {"state": "ended", "key": "k1"},
        {"subject": "s 2"},
        {"subject": "s"},
        {"key": "k0", "model": "m2"},
    ):
        listed, after = [], None
        while after or not listed:
            page, after = await nodes[1].store.list(StreamQuery(**query, after=after, limit=2))
            listed.append([{name: line[name] for name in opened[0]} for line in page])
        wanted = [stream for stream in opened if query.items() <= stream.items()]
        assert listed == ([wanted[at : at + 2] for at in range(0, len(wanted), 2)] or [[]])
    with pytest.raises(GatewayError, match="after"):
        await ids(nodes[0], after="page 2")


async def test_a_summary_follows_its_readers_but_not_those_who_only_watch(site, pair):
    here, there = await pair()
    job = await here.open()
    log = await there.store.find(job.log.id)

    async def timeline(length):
        summary = await there.store.summary(log.id)
        return len(summary["timeline"]) >= length and [e["type"] for e in summary["timeline"]]

    watcher, reader = Reader(log, passive=True), Reader(log)
    assert await site.until(lambda: timeline(1)) == ["reader_joined"]
    reader.close()
    assert await site.until(lambda: timeline(2)) == ["reader_joined", "reader_left"]
    job.say("Hi")
    await job.finish()

    assert text_of(await read_all(watcher)) == "Hi"
    assert (await timeline(3))[2:] == ["ended"]


async def test_watching_does_not_keep_a_stream_alive(pair):
    here, there = await pair()
    job = await here.open(grace_seconds=0)
    reader, watcher = Reader(job.log), Reader(await there.store.find(job.log.id), passive=True)

    reader.close()

    assert (await read_all(watcher))[-1]["code"] == "abandoned"


async def test_the_user_who_holds_most_loses_background_streams_and_it_is_counted(site, pair):
    here, there = await pair(max_background_bytes=50_000)
    background = {"retention": Retention(86_400, is_background=True), "text": "x" * 10_000}
    modest = await here.finished(subject="ada", **background)
    greedy = []
    for _ in range(5):
        site.advance(1)
        greedy.append(await here.finished(subject="bob", **background))

    await until(lambda: is_gone(there, greedy[1]))
    assert await ids(there) == [*reversed(greedy[2:]), modest]
    assert site.evictions == {"stream": 2}


async def test_requests_are_counted_in_a_moving_window(site, pair):
    counters = [node.store.shared_counters() for node in await pair()]
    if site.store == "memory":
        assert counters == [None, None]
        return
    assert await counters[0].count("ada", 2) is None
    site.advance(20)

    assert [await counters[1].count(name, 2) for name in ("ada", "ada", "bob")] == [None, 40, None]
    site.advance(41)
    assert [await counters[0].count("ada", 2) for _ in range(2)] == [None, 19]
