"""Text stages, which edit streamed text and hold back the tail that they cannot yet judge.

A subclass only says what it would do with a piece of text. The base class does the holding, and
remembers every edit, so that a position in the provider's text can be found in the edited text.
Positions count UTF-16 code units, as citations do.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple


class Edit(NamedTuple):
    """A replacement for `text[start:end]`."""

    start: int
    end: int
    replacement: str = ""


class _Move(NamedTuple):
    """An edit that was made: its span in the stage's input, and then in its output."""

    start: int
    end: int
    new_start: int
    new_end: int


class TextStage(ABC):
    """One editor of one streamed text."""

    def __init__(self) -> None:
        self._held = ""
        self._read = self._written = 0
        self._moves: list[_Move] = []

    @abstractmethod
    def scan(self, text: str, *, is_last: bool) -> tuple[int, Sequence[Edit]]:
        """Return how many characters of `text` are settled, and the edits in those, in order.

        The rest is held back, and opens the `text` of the next call. With `is_last` the text has
        ended or a call follows it, so a stage should settle all of it. It may raise GatewayError.
        """

    @property
    def has_edited(self) -> bool:
        return bool(self._moves)

    def feed(self, piece: str, *, is_last: bool = False) -> str:
        """Return the edited text that can be sent now."""
        text = self._held + piece
        settled, edits = self.scan(text, is_last=is_last)
        self._held = text[settled:]
        if not edits:
            return self._copy(text[:settled])
        output: list[str] = []
        at = 0
        for start, end, replacement in edits:
            output += self._copy(text[at:start]), replacement
            read, written = self._read, self._written
            self._read += utf16_length(text[start:end])
            self._written += utf16_length(replacement)
            self._moves.append(_Move(read, self._read, written, self._written))
            at = end
        return "".join([*output, self._copy(text[at:settled])])

    def locate(self, position: int, *, is_start: bool = False) -> int | None:
        """Find a position of the input in the output. None if it is still held back.

        A position inside replaced text moves to the replacement's end, or with `is_start` to its
        start.
        """
        if position > self._read:
            return None
        found = bisect_right(self._moves, position - 1, key=lambda move: move.start)
        if not found:
            return position
        move = self._moves[found - 1]
        if position >= move.end:
            return move.new_end + position - move.end
        return move.new_start if is_start else move.new_end

    def _copy(self, text: str) -> str:
        length = utf16_length(text)
        self._read += length
        self._written += length
        return text


class StopSequences(TextStage):
    """Ends the text before the first stop sequence that it completes, as a provider would."""

    def __init__(self, sequences: Sequence[str]) -> None:
        super().__init__()
        self.matched: str | None = None
        self._sequences = sequences

    def scan(self, text: str, *, is_last: bool) -> tuple[int, Sequence[Edit]]:
        if self.matched:
            return len(text), [Edit(0, len(text))] if text else []
        found = [(at + len(s), at, s) for s in self._sequences if (at := text.find(s)) >= 0]
        if found:
            _, start, self.matched = min(found)
            return len(text), [Edit(start, len(text))]
        if is_last:
            return len(text), []
        return min(_start_of_prefix(text, sequence) for sequence in self._sequences), []


def _start_of_prefix(text: str, sequence: str) -> int:
    """Return where the longest end of `text` that could become `sequence` starts."""
    at = text.find(sequence[0], max(len(text) - len(sequence), 0))
    while at >= 0 and not sequence.startswith(text[at:]):
        at = text.find(sequence[0], at + 1)
    return at if at >= 0 else len(text)


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2
