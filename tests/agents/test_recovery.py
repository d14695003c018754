"""A run loses its process after each thing that it stores, and a successor goes on with it."""

import asyncio
import json
from collections import Counter
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import pytest

from gateway import ToolContext
from gateway.agents.run import start_run
from gateway.agents.run_context import AgentServices
from gateway.agents.tools.function import tool_sections
from gateway.agents.tools.registry import ToolRegistry
from gateway.auth.block_signing import BlockSigner
from gateway.auth.callers import LOCAL, Authenticator
from gateway.billing.account import BillingContext
from gateway.config.loading import load_config
from gateway.model.agent_run_state import with_progress
from gateway.model.errors import Code, GatewayError
from gateway.model.event_kinds import KINDS
from gateway.model.job import Host, Recovery
from gateway.model.request import Request
from gateway.storage.key_value import MemoryKeyValueStore
from gateway.telemetry.observer import Observer
from gateway.upstream.routing import Router
from gateway.util.clock import SYSTEM_CLOCK
from tests.agents.support import QUESTION, agent, results_of
from tests.support.client import of_type, text_of
from tests.support.provider import PROVIDER_KEY, continued
from tests.support.wires import WIRES, Answer, Call

INTERRUPTED = "the tool was interrupted, and its outcome is not known; it was not run again"
GONE = GatewayError(Code.UNAVAILABLE, "gone")
LOOKS = Answer("I will look.", "Hm.", [Call("call_1", "pay", "{}"), Call("call_2", "look", "{}")])
DELEGATES = Answer("I will ask.", calls=[Call("call_0", "inner", '{"prompt":"Go."}')])
ANSWERS = Answer("It is 🦊 done.")


class Owner(Host):
    """One process's hold on a stream. It is lost once it has stored `room` entries."""

    def __init__(self, stored, room):
        self.stored, self.room = stored, room
        self.flushed = self.open_steps = 0
        self.has_reader, self.is_waiting = asyncio.Event(), asyncio.Event()
        self.has_reader.set()
        self.is_draining = False

    def emit(self, events):
        for event in events:
            self._store("event", event)

    def checkpoint(self, entry):
        self._store("checkpoint", entry)

    async def flush(self):
        await self._unless_moved()
        self.flushed = len(self.stored)

    @asynccontextmanager
    async def step(self, *, needs_reader=False):
        if needs_reader and not self.has_reader.is_set():
            self.is_waiting.set()
            await self.has_reader.wait()
        while self.is_draining and self.open_steps:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        if self.is_draining:
            self._move()
        await self._unless_moved()
        self.open_steps += 1
        try:
            yield
        finally:
            self.open_steps -= 1

    def _store(self, kind, entry):
        if self.room == 0:
            self.on_full()
        self.room -= 1
        if not self.has_moved:
            self.stored.append((kind, json.loads(json.dumps(entry))))

    def on_full(self):
        self._move()

    def _move(self):
        if not self.has_moved:
            self.has_moved = True
            self.task.cancel()

    async def _unless_moved(self):
        if self.has_moved:
            await asyncio.Event().wait()


class DrainingOwner(Owner):
    """It gets SIGTERM once it has stored `room` entries, and hands over between two steps."""

    def on_full(self):
        self.is_draining = True


class Stream:
    """One stream's store, and the owners that it has in turn."""

    def __init__(self, world, as_model=False, **request):
        self.world, self.as_model, self.stored = world, as_model, []
        self.request = Request.model_validate({"agent": "helper", "messages": [QUESTION]} | request)
        self.owner = None

    def entries(self, kind):
        return [entry for its_kind, entry in self.stored if its_kind == kind]

    def job(self, owner=None):
        recovery = Recovery("crash", self.entries("event"), self.entries("checkpoint"))
        return start_run(
            self.world.services,
            self.request,
            self.world.caller,
            BillingContext(),
            frozenset(KINDS),
            host=owner,
            recovery=recovery if self.owner else None,
            as_model=self.as_model,
        )

    async def run(self, room=-1, kind=Owner):
        """Give the ending, or None if the owner is lost first."""
        job = self.job(owner := kind(self.stored, room))
        self.owner = self.world.owner = owner
        owner.task = asyncio.create_task(job.run(owner.emit))
        with suppress(asyncio.CancelledError):
            ending = await owner.task
            return None if owner.has_moved else ending


