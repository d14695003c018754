"""Gateways in the test's own loop that share a back end and a clock, as in a deployment."""

import asyncio
import sqlite3
import time
from collections import Counter
from contextlib import AsyncExitStack, ExitStack, closing

from redis import Redis

from gateway.config.schema import StreamSettings
from gateway.model.job import JobSummary
from gateway.model.limits import Limits
from gateway.model.owner import Owner
from gateway.streams import records
from gateway.streams.generation import StreamHost
from gateway.streams.log import Retention
from gateway.streams.manager import GenerationManager, StreamOptions
from gateway.streams.store import Store
from gateway.telemetry.activity import StreamActivity, StreamLabels
from gateway.telemetry.observer import Observer
from tests.support.clock import FakeClock

_AGE_KEYS = """
for _, key in ipairs(redis.call('KEYS', '*')) do
    local left = redis.call('PTTL', key)
    if left >= 0 then redis.call('PEXPIRE', key, left - ARGV[1]) end
end
"""


class Site:
    """`store` is a value for `streams.store`."""

    def __init__(self, store, folder):
        self.store, self.folder = store, folder
        self.clock = FakeClock(float(int(time.time())))  # near the times of files
        self.evictions = Counter()
        self.resources = AsyncExitStack()
        self.redis = None
        if store.startswith("redis"):
            self.redis = self.resources.enter_context(Redis.from_url(store))

    async def start(self, *, paused=False, takes_over=True, **settings):
        """A `Node`. The clock of a paused one stands still, so it does not renew its lease."""
        observer = Observer()
        observer.evicted = lambda kind, count: self.evictions.update({kind: count})
        settings = StreamSettings.model_validate(
            {"store": self.store, **settings}, context={"GATEWAY_DATA_DIR": str(self.folder)}
        )
        node = Node(settings, observer, FakeClock(self.clock.now()) if paused else self.clock)
        self.resources.push_async_callback(node.kill)
        await node.start(takes_over)
        return node

    def advance(self, seconds):
        self.clock.advance(seconds)
        if self.redis:
            self.redis.eval(_AGE_KEYS, 0, round(seconds * 1000))

    def refuse_records(self):
        """Makes every write of a stream's records fail from now on."""
        if self.redis:
            self.redis.acl_setuser("default", enabled=True, commands=["-xadd"])
        else:
            with closing(sqlite3.connect(self.folder / "streams.db")) as db:
                db.execute("ALTER TABLE journal RENAME TO away")

    async def until(self, condition):
        """Waits for a condition while time passes."""
        return await until(condition, lambda: self.advance(0.1))


class Node:
    """One process's store and manager, which runs a `ManualJob` for each stream."""

    def __init__(self, settings, observer, clock):
        self.clock = clock
        self.store = Store(settings, observer, clock)
        self.manager = GenerationManager(self.store, observer)
        self.jobs, self.orphans, self.endings = {}, {}, []
        self._resources = AsyncExitStack()

    async def start(self, takes_over):
        self._resources.push_async_callback(self.store.aclose)
        await self.store.start()
        recovering = self.manager.recovering(self._resume, lambda: takes_over)
        await self._resources.enter_async_context(recovering)

    async def kill(self):
        """Nothing more reaches the back end."""
        await self._resources.aclose()

    async def open(self, key="team", subject=None, model="m", **options):
        """Starts a stream, and gives its job."""
        job = ManualJob(StreamHost())
        options = self._options(StreamLabels(key, subject, model), host=job.host, **options)
        job.log = await self.manager.start(job, options, ExitStack())
        self.jobs[job.log.id] = job
        await job.has_begun.wait()
        return job

    async def finished(self, text="Hi", **options):
        """The id of a stream that has run to its end."""
        job = await self.open(**options)
        job.say(text)
        await job.finish()
        return job.log.id

    def _options(self, labels, **options):
        owner = Owner(f"{labels.key}/{labels.subject}", key_name=labels.key)
        usual = owner, Limits(), 330, Retention(330), [], None, 0, {}, StreamActivity(labels)
        on_end = lambda *ended: self.endings.append(ended)  # noqa: E731
        return StreamOptions(*usual, spec=b"the request", on_end=on_end)._replace(**options)

    async def _resume(self, orphan):
        job = ManualJob(orphan.host)
        job.log = orphan.stream.log
        options = self._options(StreamLabels("team"), activity=orphan.stream.activity)
        self.manager.resume(orphan, job, options, ExitStack())
        self.jobs[orphan.id], self.orphans[orphan.id] = job, orphan


class ManualJob:
    """A job that does what the test tells it to."""

    def __init__(self, host):
        self.host = host
        self.has_begun, self.was_cancelled = asyncio.Event(), False
        self.may_end = asyncio.Event()

    def say(self, *texts):
        self._emit([{"type": "delta", "content": text} for text in texts])

    async def stored(self):
        await until(lambda: not self.log.withheld)

    async def finish(self):
        await self.has_begun.wait()
        self.may_end.set()
        while not self.log.ended or self.log.withheld:  # noqa: ASYNC110
            await asyncio.sleep(0.001)

    async def run(self, emit):
        self._emit = emit
        self.has_begun.set()
        try:
            await self.may_end.wait()
        except asyncio.CancelledError:
            self.was_cancelled = True
            raise
        return {"type": "done", "finishReason": "stop"}

    def stopped(self):
        return {"type": "done", "finishReason": "cancelled"}

    def failed(self, error):
        return {"type": "error", **error.failure()}

    def summary(self):
        return JobSummary("p", "m", [], None, None)


async def until(condition, meanwhile=lambda: None):
    """`eventually`, for a test that shares its loop with what it is waiting for."""
    async with asyncio.timeout(15):
        while True:
            result = condition()
            if result := await result if asyncio.iscoroutine(result) else result:
                return result
            meanwhile()
            await asyncio.sleep(0.002)


async def read_all(reader):
    """The events that a reader gets until it is over."""
    taken = []

    def is_over():
        while batch := reader.take():
            taken.extend(batch)
        return reader.is_over

    await until(is_over)
    reader.close()
    return list(map(records.decode, taken))
