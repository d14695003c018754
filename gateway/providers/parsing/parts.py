"""The parts of a turn, in order, and the provider's keys for them.

The kinds are `TextPart`, `ReasoningPart`, `OpaquePart` and, in `calls.py`, `Call`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any, TypeVar

from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


class Text:
    """Text that arrives in pieces. A piece may end between the halves of a surrogate pair."""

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

    def follow(self, previous: "Text") -> None:
        """Take over the half of a pair that `previous` ended in, if it did."""
        self._half, previous._half = previous._half, ""

    def __bool__(self) -> bool:
        return bool(self.utf8)

    def __str__(self) -> str:
        return self.utf8.decode()


class Part:
    """A stretch of a turn, with whatever its provider needs in order to take it back."""

    def __init__(self, fields: JsonObject | None = None) -> None:
        self.id = 0  # counts the turn's parts in the order that they began
        self.key: Any = None  # what the provider calls it, such as a block's index
        self.fields = fields or {}  # the provider's own, which only its parser reads
        self.pieces: defaultdict[str, list[str]] = defaultdict(list)  # fields that are streamed
        self.closed = False  # the provider has marked its end


class TextPart(Part):
    """Some of the answer. `Answer.locate` says where it stands in the whole."""

    def __init__(self, fields: JsonObject | None = None) -> None:
        super().__init__(fields)
        self.text = Text()  # as the provider wrote it
        self.edited_text: str | None = None  # as the client got it, if that differs

    @property
    def final_text(self) -> str:
        """The text that goes back to the provider."""
        return str(self.text) if self.edited_text is None else self.edited_text


class ReasoningPart(Part):
    """Some of the model's thinking."""

    def __init__(self, fields: JsonObject | None = None) -> None:
        super().__init__(fields)
        self.text = Text()


class OpaquePart(Part):
    """Something that is kept only to go back, such as a search that the provider ran."""


_PartT = TypeVar("_PartT", bound=Part)


class Parts:
    """A turn's parts, in order.

    A key names one part of each kind, since Bedrock may give reasoning and text one index.
    """

    def __init__(self) -> None:
        self._parts: list[Part] = []
        self._by_key: dict[Hashable, dict[type[Part], Any]] = {}

    def __iter__(self) -> Iterator[Part]:
        return iter(self._parts)

    @property
    def last(self) -> Part | None:
        return self._parts[-1] if self._parts else None

    def open(self, part: _PartT, key: Hashable = None) -> _PartT:
        """Append `part`. It takes `key` over from any earlier part of its kind."""
        part.id, part.key = len(self._parts), key
        self._parts.append(part)
        if key is not None:
            self._by_key.setdefault(key, {})[type(part)] = part
        return part

    def find(self, kind: type[_PartT], key: Hashable) -> _PartT | None:
        """Find the part that a fragment continues. Without a key, that can only be the last."""
        if key is None:
            last = self._parts[-1] if self._parts else None
            return last if type(last) is kind and last.key is None else None
        named = self._by_key.get(key)
        return named.get(kind) if named else None

    def find_or_open(self, kind: type[_PartT], key: Hashable) -> _PartT:
        return self.find(kind, key) or self.open(kind(), key)

    def first(self, key: Hashable) -> Part:
        """Find the part that this key began with. Raises KeyError if there is none."""
        part: Part = next(iter(self._by_key[key].values()))
        return part

    def named(self, key: Hashable) -> list[Part]:
        """List the parts of every kind that have this key."""
        return list(self._by_key.get(key, {}).values())

    def release(self, key: Hashable) -> None:
        """Free a key that the provider is about to use for something else."""
        self._by_key.pop(key, None)
