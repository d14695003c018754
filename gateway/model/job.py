"""What a stream runs: one completion, or an agent's loop of them."""

from typing import NamedTuple, Protocol

from gateway.model.errors import GatewayError
from gateway.model.events import Emit, Ending
from gateway.model.ledger import Ledger


class JobSummary(NamedTuple):
    """What the observer is told about a job that has ended."""

    provider: str  # who answered, or who was tried last
    model: str
    ledger: Ledger
    first_token_seconds: float | None
    provider_request_id: str | None
    agent: str | None = None


class Job(Protocol):
    """A job never emits its own ending. It returns or raises, so there is exactly one."""

    async def run(self, emit: Emit) -> Ending: ...

    def stopped(self) -> Ending:
        """The ending for Stop. `run` has been cancelled, perhaps before it began."""

    def failed(self, error: GatewayError) -> Ending:
        """The ending for `error`, as things stand. It changes nothing, and may precede `run`."""

    def summary(self) -> JobSummary: ...
