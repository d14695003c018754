"""A gateway is lost at every point of every kind of answer, and another finishes them all.

The lost one is only paused, so it wakes when its successor has the streams, and tries to go on.
"""

import asyncio
import json
import random
import re
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial

import httpx
import pytest

from gateway.config.loading import load_config
from gateway.service.service import Service
from gateway.streams import records
from gateway.streams.backends.base import LEASE_SECONDS
from gateway.streams.log import Reader
from gateway.web.app import app_for
from tests.agents.support import ToolServer, agent
from tests.support.client import of_type
from tests.support.clock import FakeClock
from tests.support.provider import Held, Raw, continued
from tests.support.servers import BASE_ENV
from tests.support.site import read_all, until
from tests.support.wires import WIRES, Answer, Call, render

pytestmark = pytest.mark.anyio

WORDS = ["alpha", "béta", "gamma,", "🦊", "delta.\n", '"quoted"', "epsilon", "ζήτα"]
TOOLS = [{"name": "weather", "parameters": {"type": "object"}}]


@dataclass
class Point:
    """One stream. Its first owner gets `frames` frames of the answer on trip number `trip`."""

    kind: str
    name: str
    answers: list[Answer]
    trip: int | None  # None for a stream that is lost while its tool runs
    frames: int = 0
    held: Held | None = None
    seen: list[bytes] = field(default_factory=list)

    def request(self, wire):
        if self.kind == "agent":
            return {"agent": "helper", "prompt": self.name}
        return {"model": f"{wire}/m", "prompt": self.name, "tools": TOOLS}

    def reply(self, request):
        trip = int(b"sunny" in request.raw or b"was interrupted" in request.raw)
        if trip == self.trip and self.held is None:
            self.held = Held(self.answers[trip], *[""] * (self.frames + 1)).resume(self.frames)
            return self.held
        return continued(self.answers[trip], request)


def answers_for(kind, name, text):
    call = Call(f"call_{name}", "weather", json.dumps({"city": name}, separators=(",", ":")))
    return {
        "text": [Answer(text)],
        "thinking": [Answer("So.", "Let me think.")],
        "call": [Answer("Looking.", calls=[call])],
        "agent": [Answer("Looking.", calls=[call]), Answer("It is so.")],
    }[kind]


def points_on(wire, text):
    def point(kind, trip, frames=0):
        name = f"at{len(points):02}"
        points.append(Point(kind, name, answers_for(kind, name, text), trip, frames))

    points = []
    for kind in "text", "thinking", "call", "agent":
        for trip, answer in enumerate(answers_for(kind, "at00", text)):
            for frames in range(len(render(wire, answer))):
                point(kind, trip, frames)
    point("agent", None)
    return points


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("cause", ["crash", pytest.param("deploy", marks=pytest.mark.slow)])
async def test_every_reader_gets_the_whole_answer_and_no_tool_runs_twice(
    site, provider, cleanup, write_config, wire, cause
):
    text = " ".join(random.Random(f"{wire} {cause}").sample(WORDS, 5))
    points = {point.name: point for point in points_on(wire, text)}
    in_tool = list(points.values())[-1]
    provider.script(lambda r: points[re.search(rb"at\d\d", r.raw)[0].decode()].reply(r))
    tool = cleanup.enter_context(ToolServer())
    tool_may_end = Held(None)
    cleanup.callback(tool_may_end.resume)

    def run_tool(request):
        if request.body["input"]["city"] == in_tool.name:
            in_tool.held = tool_may_end
            tool_may_end.orders.get()
        return Raw(b"sunny")

    tool.reply = run_tool
    toml = f'streams.store = "{site.store}"\nlimits.max_lag_seconds = 60\n{provider.section(wire)}'
    file = write_config(toml + tool.section() + agent(model=f"{wire}/m"))
    config = load_config(file, BASE_ENV | {"GATEWAY_DATA_DIR": str(site.folder)})

    async with AsyncExitStack() as running:
        owner = Service(config, FakeClock(site.clock.now()))
        await running.enter_async_context(owner.running())
        begin = partial(start, owner, app_for(owner))
        readers = await asyncio.gather(*(begin(p.request(wire)) for p in points.values()))
        await until(lambda: all(point.held for point in points.values()))
        await read_until_quiet(points.values(), readers)

        if cause == "deploy":
            await owner.drain(0)
        else:
            site.advance(LEASE_SECONDS + 1)
        successor = Service(config, site.clock)
        await running.enter_async_context(successor.running())
        reading = asyncio.gather(*(read_on(successor, point) for point in points.values()))
        await until(reading.done, lambda: site.advance(0.02))
        rest = reading.result()
        for point in points.values():
            point.held.resume()
        await until(lambda: all(not reader.take() and reader.is_over for reader in readers))

    for point, more in zip(points.values(), rest, strict=True):
        check(point, [*map(records.decode, point.seen), *more])
    texts_seen = {len(p.seen) for p in points.values() if p.kind == "text"}
    assert len(texts_seen) >= len(text.split())
    runs = Counter(request.body["input"]["city"] for request in tool.requests)
    assert runs == {point.name: 1 for point in points.values() if point.kind == "agent"}


async def start(service, app, request):
    transport = httpx.ASGITransport(app)
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        created = (await client.post("/v1/streams", json=request)).raise_for_status().json()
    return Reader(
        await service.find(await service.authenticate(None, None, "", None), created["id"])
    )


async def read_until_quiet(points, readers):
    quiet_turns = 0
    while quiet_turns < 10:
        await asyncio.sleep(0.005)
        quiet_turns += 1
        for point, reader in zip(points, readers, strict=True):
            if (batch := reader.take()) or reader.log.withheld or not point.held.orders.empty():
                point.seen += batch
                quiet_turns = 0


async def read_on(service, point):
    if records.decode(point.seen[-1])["type"] in ("done", "agent.completed"):
        return []  # some wires are whole before their last frame
    position = records.position_after(point.seen[-1].split()[1].decode())
    log = await service.find(await service.authenticate(None, None, "", None), position.stream_id)
    return await read_all(Reader(log, position.next_number))


def check(point, events):
    ending, where = events[-1], (point.kind, point.trip, point.frames, events)
    if point.kind == "agent":
        assert ending["type"] == "agent.completed", where
        turns = [m["content"] for m in ending["messages"] if m["role"] == "assistant"]
        assert turns == [answer.text for answer in point.answers], where
        assert "".join(e["delta"] for e in of_type("agent.trip.streaming", events)) == "".join(
            turns
        )
        return
    (answer,) = point.answers
    text = "".join(event["content"] for event in of_type("delta", events))
    assert (ending["type"], text) == ("done", answer.text), where
    assert ending["message"]["content"] == text, where
    calls = [call["input"] for call in ending["message"].get("toolCalls", ())]
    assert calls == [json.loads(call.arguments) for call in answer.calls], where
    assert len(of_type("tool-call", events)) == len(calls), where
