"""The whole answer, as a view of the text parts that hold it."""

from collections import defaultdict
from dataclasses import dataclass

from gateway.providers.parsing.parts import TextPart


@dataclass(slots=True)
class _Run:
    """Text that went to one part, with none for another part in between."""

    part: TextPart
    offset: int  # where it stands in all that was written, in UTF-16 code units
    first_byte: int  # where it stands in the part
    end_byte: int | None = None  # None while it may grow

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
        self._preamble_length = 0  # in UTF-16 code units

    @property
    def preamble(self) -> str:
        return self._written()[: 2 * self._preamble_length].decode("utf-16-le")

    def withhold(self, written: str, shown: str) -> None:
        """Of the `written` characters that are new, all but `shown` belong to the preamble."""
        self._preamble_length += _utf16_length(written) - _utf16_length(shown)

    def add(self, part: TextPart, piece: str) -> str:
        """Keep `piece` in `part`, and return the whole characters that are new."""
        if part is not self._writing:
            self._begin_run(part)
        return part.text.add(piece)

    def locate(self, part: TextPart, start: int, end: int) -> tuple[int, int] | None:
        """Where `str(part.text)[start:end]` stands in the answer, as JavaScript indexes it.

        None if the part has no such span, or if another part's text came in the middle of it.
        """
        for run in self._runs_of[part]:
            text = str(run)
            if 0 <= start < end <= len(text):
                begins = run.offset + _utf16_length(text[:start]) - self._preamble_length
                return (begins, begins + _utf16_length(text[start:end])) if begins >= 0 else None
            start, end = start - len(text), end - len(text)
        return None

    def __str__(self) -> str:
        return self._written()[2 * self._preamble_length :].decode("utf-16-le")

    def _written(self) -> bytes:
        return "".join(map(str, self._runs)).encode("utf-16-le")

    def _begin_run(self, part: TextPart) -> None:
        offset = 0
        if self._runs:
            last = self._runs[-1]
            last.end_byte = len(last.part.text.utf8)
            offset = last.offset + _utf16_length(str(last))
            part.text.follow(last.part.text)
        run = _Run(part, offset, len(part.text.utf8))
        self._runs.append(run)
        self._runs_of[part].append(run)
        self._writing = part


def _utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
