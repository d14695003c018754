"""What a stream runs: one completion, or an agent's loop of them."""

from typing import NamedTuple, Protocol

from gateway.core.errors import GatewayError
from gateway.core.events import Emit, Ending, Usage


class Summary(NamedTuple):
    """What the log line of a stream says about its job."""

    provider: str
    model: str
    usage: Usage | None
    first_token_seconds: float | None
    provider_request_id: str | None
    failed_attempts: int
    agent: str | None = None


class Job(Protocol):
    """A job never emits its own ending. It returns or raises, so there is exactly one."""

    async def run(self, emit: Emit) -> Ending: ...

    def stopped(self) -> Ending:
        """The ending for Stop. `run` has been cancelled, perhaps before it began."""

    def failed(self, error: GatewayError) -> Ending:
        """The ending for `error`, as things stand. It changes nothing, and may precede `run`."""

    def summary(self) -> Summary: ...
