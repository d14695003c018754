"""What a run is given, besides its request."""

from typing import NamedTuple

from gateway.agents.budget import OutputBudget
from gateway.agents.toolbox import Toolbox
from gateway.completion.routing import Router
from gateway.config.agents import AgentSettings
from gateway.core.kinds import EventTypes
from gateway.core.ledger import Ledger
from gateway.core.shelf import Shelf
from gateway.core.tab import Payer
from gateway.telemetry.observer import Observer


class Runtime(NamedTuple):
    """What all runs share."""

    agents: dict[str, AgentSettings]
    toolbox: Toolbox
    router: Router
    observer: Observer
    shelf: Shelf


class Scope(NamedTuple):
    """What a run is given by whoever starts it: a client, or a call in another run."""

    event_types: EventTypes
    budget: OutputBudget
    ledger: Ledger  # the whole stream's, which nested runs add to
    caller_id: str
    subject: str | None
    context: str | None  # about that user, for the system prompt of every run
    payer: Payer
    root_run_id: str | None = None
    origin: dict[str, str] = {}
