"""The recovery part of the soak: three replicas on Redis are killed, paused and replaced in turn.

Readers roam between the replicas, and each asks again when its answer has ended, so the number of
open streams stays the same. Every answer counts from its own number, so the provider can go on from
any point of it, and a word that is repeated, missing or another's shows at once.
"""

import asyncio
import random
import re
import signal
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import count, cycle, islice

import aiohttp
import click
import orjson
from aiohttp import web

from benchmarks.markdown import Check
from benchmarks.provider import LOOPBACK
from benchmarks.subjects import AUTHORIZATION, Server, Upstream, gateway, redis_url
from gateway.upstream.continuation import REPEAT_AND_GO_ON

REPLICAS = 3
WORDS = 100
WORD_SECONDS = 0.1
PAUSE_SECONDS = 16  # longer than a lease
BETWEEN_FAULTS_SECONDS = 18  # so that each pause of an answer has one cause
SILENCE_SECONDS = 3  # three heartbeats, after which a reader looks for another replica
GIVE_UP_SECONDS = 90
LONGEST_PAUSE_SECONDS = {"kill": 20, "pause": 20, "handover": 2}


def _words(number: int) -> list[str]:
    return [f" w{number}-{place}" for place in range(WORDS)]


class _Provider:
    """Speaks OpenAI's chat format, and goes on from a text when it is asked to."""

    def __init__(self) -> None:
        self.url = ""
        self.requests = self.output_words = self.input_words = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._answer)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0)
        await runner.setup()
        await web.TCPSite(runner, LOOPBACK, 0, backlog=1024).start()
        self.url = f"http://{LOOPBACK}:{runner.addresses[0][1]}"
        try:
            yield
        finally:
            await runner.cleanup()

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        question, *later = (message["content"] for message in (await request.json())["messages"])
        written = later[0] if later else ""
        quote = later[-1].partition(REPEAT_AND_GO_ON)[2] if later else ""
        self.requests += 1
        self.input_words += sum(len(text.split()) for text in later)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        with suppress(ConnectionError):
            await response.prepare(request)
            for word in (
                re.findall(r"\s*\S+", quote) + _words(int(question))[len(written.split()) :]
            ):
                await response.write(_frame({"content": word}))
                self.output_words += 1
                await asyncio.sleep(WORD_SECONDS)
            await response.write(_frame({}, "stop") + b"data: [DONE]\n\n")
        return response


def _frame(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return b"data: %b\n\n" % orjson.dumps({"choices": [choice]})


@dataclass
class _Answer:
    """What one reader has made of one stream."""

    number: int
    text: str = ""
    last_id: str = ""
    ending: dict[str, object] | None = None
    heard_at: float | None = None
    pauses: list[tuple[float, float]] = field(default_factory=list)  # when each began and ended

    @property
    def is_whole(self) -> bool:
        whole = {"role": "assistant", "content": "".join(_words(self.number))}
        return self.text == whole["content"] and (self.ending or {}).get("message") == whole

    @property
    def is_wrong(self) -> bool:
        """Whether it has words that it should not have, or passes for whole without being so."""
        is_done = (self.ending or {}).get("type") == "done"
        is_prefix = "".join(_words(self.number)).startswith(self.text)
        return not is_prefix or (is_done and not self.is_whole)

    def take(self, frame: bytes) -> None:
        fields = dict(line.partition(b": ")[::2] for line in frame.splitlines())
        if b"data" not in fields:
            return
        event, now = orjson.loads(fields[b"data"]), time.monotonic()
        self.last_id = fields[b"id"].decode()
        if self.heard_at and now - self.heard_at > 2 * WORD_SECONDS:
            self.pauses.append((self.heard_at, now))
        self.heard_at = now
        if event["type"] == "delta":
            self.text += event["content"]
        elif self.last_id.endswith(".end"):
            self.ending = event


class _Cluster:
    """The replicas, and which of them a load balancer would send a request to."""

    def __init__(self, upstream: Upstream, store: str, stack: AsyncExitStack) -> None:
        self.ready: list[Server] = []
        self.all: list[Server] = []
        self.faults: list[tuple[float, str]] = []
        self._upstream, self._store, self._stack = upstream, store, stack

    async def add(self) -> None:
        starting = gateway(self._upstream, self._store, "recovery.toml")
        self.all.append(replica := await self._stack.enter_async_context(starting))
        self.ready.append(replica)

    async def break_oldest(self, fault: str) -> None:
        process = (replica := self.ready.pop(0)).tree.root
        self.faults.append((time.monotonic(), fault))
        click.echo(f"{fault}: port {replica.port}", err=True)
        if fault == "pause":
            process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(PAUSE_SECONDS)
            process.send_signal(signal.SIGCONT)
            self.ready.append(replica)
        else:
            process.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGTERM)
            await asyncio.sleep(LONGEST_PAUSE_SECONDS["handover"])  # a start takes their core
            await self.add()

    def fault_before(self, moment: float) -> str | None:
        return next((fault for began, fault in reversed(self.faults) if began <= moment), None)


