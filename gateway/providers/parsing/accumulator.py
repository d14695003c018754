"""Fragments in; live events, whole calls and the assistant's turn out.

One accumulator serves every provider. A parser only reports what it saw and the vendor's key for
it; what starts a call, what continues one and what may be delivered is decided here. It knows no
wire format, socket or clock.

Pieces are appended to a buffer and parsed once, so the work is linear. No call is delivered before
`finish`, because arguments that parse may still be continued, and a provider may void its turn.
"""

import secrets

from gateway.core import jsonio
from gateway.core.errors import Code, GatewayError
from gateway.core.events import InvalidCall, LiveEvent, Turn, Usage, WholeCall
from gateway.providers.parsing.calls import Call, CallIndex, Text

MAX_CALLS = 1024


class Accumulator:
    def __init__(self, max_arguments_bytes: int, used_ids: frozenset[str] = frozenset()) -> None:
        """`used_ids` are the call ids of earlier turns: some servers count from 0 in each."""
        self.usage: Usage | None = None
        self.reasoning = Text()
        self.calls: list[WholeCall] = []
        self.invalid_calls: list[InvalidCall] = []
        self._max_arguments_bytes = max_arguments_bytes
        self._used_ids = used_ids
        self._events: list[LiveEvent] = []
        self._text = Text()
        self._open: list[Call] = []
        self._index = CallIndex()
        self._ids: set[str] = set()

    @property
    def has_text(self) -> bool:
        return bool(str(self._text).strip())

    def take_events(self) -> list[LiveEvent]:
        events, self._events = self._events, []
        return events

    def add_text(self, piece: str) -> None:
        if piece := self._text.add(piece):
            self._events.append({"type": "delta", "content": piece})

    def add_reasoning(self, piece: str) -> None:
        if piece := self.reasoning.add(piece):
            self._events.append({"type": "reasoning", "delta": piece})

    def set_usage(self, usage: Usage, *, live: bool = False) -> None:
        self.usage = usage
        if live:
            self._events.append({"type": "usage", "usage": usage})

    def open_call(self, provider_id: str | None, name: str | None) -> Call:
        """For wires that say when a call begins."""
        if len(self._open) == MAX_CALLS:
            raise GatewayError(Code.LIMIT_EXCEEDED, f"the model made over {MAX_CALLS} tool calls")
        call = Call(provider_id)
        call.name = jsonio.whole_characters(name or "")
        self._open.append(call)
        return call

    def add_fragment(
        self, index: int | None, provider_id: str | None, name: str | None, arguments: str
    ) -> Call:
        """For wires that leave it to the reader to tell which call a fragment belongs to."""
        call = self._index.find(index, provider_id, name, arguments)
        if call is None:
            call = self.open_call(provider_id, name)
        elif name and name != call.name:
            call.name += jsonio.whole_characters(name)
        call.provider_id = call.provider_id or provider_id
        self._index.remember(call, index, len(self._open) - 1)
        if call.is_placeholder and arguments.lstrip().startswith("{"):
            call.forget_arguments()
        if not (name and call.repeats(arguments)):
            may_be_placeholder = arguments == "{}" and not call.size
            self.add_arguments(
                call, arguments, live=not (may_be_placeholder or call.is_placeholder)
            )
        return call

    def add_arguments(self, call: Call, piece: str, *, live: bool = True) -> None:
        piece = call.arguments.add(piece)
        size = len(call.arguments.utf8)
        if size > self._max_arguments_bytes:
            raise GatewayError(
                Code.LIMIT_EXCEEDED,
                f"a tool call's arguments are over {self._max_arguments_bytes} bytes "
                "(limits.max_arguments_bytes)",
            )
        if live and call.name and call.bytes_sent < size:  # held back until it has a name
            self._send_arguments(call, piece)

    def release_placeholders(self) -> None:
        """No real arguments came after them."""
        for call in self._open:
            if call.name and call.is_placeholder:
                self._send_arguments(call, "")

    def finish(self, *, interruption: str | None = None, void: str | None = None) -> None:
        """Sort the calls into `calls` and `invalid_calls`.

        After an `interruption`, empty arguments are cut short rather than `{}`. A `void` turn
        delivers no call at all. Each is the reason to report.
        """
        for call in self._open:
            call_id = call.id or self._settle_id(call)
            call.why_invalid = void or call.why_invalid
            try:
                call.input = call.parse(interruption)
            except ValueError as error:
                arguments, reason = str(call.arguments), str(error)
                self.invalid_calls.append(
                    InvalidCall(id=call_id, name=call.name, arguments=arguments, reason=reason)
                )
                continue
            whole = WholeCall(id=call_id, name=call.name, input=call.input)
            if call.metadata:
                whole["providerMetadata"] = call.metadata
            self.calls.append(whole)

    def turn(self) -> Turn:
        turn = Turn(role="assistant", content=str(self._text))
        if self.calls:
            turn["toolCalls"] = self.calls
        return turn

    def _send_arguments(self, call: Call, piece: str) -> None:
        delta = piece if call.bytes_sent else str(call.arguments)
        call.bytes_sent = len(call.arguments.utf8)
        call_id = call.id or self._settle_id(call)
        self._events.append(
            {"type": "tool-args", "callId": call_id, "name": call.name, "delta": delta}
        )

    def _settle_id(self, call: Call) -> str:
        call_id = jsonio.whole_characters(call.provider_id or "")
        if not call_id or call_id in self._ids or call_id in self._used_ids:
            call_id = f"call_{secrets.token_hex(12)}"
        call.id = call_id
        self._ids.add(call_id)
        return call_id


def count_usage(
    input_tokens: int | None,
    output_tokens: int | None,
    *,
    cached: int | None = None,
    cache_write: int | None = None,
    reasoning: int | None = None,
) -> Usage:
    """Providers leave out or null the counts that are zero."""
    tokens_in, tokens_out = max(0, int(input_tokens or 0)), max(0, int(output_tokens or 0))
    usage = Usage(input=tokens_in, output=tokens_out, total=tokens_in + tokens_out)
    if cached:
        usage["cachedTokens"] = int(cached)
    if cache_write:
        usage["cacheWriteTokens"] = int(cache_write)
    if reasoning:
        usage["reasoningTokens"] = int(reasoning)
    return usage
