"""What a run is given, besides its request."""

from typing import NamedTuple

from gateway.agents.tools.registry import ToolRegistry
from gateway.billing.account import Payer
from gateway.config.agents import AgentSettings
from gateway.model.event_kinds import EventTypes
from gateway.model.events import Done, Usage
from gateway.model.ledger import Ledger, sum_usage
from gateway.storage.key_value import KeyValueStore
from gateway.telemetry.observer import Observer
from gateway.upstream.completion import SMALLEST_ANSWER
from gateway.upstream.routing import Router
from gateway.util import jsonio


class OutputAllowance:
    """What a run has used, and how many output tokens its caller's token still allows.

    Nested runs that go in parallel each get a share of what is left, so that together they cannot
    overspend it. Whatever one uses is also charged to every run above it.
    """

    def __init__(self, tokens: int | None, parent: "OutputAllowance | None" = None) -> None:
        self.usage: Usage | None = None
        self.left = tokens
        self._parent = parent
        # A token's own tiny `maxTokens` still gets its first trip. A tiny remainder gets none.
        self._is_remainder = parent is not None and tokens is not None

    @property
    def is_spent(self) -> bool:
        return self.left is not None and self._is_remainder and self.left < SMALLEST_ANSWER

    def share(self, nested_runs: int) -> int | None:
        """The tokens for each of them. One share stays here, to make use of their answers."""
        return None if self.left is None else self.left // (nested_runs + 1)

    def charge(self, usage: Usage | None, tokens: int) -> None:
        self.usage = sum_usage([self.usage, usage])
        if self.left is not None and tokens:
            self.left -= tokens
            self._is_remainder = True
        if self._parent:
            self._parent.charge(usage, tokens)


def output_tokens(done: Done) -> int:
    """The provider's count, or else the size of what it wrote: no token is less than a byte."""
    if (usage := done["usage"]) and usage["output"]:
        return usage["output"]
    return len(jsonio.dumps([done["message"], done.get("invalidToolCalls")]))


class AgentServices(NamedTuple):
    """What all runs share."""

    agents: dict[str, AgentSettings]
    tool_registry: ToolRegistry
    router: Router
    observer: Observer
    key_values: KeyValueStore


class RunContext(NamedTuple):
    """What a run is given by whoever starts it: a client, or a call in another run."""

    event_types: EventTypes
    allowance: OutputAllowance
    ledger: Ledger  # the whole stream's, which nested runs add to
    caller_id: str
    subject: str | None
    context: str | None  # about that user, for the system prompt of every run
    payer: Payer
    root_run_id: str | None = None
    origin: dict[str, str] = {}
