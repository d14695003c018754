"""A request's history, made ready for one provider.

Blocks go back only to their origin; any other provider gets the turn rebuilt from its text and
calls. The same history always gives the same result, which signatures and prompt caches rely on.
"""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from gateway.core import jsonio
from gateway.core.errors import invalid
from gateway.core.jsonio import JsonObject
from gateway.core.messages import AssistantMessage, Blocks, SystemMessage, ToolMessage, UserMessage
from gateway.core.request import Request

STOPPED = "(stopped)"
"""Stands in for the reply to tool results that never came."""


@dataclass
class Exchange:
    """A tool call and its result."""

    id: str
    name: str
    input: JsonObject
    metadata: JsonObject
    result: str = ""
    failed: bool = False

    @property
    def result_text(self) -> str:
        """For wires that have no error flag."""
        return f"Error: {self.result}" if self.failed else self.result


class PastTurn(NamedTuple):
    text: str
    exchanges: list[Exchange]
    blocks: list[JsonObject]


class Conversation(NamedTuple):
    system: str
    turns: list[UserMessage | PastTurn]

    def with_a_reply_to_each_result(self) -> "Conversation":
        """Stop can leave a user's message right after a result, which some models refuse."""
        turns = self.turns[:1]
        for before, turn in pairwise(self.turns):
            after_results = isinstance(before, PastTurn) and before.exchanges
            if after_results and isinstance(turn, UserMessage):
                turns.append(PastTurn(STOPPED, [], []))
            turns.append(turn)
        return self._replace(turns=turns)


def prepare(request: Request, origin: str, call_id_pattern: re.Pattern[str]) -> Conversation:
    system = [request.system or ""]
    turns: list[UserMessage | PastTurn] = []
    exchanges: dict[str, Exchange] = {}
    for position, message in enumerate(request.history):
        match message:
            case SystemMessage():
                system.append(message.content)
            case UserMessage() if message.content:
                turns.append(message)
            case ToolMessage():
                exchange = exchanges[message.call_id]
                exchange.result, exchange.failed = message.text, message.is_error
            case AssistantMessage():
                turn = _assistant_turn(message, origin, position)
                for exchange in turn.exchanges:
                    call_id = exchange.id
                    fits = call_id_pattern.fullmatch(call_id) and call_id not in exchanges
                    if not fits and not turn.blocks:
                        exchange.id = _portable_id(call_id, position)
                    exchanges[call_id] = exchange
                if turn.text or turn.exchanges or turn.blocks:
                    turns.append(turn)
    if not any(isinstance(turn, UserMessage) for turn in turns):
        turns.insert(0, UserMessage(role="user", content="(start)"))
    return Conversation("\n\n".join(filter(str.strip, system)), turns)


def open_blocks(blocks: Blocks, position: int) -> list[JsonObject]:
    try:
        items = jsonio.loads(blocks.data)
    except ValueError:
        items = None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise invalid(("messages", position, "blocks"), "send it back as it came, or leave it out")
    return items


def alternate(turns: Iterable[tuple[str, list[JsonObject]]], key: str) -> list[JsonObject]:
    """Messages from (role, parts) pairs, with neighbours of one role merged."""
    messages: list[JsonObject] = []
    for role, parts in turns:
        if messages and messages[-1]["role"] == role:
            messages[-1][key].extend(parts)
        elif parts:
            messages.append({"role": role, key: list(parts)})
    return messages


def _assistant_turn(message: AssistantMessage, origin: str, position: int) -> PastTurn:
    exchanges = []
    for call in message.tool_calls:
        metadata = call.provider_metadata or {}
        own_metadata = metadata if metadata.get("origin") == origin else {}
        exchanges.append(Exchange(call.id, call.name, call.input, own_metadata))
    blocks = message.blocks
    own_blocks = open_blocks(blocks, position) if blocks and blocks.origin == origin else []
    return PastTurn(message.content if message.content.strip() else "", exchanges, own_blocks)


def _portable_id(call_id: str, position: int) -> str:
    """Nine letters and digits, which Mistral demands and every other provider accepts."""
    return hashlib.sha256(f"{position}:{call_id}".encode()).hexdigest()[:9]
