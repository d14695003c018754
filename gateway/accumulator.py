"""Fragments in; live events, whole calls and the assistant's turn out.

One accumulator serves every provider. A parser only reports what it saw and the vendor's key for
it; what starts a call, what continues one and what may be delivered is decided here. It knows no
wire format, socket or clock.

Pieces are appended to a buffer and parsed once, so the work is linear. No call is delivered before
`finish`, because arguments that parse may still be continued, and a provider may void its turn.
"""

import re
import secrets

from gateway import jsonio
from gateway.errors import Code, GatewayError
from gateway.events import InvalidCall, LiveEvent, Turn, Usage, WholeCall
from gateway.jsonio import JsonObject

# Below jsonio.MAX_DEPTH, so that any call we deliver is accepted when it returns in a history.
MAX_ARGUMENT_DEPTH = 100
MAX_CALLS = 1024

_JSON_MARKS = re.compile(rb'\\.|["{}]', re.DOTALL)


class Text:
    """Text that arrives in pieces, which may part between the halves of a surrogate pair."""

    __slots__ = ("_half", "utf8")

    def __init__(self) -> None:
        self.utf8 = bytearray()  # a list of short strings would take ten times the room
        self._half = ""

    def add(self, piece: str) -> str:
        """Keep `piece`, and return the whole characters that are new."""
        if not piece.isascii() or self._half:
            piece, self._half = self._half + piece, ""
            if "\ud800" <= piece[-1:] <= "\udbff":
                piece, self._half = piece[:-1], piece[-1]
            piece = jsonio.whole_characters(piece)
        self.utf8 += piece.encode()
        return piece

    def __str__(self) -> str:
        return self.utf8.decode()


class _BraceCounter:
    """Tells whether a growing text is a closed JSON object, reading each byte once."""

    def __init__(self) -> None:
        self._read = self._depth = 0
        self._opened = self._in_string = False

    def closed(self, text: bytearray) -> bool:
        end = self._read
        for found in _JSON_MARKS.finditer(text, self._read):
            mark, end = found[0], found.end()
            if mark == b'"':
                self._in_string = not self._in_string
            elif mark in b"{}" and not self._in_string:
                self._opened = True
                self._depth += 1 if mark == b"{" else -1
        self._read = max(end, len(text) - 1)  # the last byte may be half of an escape
        return self._opened and self._depth == 0


class Call:
    """A tool call in the making."""

    def __init__(self, provider_id: str | None) -> None:
        self.provider_id = provider_id
        self.id = ""  # settled when a client first hears of the call
        self.name = ""
        self.arguments = Text()
        self.metadata: JsonObject = {}
        self.closed = False  # the provider said that this call is complete
        self.fault: str | None = None  # why a parser knows it to be unusable
        self.input: JsonObject | None = None  # set only if the call is delivered
        self.bytes_sent = 0
        self._braces = _BraceCounter()

    @property
    def size(self) -> int:
        return len(self.arguments.utf8)

    def is_whole(self) -> bool:
        return self._braces.closed(self.arguments.utf8)

    def parse(self, interruption: str | None) -> JsonObject:
        """The call's input. Raises ValueError with the reason if it must not be delivered."""
        if self.fault or not self.name:
            raise ValueError(self.fault or "the call has no name")
        if interruption and not self.closed and not self.is_whole():
            raise ValueError(interruption)
        try:
            value = jsonio.loads(str(self.arguments).strip() or "null", MAX_ARGUMENT_DEPTH)
        except ValueError as error:
            raise ValueError(f"the arguments are not valid JSON: {error}") from None
        if not isinstance(value, dict | None):
            raise ValueError("the arguments are not a JSON object")
        return value or {}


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
        self._by_index: dict[int | None, Call] = {}
        self._by_provider_id: dict[str, Call] = {}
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
        call = self._continued_call(index, provider_id, name, arguments)
        if call is None:
            call = self.open_call(provider_id, name)
        elif name and not call.name:
            call.name = jsonio.whole_characters(name)
        if provider_id:
            call.provider_id = call.provider_id or provider_id
            self._by_provider_id[call.provider_id] = call
        self._by_index[index] = self._by_index[None] = call  # no index means the latest
        self.add_arguments(call, arguments)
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
            delta = piece if call.bytes_sent else str(call.arguments)
            call.bytes_sent = size
            call_id = call.id or self._settle_id(call)
            self._events.append(
                {"type": "tool-args", "callId": call_id, "name": call.name, "delta": delta}
            )

    def finish(self, *, interruption: str | None = None, void: str | None = None) -> None:
        """Sort the calls into `calls` and `invalid_calls`.

        After an `interruption`, empty arguments are cut short rather than `{}`. A `void` turn
        delivers no call at all. Each is the reason to report.
        """
        for call in self._open:
            call_id = call.id or self._settle_id(call)
            call.fault = void or call.fault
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

    def _continued_call(
        self, index: int | None, provider_id: str | None, name: str | None, arguments: str
    ) -> Call | None:
        """Servers reuse, rotate and omit both index and id, so the arguments have a say too."""
        at_index = self._by_index.get(index)
        if at_index and provider_id in (None, "", at_index.provider_id):
            call, same_keys = at_index, True
        elif known := self._by_provider_id.get(provider_id or ""):
            call, same_keys = known, at_index is not None
        elif at_index:
            call, same_keys = at_index, not at_index.provider_id
        else:
            return None
        if same_keys and not name:
            return call
        if name and call.name not in ("", name):
            return None
        start = arguments.lstrip()[:1]
        if call.is_whole():
            return None if start == "{" or (name and not same_keys) else call
        # Under a new key, a second name begins a call unless the arguments are plainly midway.
        is_midway = call.size and start not in ("", "{")
        return call if same_keys or is_midway or not (name and call.name) else None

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
