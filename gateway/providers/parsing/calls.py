"""A tool call in the making, and how a fragment finds the call that it continues."""

import re

from gateway.providers.parsing.parts import Part, Text
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

# Below jsonio.MAX_DEPTH, so that any call we deliver is accepted when it returns in a history.
MAX_ARGUMENT_DEPTH = 100

_JSON_MARKS = re.compile(rb'\\.|["{}]', re.DOTALL)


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


class Call(Part):
    """A tool call in the making."""

    def __init__(self, provider_id: str | None) -> None:
        super().__init__()
        self.provider_id = provider_id
        self.call_id = ""  # what the client calls it, settled when the client first hears of it
        self.name = ""  # as the provider wrote it
        self.arguments = Text()
        self.metadata: JsonObject = {}
        self.declared_whole = False  # the provider finished it, even if the turn is cut later
        self.why_invalid: str | None = None  # why a parser knows it to be unusable
        self.input: JsonObject | None = None  # set only if the call is delivered
        self.changes_keys = False  # its fragments have come under more than one id or index
        self.bytes_sent = 0
        self._braces = _BraceCounter()

    @property
    def size(self) -> int:
        return len(self.arguments.utf8)

    @property
    def is_placeholder(self) -> bool:
        """Some servers send `{}` first, and then the real arguments."""
        return self.arguments.utf8 == b"{}" and not self.bytes_sent

    def repeats(self, arguments: str) -> bool:
        """Whether these are the whole arguments again, as some servers send after streaming."""
        return self.arguments.utf8 == arguments.encode(errors="replace") and self.is_whole()

    def forget_arguments(self) -> None:
        self.arguments, self._braces = Text(), _BraceCounter()

    def is_whole(self) -> bool:
        return self._braces.closed(self.arguments.utf8)

    def parse(self, interruption: str | None) -> JsonObject:
        """Return the call's input. Raises ValueError with the reason if it cannot be delivered."""
        if self.why_invalid or not self.name:
            raise ValueError(self.why_invalid or "the call has no name")
        if interruption and not self.declared_whole and not self.is_whole():
            raise ValueError(interruption)
        try:
            value = jsonio.loads(str(self.arguments).strip() or "null", MAX_ARGUMENT_DEPTH)
        except ValueError as error:
            raise ValueError(f"the arguments are not valid JSON: {error}") from None
        if not isinstance(value, dict | None):
            raise ValueError("the arguments are not a JSON object")
        return value or {}


class CallIndex:
    """Finds the call that a Chat Completions fragment continues.

    Compatible servers reuse, change and omit both `index` and `id`. Where those leave it open,
    the arguments decide: a fragment that opens an object after a closed one begins a new call.
    """

    def __init__(self) -> None:
        self._by_index: dict[int | None, Call] = {}  # no index means the latest
        self._by_id: dict[str, Call] = {}

    def remember(self, call: Call, index: int | None, position: int) -> None:
        """Index a call by the keys that later fragments may use.

        Some servers give no index with a call's name, and then its `position` as the index.
        """
        if index is None and call.size == 0:
            self._by_index.setdefault(position, call)
        self._by_index[index] = self._by_index[None] = call
        if call.provider_id:
            self._by_id[call.provider_id] = call

    def find(
        self, index: int | None, provider_id: str | None, name: str | None, arguments: str
    ) -> Call | None:
        """Find the call that a fragment continues. None if it begins one."""
        at_index = self._by_index.get(index)
        if at_index and provider_id in (None, "", at_index.provider_id):
            call, same_keys = at_index, True
        elif known := self._by_id.get(provider_id or ""):
            call, same_keys = known, at_index is not None
        elif at_index:
            call, same_keys = at_index, not at_index.provider_id
        elif not (provider_id or name) and (latest := self._by_index.get(None)):
            call, same_keys = latest, False
        else:
            return None
        if same_keys and not name:
            return call
        if name and call.name not in ("", name):
            # If this call has an id, a new call would have one too: so the name came in pieces.
            return call if call.provider_id and not (provider_id or call.size) else None
        if same_keys and provider_id and (call.is_placeholder or call.repeats(arguments)):
            return call
        start = arguments.lstrip()[:1]
        if call.is_whole():
            return None if start == "{" or (name and not same_keys) else call
        # A name under a new id or index begins a call, unless its arguments continue this one's.
        is_midway = start and (start != "{" or not call.size or call.changes_keys)
        if name and call.name and not (same_keys or is_midway):
            return None
        call.changes_keys |= not same_keys
        return call