async def run(streams: int, faults: int) -> list[Check]:
    provider, answers, numbers = _Provider(), [], count()
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(provider.running())
        store = await stack.enter_async_context(redis_url())
        cluster = _Cluster(Upstream(provider.url), store, stack)
        for _ in range(REPLICAS):
            await cluster.add()
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(sock_read=SILENCE_SECONDS),
            headers=AUTHORIZATION,
        )
        await stack.enter_async_context(session)
        breaking = asyncio.create_task(_break_in_turn(cluster, faults))

        async def keep_reading(rng: random.Random) -> None:
            await asyncio.sleep(rng.uniform(0, WORDS * WORD_SECONDS))
            while not breaking.done():
                answers.append(answer := _Answer(next(numbers)))
                with suppress(TimeoutError):
                    async with asyncio.timeout(GIVE_UP_SECONDS):
                        await _roam(session, cluster, answer, rng)

        await asyncio.gather(breaking, *(keep_reading(random.Random(n)) for n in range(streams)))
        tracebacks = sum(replica.tree.tracebacks() for replica in cluster.all)
    return [
        *_check_answers(answers, provider),
        *_check_pauses(answers, cluster),
        Check("No traceback in the logs", f"{tracebacks:,} found", not tracebacks),
    ]


async def _break_in_turn(cluster: _Cluster, faults: int) -> None:
    await asyncio.sleep(WORDS * WORD_SECONDS)
    for fault in islice(cycle(LONGEST_PAUSE_SECONDS), faults):
        await asyncio.gather(cluster.break_oldest(fault), asyncio.sleep(BETWEEN_FAULTS_SECONDS))


async def _roam(
    session: aiohttp.ClientSession, cluster: _Cluster, answer: _Answer, rng: random.Random
) -> None:
    """Reads an answer to its ending, from another replica every few seconds or after a failure."""
    request = {"model": "openai-chat/m", "prompt": str(answer.number)}
    while not answer.ending:
        headers = {"idempotency-key": f"recovery-{answer.number:016}"}
        headers |= {"last-event-id": answer.last_id} if answer.last_id else {}
        url = f"http://{LOOPBACK}:{rng.choice(cluster.ready).port}/v1/stream"
        with suppress(TimeoutError, aiohttp.ClientError):
            async with (
                asyncio.timeout(rng.uniform(2, 12)),
                session.post(url, json=request, headers=headers, raise_for_status=True) as response,
            ):
                while (frame := await response.content.readuntil(b"\n\n")).endswith(b"\n\n"):
                    answer.take(frame)
        await asyncio.sleep(0.05)


def _check_answers(answers: Sequence[_Answer], provider: _Provider) -> Iterator[Check]:
    broken = [answer for answer in answers if not answer.is_whole]
    for ending, times in Counter(str((a.ending or {}).get("message")) for a in broken).most_common(
        5
    ):
        click.echo(f"not whole, {times:,} times: {ending[:200]}", err=True)
    seen = f"{len(answers) - len(broken):,} of {len(answers):,}"
    yield Check("At least 99% ended whole", seen, len(broken) <= len(answers) / 100)
    wrong = sum(answer.is_wrong for answer in answers)
    yield Check("None was wrong", f"{wrong:,} of {len(answers):,}", not wrong)
    recoveries, needed = provider.requests - len(answers), len(answers) * WORDS
    extra = provider.output_words - needed
    seen = (
        f"{recoveries:,} requests more, each with its prompt again, and in all "
        f"{provider.input_words:,} more words in and {extra:,} out ({extra / needed:.1%})"
    )
    yield Check("Answers were taken over; the extra that was paid", seen, recoveries > 0)


def _check_pauses(answers: Sequence[_Answer], cluster: _Cluster) -> Iterator[Check]:
    longest = dict.fromkeys((fault for _, fault in cluster.faults), 0.0)
    for began, ended in (pause for answer in answers for pause in answer.pauses):
        if fault := cluster.fault_before(min(ended, began + SILENCE_SECONDS)):
            longest[fault] = max(longest[fault], ended - began)
    for fault, seconds in longest.items():
        limit = LONGEST_PAUSE_SECONDS[fault]
        yield Check(
            f"Silent for at most {limit} s after a {fault}", f"{seconds:.1f} s", seconds <= limit
        )
