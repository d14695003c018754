"""The job that a stream runs, and how another process goes on with it.

A job is one completion, or an agent's loop of them. It writes two things, in one order: events,
which readers get, and checkpoints, which only a successor gets. The store always holds a prefix of
that sequence. When the stream's process is lost, the successor builds the job again from the stored
request, and gives it that prefix as a `Recovery`.
"""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Literal, NamedTuple, Protocol

from gateway.model.errors import GatewayError
from gateway.model.events import Emit, Ending, Event
from gateway.model.ledger import Ledger
from gateway.util.jsonio import JsonObject


class JobSummary(NamedTuple):
    """What the observer is told about a job that has ended."""

    provider: str  # who answered, or who was tried last
    model: str
    ledger: Ledger
    first_token_seconds: float | None
    provider_request_id: str | None
    agent: str | None = None


class Job(Protocol):
    """The work behind one stream.

    It never emits its own ending. It returns or raises, so that there is exactly one.
    """

    async def run(self, emit: Emit) -> Ending: ...

    def stopped(self) -> Ending:
        """The ending for Stop. `run` has been cancelled, perhaps before it began."""

    def failed(self, error: GatewayError) -> Ending:
        """The ending for `error`, as things stand. It changes nothing, and may precede `run`."""

    def summary(self) -> JobSummary: ...


class Recovery(NamedTuple):
    """What a job's earlier owners stored, for the constructor of the job that goes on."""

    cause: Literal["deploy", "crash", "provider"]
    events: Sequence[Event]
    """The events in the log after `start`. Readers may have them, so none is emitted again."""
    checkpoints: Sequence[JsonObject] = ()


class Host:
    """A job's link to the stream that runs it. It is given to the job's constructor.

    This base class stores nothing and never waits, which suits a job that runs outside a stream.
    A job calls it only from within `run`. Once a stream has been handed over or lost, its host
    ignores further events and checkpoints, and cancels the job without asking it for an ending.
    """

    has_moved: bool = False
    """Whether the stream was handed over or lost, so that its job must write nothing more."""

    def checkpoint(self, entry: JsonObject) -> None:
        """Store `entry` for a successor, after all events so far and before any later one.

        It is encoded at once, so the caller may change it afterwards.
        """

    async def flush(self) -> None:
        """Wait until no successor can miss a checkpoint that has been made so far.

        An agent awaits this before it starts a tool. It raises `unavailable` if the store stays
        away, and returns at once for a stream that nobody could take over.
        """

    def step(self, *, needs_reader: bool = False) -> AbstractAsyncContextManager[None]:
        """Mark work that a handover would cut short: an agent's trip, or one call of a tool.

        Several steps can be open at once, but none is inside another. While the process drains, a
        stream that can move lets no step begin, and is handed over as soon as one is waiting and
        none is open. With `needs_reader`, the step also waits while nobody reads the stream,
        unless that is a background one.
        """
        return nullcontext()