class World:
    """What outlives a process: the provider, the key-value store, and what the tools have done."""

    def __init__(self, config_of):
        self.runs = Counter()

        async def pay(context: ToolContext):
            flushed = (entry for _, entry in self.owner.stored[: self.owner.flushed])
            assert {"type": "call", "runId": context.run_id, "callId": context.call_id} in flushed
            self.runs["pay"] += 1
            return "paid"

        async def look():
            self.runs["look"] += 1
            return "seen"

        config = config_of({"tools": tool_sections([pay, look])})
        self.caller = Authenticator(config).caller_for(LOCAL)
        self.services = AgentServices(
            config.agents,
            ToolRegistry(config.agents, config.tools),
            Router(config.providers, config.models, config.limits, BlockSigner(None)),
            Observer(),
            MemoryKeyValueStore(2**20, print, SYSTEM_CLOCK),
        )


def model(request):
    """Answers from the request alone, so that it does not matter who asks or how often."""
    if any(result in request.raw for result in (b"seen", b"done.")):
        return continued(ANSWERS, request)
    answer = DELEGATES if b'"inner"' in request.raw else LOOKS
    # It thinks again after a prefill too, since the provider remembers that the call had thinking.
    return replace(continued(answer, request), reasoning=answer.reasoning)


@pytest.fixture
def play(provider, write_config):
    """`play(scenario)` runs it in a world whose agent `helper` has the tools `pay` and `look`."""

    def run(scenario, wire="anthropic", *, nested=False, settings=""):
        toml = provider.section(wire) + f"[tools.look]\nidempotent = true\n{settings}"
        toml += agent("inner" if nested else "helper", model=f"{wire}/m", tools=["pay", "look"])
        toml += agent(model=f"{wire}/m", tools=["inner"]) if nested else ""
        env = {"PROVIDER_KEY": PROVIDER_KEY}
        world = World(lambda in_code: load_config(write_config(toml), env, in_code))
        provider.script(model)

        async def main():
            try:
                await scenario(world)
            finally:
                await world.services.router.aclose()

        asyncio.run(main())

    return run


async def cuts(world, new_stream, kind=Owner):
    """Yield a stream for each point at which its first owner can be lost."""
    for room in range(1000):
        world.runs.clear()
        stream = await new_stream()
        if await stream.run(room, kind):
            assert room > 5
            return
        yield stream


def plain(world, **options):
    async def new_stream():
        return Stream(world, **options)

    return new_stream


def assert_whole(stream, ending, texts):
    """The deltas add up to the turns, and nothing that happens once is reported twice."""
    events, root = stream.entries("event"), ending["runId"]
    turns = [message["content"] for message in ending["messages"] if message["role"] == "assistant"]
    assert (ending["finishReason"], turns) == ("stop", texts)
    deltas = [e for e in of_type("agent.trip.streaming", events) if e["runId"] == root]
    written = [
        "".join(e["delta"] for e in deltas if e["tripIndex"] == n) for n in range(len(texts))
    ]
    assert written == texts

    kinds = Counter(event["type"] for event in events)
    results = kinds["agent.tool.called"] + kinds["agent.tool.failed"]
    assert kinds["agent.trip.started"] == kinds["agent.trip.completed"]
    assert kinds["agent.tool.calling"] == results
    assert stream.world.runs["pay"] <= 1
    return kinds


@pytest.mark.parametrize("wire", WIRES)
def test_a_run_may_be_lost_after_anything_that_it_stores(play, wire):
    async def scenario(world):
        outcomes = set()
        async for stream in cuts(world, plain(world)):
            ending = await stream.run()

            kinds = assert_whole(stream, ending, [LOOKS.text, ANSWERS.text])
            assert (kinds["agent.starting"], kinds["agent.tool.calling"]) == (1, 2)
            paid, seen = (result["content"] for result in results_of(ending))
            assert seen == "seen"
            assert paid == INTERRUPTED or (paid, world.runs["pay"]) == ("paid", 1)
            outcomes.add((paid, world.runs["pay"], kinds["agent.trip.recovered"]))
            assert len(ending.get("attempts", ())) <= kinds["agent.trip.recovered"] <= 1
        assert {("paid", 1, 1), (INTERRUPTED, 1, 1)} <= outcomes

    play(scenario, wire)


def test_a_nested_run_goes_on_where_it_was_through_two_losses(play):
    async def scenario(world):
        async for stream in cuts(world, plain(world)):
            ending = await stream.run(7) or await stream.run()

            kinds = assert_whole(stream, ending, [DELEGATES.text, ANSWERS.text])
            assert (kinds["agent.starting"], kinds["agent.trip.started"]) == (2, 4)
            assert [result["content"] for result in results_of(ending)] == [ANSWERS.text]

    play(scenario, nested=True)


