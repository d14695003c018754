"""The whole answer, as a view of the text parts that hold it."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from gateway.providers.parsing.parts import Text, TextPart

Span = tuple[int, int]
"""A start and an end in the answer, in UTF-16 code units, as JavaScript indexes it."""

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")  # one character here, and two in JavaScript


@dataclass(slots=True)
class _Run:
    """Text that went to one part, with none for another part in between."""

    part: TextPart
    offset: int  # where it stands in all that was written, in characters
    first_character: int  # where it stands in the part
    first_byte: int
    end_byte: int  # this and `length` are as of the last `Answer._measure`
    length: int = 0

    def __str__(self) -> str:
        return self.part.text.utf8[self.first_byte : self.end_byte].decode()


class Answer:
    """Text in the order that the client got it, even if the provider wrote parts by turns.

    Parts keep their text as the provider wrote it, since it must go back so. Thinking in tags at
    the start of that text is the `preamble`, which is not in the answer.
    """

    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self._runs_of: defaultdict[TextPart, list[_Run]] = defaultdict(list)
        self._writing: TextPart | None = None
        self._astral: list[int] = []  # where such characters stand in all that was written
        self._preamble_length = 0  # in characters

    @property
    def has_begun(self) -> bool:
        return bool(self._runs)

    @property
    def written(self) -> str:
        """The preamble and the answer, which is what a provider's own offsets count."""
        self._measure()
        return "".join(map(str, self._runs))

    @property
    def preamble(self) -> str:
        return self.written[: self._preamble_length]

    def withhold(self, written: str, shown: str) -> None:
        """Count all of the newly `written` characters but `shown` as preamble."""
        self._preamble_length += len(written) - len(shown)

    def add(self, part: TextPart, piece: str) -> str:
        """Keep `piece` in `part`, and return the whole characters that are new."""
        if part is not self._writing:
            self._begin_run(part)
        return part.text.add(piece)

    def locate(self, part: TextPart, start: int, end: int) -> Span | None:
        """Find where `str(part.text)[start:end]` stands in the answer.

        None if the part has no such span, or if another part's text came in the middle of it.
        """
        self._measure()
        runs = self._runs_of[part]
        if not (found := bisect_right(runs, start, key=lambda run: run.first_character)):
            return None
        run = runs[found - 1]
        if end > run.first_character + run.length:
            return None
        shift = run.offset - run.first_character
        return self.locate_written(start + shift, end + shift)

    def locate_written(self, start: int, end: int) -> Span | None:
        """Find where `written[start:end]` stands in the answer. None if it has no such span."""
        length = self._measure()
        if not self._preamble_length <= start < end <= length:
            return None
        hidden = self._in_utf16(self._preamble_length)
        return self._in_utf16(start) - hidden, self._in_utf16(end) - hidden

    def replace_text(self, text_between: Callable[[int, int | None], str]) -> None:
        """Give each part the text that its spans of the answer have become.

        The parts then go back to the provider as the client saw them.
        """
        self._measure()
        hidden, texts = self._in_utf16(self._preamble_length), defaultdict[TextPart, Text](Text)
        for run in self._runs:
            texts[run.part].add(str(run)[: max(self._preamble_length - run.offset, 0)])
            start, end = (
                self._in_utf16(at) - hidden for at in (run.offset, run.offset + run.length)
            )
            if end > 0:
                is_last = run is self._runs[-1]
                texts[run.part].add(text_between(max(start, 0), None if is_last else end))
        for part, text in texts.items():
            part.edited_text = str(text) if text.utf8 != part.text.utf8 else None

    def __str__(self) -> str:
        return self.written[self._preamble_length :]

    def _in_utf16(self, position: int) -> int:
        return position + bisect_left(self._astral, position)

    def _measure(self) -> int:
        """Count what is new, which `add` leaves undone to stay quick. Returns the whole length."""
        if not self._runs:
            return 0
        run = self._runs[-1]
        new = run.part.text.utf8[run.end_byte :].decode()
        if not new.isascii():
            self._astral += (run.offset + run.length + at.start() for at in _ASTRAL.finditer(new))
        run.end_byte, run.length = len(run.part.text.utf8), run.length + len(new)
        return run.offset + run.length

    def _begin_run(self, part: TextPart) -> None:
        offset, earlier = self._measure(), self._runs_of[part]
        if self._writing:
            part.text.follow(self._writing.text)
        first_character = earlier[-1].first_character + earlier[-1].length if earlier else 0
        run = _Run(part, offset, first_character, len(part.text.utf8), len(part.text.utf8))
        self._runs.append(run)
        earlier.append(run)
        self._writing = part
