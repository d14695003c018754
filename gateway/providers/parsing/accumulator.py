"""Fragments in; live events, ordered parts, whole calls and the assistant's turn out.

One accumulator serves every provider, and knows no wire format, socket or clock. A parser reports
each fragment with the provider's key for it, such as a block's index. The accumulator finds the
part that the fragment continues, or begins one, appends the fragment there and queues an event,
which the caller collects with `take_events`. When the turn ends, `finish` parses each call once and
sorts it into `calls` or `invalid_calls`, and the parser renders `parts` in its provider's form.

However a provider cuts, orders or labels its fragments, these things stay true:

- The `delta` events, joined, are the turn's content. No event holds half a character.
- `parts` only grows, so a part keeps its id and its place. Streamed text is held in its part
  alone, and `answer` says where that stands in the whole.
- No call is delivered before `finish`, because arguments that parse may still be continued, and a
  provider may void its turn. Each call then lands in exactly one of the two lists.
- A call has one id from its first event on, which no other call in the conversation has.
- Events and calls carry the client's name for a tool, and parts the provider's.
- Time and memory are linear in what the provider sent.
"""

import secrets
from collections.abc import Hashable, Mapping
from types import MappingProxyType

from gateway.model.errors import Code, GatewayError
from gateway.model.events import InvalidCall, LiveEvent, Turn, Usage, WholeCall
from gateway.model.filters import NO_FILTERS
from gateway.providers.parsing.answer import Answer
from gateway.providers.parsing.calls import Call, CallIndex
from gateway.providers.parsing.output_filter import ArgumentsRedaction
from gateway.providers.parsing.parts import Parts, ReasoningPart, TextPart
from gateway.providers.parsing.rewriter import Rewriter
from gateway.providers.parsing.think_tags import ThinkTags, thinking_in
from gateway.providers.parsing.usage import BillingDetails
from gateway.util import jsonio

MAX_CALLS = 1024

_STANDARD_TIERS = ("standard", "default", "auto", "on_demand")