@pytest.mark.parametrize("nested", [False, True])
def test_a_handover_between_steps_costs_nothing(play, provider, nested):
    async def scenario(world):
        whole = await Stream(world).run()
        trips = len(provider.requests)
        provider.requests.clear()
        async for stream in cuts(world, plain(world), DrainingOwner):
            ending = await stream.run()

            assert ending | {"runId": "", "rootRunId": ""} == whole | {"runId": "", "rootRunId": ""}
            assert (len(provider.requests), world.runs) == (trips, {"pay": 1, "look": 1})
            assert of_type("agent.trip.recovered", stream.entries("event"))
            provider.requests.clear()

    play(scenario, nested=nested)


def test_an_agent_that_answers_as_a_model_writes_its_text_once(play):
    async def scenario(world):
        async for stream in cuts(world, plain(world, as_model=True)):
            await stream.run(3) or await stream.run()

            events = stream.entries("event")
            assert text_of(events) == f"{LOOKS.text}\n\n{ANSWERS.text}"
            assert {event["type"] for event in events} <= {"delta", "reasoning", "recovered"}
            assert world.runs["pay"] <= 1

    play(scenario)


def test_an_approval_is_asked_for_once_and_its_tool_runs_at_most_once(play):
    async def scenario(world):
        def decided(asked):
            (waiting,) = (
                call for call in asked["messages"][0]["toolCalls"] if call["name"] == "pay"
            )
            approvals = [{"callId": waiting["id"], "approved": True}]
            return Stream(world, messages=[QUESTION, *asked["messages"]], approvals=approvals)

        async for stream in cuts(world, plain(world)):
            asked = await stream.run()
            assert len(of_type("agent.tool.approval", stream.entries("event"))) == 1
            assert (asked["finishReason"], world.runs["pay"]) == ("approval", 0)
            assert results_of(await decided(asked).run())[0]["content"] == "paid"

        async def approved():
            return decided(await Stream(world).run())

        async for stream in cuts(world, approved):
            ending = await stream.run()
            assert_whole(stream, ending, [ANSWERS.text])
            repeat = await Stream(
                world, **stream.request.model_dump(by_alias=True, exclude_unset=True)
            ).run()
            assert results_of(repeat) == results_of(ending)
            (paid,) = (result["content"] for result in results_of(ending))
            assert paid == INTERRUPTED or (paid, world.runs["pay"]) == ("paid", 1)
            assert world.runs["pay"] <= 1

    play(scenario, settings="[tools.pay]\nneeds_approval = true")


def test_what_was_finished_is_in_the_ending_of_a_run_that_cannot_go_on(play):
    async def scenario(world):
        async for stream in cuts(world, plain(world)):
            events, checkpoints = stream.entries("event"), stream.entries("checkpoint")
            lost = {"type": "agent.error", **GONE.failure(), "messages": []}

            failed, stopped = stream.job().failed(GONE), stream.job().stopped()

            assert failed["messages"] == with_progress(lost, checkpoints)["messages"]
            turns = [message for message in failed["messages"] if message["role"] == "assistant"]
            assert len(turns) >= len(of_type("agent.trip.completed", events))
            results = {result["callId"]: result["content"] for result in results_of(failed)}
            assert results.keys() == {c["id"] for turn in turns for c in turn.get("toolCalls", ())}
            for called in of_type("agent.tool.called", events):
                assert results[called["callId"]] == called["output"]
            assert not world.runs["pay"] or "was started" not in results["call_1"]

            written = "".join(event["delta"] for event in of_type("agent.trip.streaming", events))
            said = (m["content"] for m in stopped["messages"] if m["role"] == "assistant")
            assert "".join(said) == written
            assert results_of(stopped) == results_of(failed)

    play(scenario)


@pytest.mark.parametrize("nested", [False, True])
def test_no_tool_starts_while_nobody_reads(play, provider, nested):
    async def scenario(world):
        stream = Stream(world)
        running = asyncio.create_task(stream.run())
        await asyncio.sleep(0)
        stream.owner.has_reader.clear()

        await stream.owner.is_waiting.wait()
        assert (world.runs, len(provider.requests)) == ({}, 1)

        stream.owner.has_reader.set()
        assert (await running)["finishReason"] == "stop"
        assert world.runs == {"pay": 1, "look": 1}

    play(scenario, nested=nested)
