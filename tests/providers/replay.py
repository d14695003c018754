"""Bytes through a wire's framer, parser and the accumulator, with no socket."""

from dataclasses import dataclass

from gateway.model.errors import GatewayError
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.registry import ADAPTERS

LIMIT = 1 << 24


@dataclass
class Outcome:
    events: list
    finish: str  # the finish reason, or "error: <code>"
    calls: list
    invalid: list
    usage: dict | None
    blocks: list | None
    content: str
    model: str | None
    artifacts: dict
    stop_sequence: str | None
    billing: object

    def joined(self, kind):
        pieces = (event for event in self.events if event["type"] == kind)
        return "".join(event.get("content") or event["delta"] for event in pieces)


def replay(wire, *chunks, **options):
    accumulator = Accumulator(LIMIT, **options)
    parser = ADAPTERS[wire].parser(accumulator, LIMIT)
    try:
        for chunk in chunks:
            if not parser.complete:
                parser.feed(chunk)
        finish, blocks = parser.finish(), parser.blocks()
    except GatewayError as error:
        finish, blocks = f"error: {error.code}", None
    artifacts = {}
    parser.artifacts.add_to(artifacts)
    return Outcome(
        accumulator.take_events(),
        finish,
        accumulator.calls,
        accumulator.invalid_calls,
        accumulator.usage,
        blocks,
        accumulator.turn()["content"],
        accumulator.response_model,
        artifacts,
        parser.stop_sequence,
        accumulator.billing,
    )


def inputs(outcome):
    return [(call["name"], call["input"]) for call in outcome.calls]