class Accumulator:
    """Collects the fragments of one turn."""

    def __init__(
        self,
        max_arguments_bytes: int,
        used_ids: frozenset[str] = frozenset(),
        *,
        tool_names: Mapping[str, str] = MappingProxyType({}),
        rewriter: Rewriter | None = None,
    ) -> None:
        """`used_ids` are the call ids of earlier turns: some servers count from 0 in each.

        `tool_names` maps a tool's name as the provider was sent it to the client's own name.
        """
        self.parts = Parts()
        self.answer = Answer()
        self.rewriter = rewriter
        self.redactor = rewriter.redactor if rewriter else NO_FILTERS.output
        self.usage: Usage | None = None
        self.billing = BillingDetails()
        self.response_model: str | None = None  # the model id that the provider reported
        self.calls: list[WholeCall] = []
        self.invalid_calls: list[InvalidCall] = []
        self._max_arguments_bytes = max_arguments_bytes
        self._used_ids = used_ids
        self._tool_names = tool_names
        self._events: list[LiveEvent] = []
        self._open: list[Call] = []
        self._index = CallIndex()
        self._ids: set[str] = set()
        self._tags = ThinkTags()
        self.tool_uses: dict[str, int] = {}  # of the provider's own tools, by name

    @property
    def text(self) -> str:
        """The answer as the client has it."""
        return self.rewriter.text if self.rewriter else str(self.answer)

    @property
    def tagged_thinking(self) -> str:
        """The thinking that opened the text in `<think>` tags, if any did."""
        return thinking_in(self.answer.preamble) if self._tags.found else ""

    def take_events(self) -> list[LiveEvent]:
        if self.rewriter:
            return self.rewriter.take_events()
        events, self._events = self._events, []
        return events

    def rewrite(self, rewriter: Rewriter) -> None:
        """Hand the queued events to the rewriter, which may raise."""
        events, self._events = self._events, []
        for event in events:
            rewriter.feed(event)

    def add_text(self, piece: str, key: Hashable = None) -> None:
        if piece == "":
            return
        part = self.parts.find(TextPart, key) or self.parts.open(TextPart(), key)
        piece = self.answer.add(part, piece)
        if not self._tags.in_answer:
            self._send_opening(piece, *self._tags.feed(piece))
        elif piece:
            self._events.append({"type": "delta", "content": piece})

    def add_reasoning(self, piece: str, key: Hashable = None, *, live: bool = True) -> None:
        if piece == "":
            return
        if not (self._tags.in_answer or self._tags.found):
            self.release_text()
            self._tags.in_answer = True  # this server sets thinking apart itself, so a tag is text
        part = self.parts.find(ReasoningPart, key) or self.parts.open(ReasoningPart(), key)
        if (piece := part.text.add(piece)) and live:
            self._events.append({"type": "reasoning", "delta": piece})

    def release_text(self) -> None:
        """Stream what was held back in case it began a tag."""
        self._send_opening("", *self._tags.release())

    def set_response_model(self, model: object) -> None:
        if model and isinstance(model, str):
            self.response_model = jsonio.whole_characters(model)

    def set_tier(self, name: object) -> None:
        """Record the service tier or speed that the provider says that it used."""
        if name and isinstance(name, str):
            self.billing.tier = None if name.lower() in _STANDARD_TIERS else name.lower()

    def set_usage(self, usage: Usage, *, live: bool = False) -> None:
        if self.tool_uses:
            usage["providerToolUses"] = self.tool_uses.copy()
        self.usage = usage
        if live:
            self._events.append({"type": "usage", "usage": usage})

    def count_use(self, name: str) -> None:
        self.set_uses(name, self.tool_uses.get(name, 0) + 1)

    def set_uses(self, name: str, count: object) -> None:
        """Replace our count of a tool's uses with the provider's own, which is what it bills."""
        if not isinstance(count, int) or count < 0 or count == self.tool_uses.get(name, 0):
            return
        self.tool_uses[name] = count
        if not count:
            del self.tool_uses[name]
        if self.usage:
            usage = self.usage.copy()  # an event may hold the old one
            usage.pop("providerToolUses", None)
            self.set_usage(usage)

    def send(self, event: LiveEvent) -> None:
        """Queue an event that is made elsewhere, such as an artifact's."""
        self._events.append(event)

    def open_call(self, provider_id: str | None, name: str | None, key: Hashable = None) -> Call:
        """Begin a call, on a wire that says when one begins."""
        if len(self._open) == MAX_CALLS:
            raise GatewayError(Code.LIMIT_EXCEEDED, f"the model made over {MAX_CALLS} tool calls")
        self.release_text()
        call = Call(provider_id)
        call.name = jsonio.whole_characters(name or "")
        self._open.append(call)
        return self.parts.open(call, key)

    def add_fragment(
        self, index: int | None, provider_id: str | None, name: str | None, arguments: str
    ) -> Call:
        """Add to a call or begin one, on a wire that leaves it to the reader to tell which."""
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
        """Stream each `{}` that was held back in case real arguments would replace it."""
        for call in self._open:
            if call.name and call.is_placeholder:
                self._send_arguments(call, "")

    def drop_calls_after_text(self) -> None:
        """Drop the calls that came after a stop sequence, in the same frame."""
        last_text = max(part.id for part in self.parts if isinstance(part, TextPart))
        self._open = [call for call in self._open if call.id < last_text]

    def finish(self, *, interruption: str | None = None, void: str | None = None) -> None:
        """Sort the calls into `calls` and `invalid_calls`.

        After an `interruption`, a call with no arguments was cut short, and does not mean `{}`.
        A `void` turn delivers no call at all. Either text becomes the invalid call's reason.
        """
        for call in self._open:
            call_id = call.call_id or self._settle_id(call)
            name = self._tool_names.get(call.name, call.name)
            call.why_invalid = void or call.why_invalid
            try:
                call.input = call.parse(interruption)
            except ValueError as error:
                arguments, reason = str(call.arguments), str(error)
                if self.redactor:  # broken JSON can hold a match anywhere, so it is read both ways
                    arguments = self._redacted(call, is_last=not (void or interruption))
                    arguments = self.redactor.text(arguments)
                self.invalid_calls.append(
                    InvalidCall(id=call_id, name=name, arguments=arguments, reason=reason)
                )
                continue
            if self.redactor and call.input:
                call.input = jsonio.loads(self._redacted(call, is_last=True))
            whole = WholeCall(id=call_id, name=name, input=call.input)
            if call.metadata:
                whole["providerMetadata"] = call.metadata
            self.calls.append(whole)

    def turn(self) -> Turn:
        turn = Turn(role="assistant", content=self.text)
        if self.calls:
            turn["toolCalls"] = self.calls
        return turn

    def _redacted(self, call: Call, *, is_last: bool) -> str:
        """Give a call's arguments as they were streamed. Without `is_last`, a tail stays held."""
        return ArgumentsRedaction(self.redactor).feed(str(call.arguments).strip(), is_last=is_last)

    def _send_opening(self, written: str, thinking: str, text: str) -> None:
        self.answer.withhold(written, text)
        if thinking:
            self._events.append({"type": "reasoning", "delta": thinking})
        if text:
            self._events.append({"type": "delta", "content": text})

    def _send_arguments(self, call: Call, piece: str) -> None:
        delta = piece if call.bytes_sent else str(call.arguments)
        call.bytes_sent = len(call.arguments.utf8)
        call_id = call.call_id or self._settle_id(call)
        name = self._tool_names.get(call.name, call.name)
        self._events.append({"type": "tool-args", "callId": call_id, "name": name, "delta": delta})

    def _settle_id(self, call: Call) -> str:
        call_id = jsonio.whole_characters(call.provider_id or "")
        if not call_id or call_id in self._ids or call_id in self._used_ids:
            call_id = f"call_{secrets.token_hex(12)}"
        call.call_id = call_id
        self._ids.add(call_id)
        return call_id
