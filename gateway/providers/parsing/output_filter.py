"""Redaction of an answer while it streams.

However a text is cut into pieces, what comes out is the redaction of the whole text. Only the tail
that could still become a match, or a longer one, is held back.
"""

import json
import re
import time
from collections.abc import Sequence

from gateway.model.filters import SCAN_SECONDS, Redactor, Rule
from gateway.providers.parsing.text_stages import Edit, TextStage
from gateway.util import jsonio

MAX_HELD_CHARACTERS = 16_384
_LOOKBEHIND_CHARACTERS = 256
# A pattern that is slow for every token, but never times out, would stall all other streams.
_STREAM_SECONDS, _STREAM_SECONDS_A_CHARACTER = 2.0, 1e-4

_OUTSIDE_STRINGS = re.compile(r'([^"{}\[\],:]*)(["{}\[\],:]?)')
_WHOLE_CHARACTERS = re.compile(
    r'(?:[^"\\]+|\\[^u]|\\u(?![Dd][89ABab])[^"\\]{4}|\\u[^"\\]{4}(?:\\u[^"\\]{4}|(?=[^\\]|\\[^u]))'
    r'|\\u[^"\\]{0,3}(?=["\\]))*+'  # an escape that is too short, and so will not decode
)


class Redaction(TextStage):
    """Applies one rule to a streamed text."""

    def __init__(self, rule: Rule, earlier_text: str) -> None:
        super().__init__()
        self._rule = rule
        self._earlier = earlier_text[-_LOOKBEHIND_CHARACTERS:]  # the end of what is settled
        # How much of that was let go only because its part of the thinking ended. If the next part
        # completes a match that began there, the rest of the match is redacted.
        self._reopened = 0
        self._seconds_left = _STREAM_SECONDS

    def scan(self, text: str, *, is_last: bool) -> tuple[int, Sequence[Edit]]:
        began = time.perf_counter()
        rule, whole, offset = self._rule, self._earlier + text, len(self._earlier)
        start, edits = offset - self._reopened, []
        undecided = rule.undecided_from(whole, start)
        for first, end in rule.matches(whole, start) if is_last or undecided > start else ():
            if first >= undecided and not is_last:
                break
            if end > offset:
                edits.append(Edit(max(first - offset, 0), end - offset, rule.replacement))
            if end > undecided:
                undecided = rule.undecided_from(whole, end)
        settled = len(whole) if is_last else max(undecided, offset)
        self._earlier = whole[max(undecided - _LOOKBEHIND_CHARACTERS, 0) : settled]
        self._reopened = settled - undecided
        if len(whole) - undecided > MAX_HELD_CHARACTERS:
            raise rule.failure(f"would have to hold back over {MAX_HELD_CHARACTERS} characters")
        # A scan that did not time out took no more CPU than that, however long the process paused.
        self._seconds_left -= min(time.perf_counter() - began, SCAN_SECONDS)
        self._seconds_left += _STREAM_SECONDS_A_CHARACTER * (settled - offset)
        if self._seconds_left < 0:
            raise rule.failure("took too long to match")
        return settled - offset, edits


class TextRedaction:
    """Applies all of a redactor's rules to a streamed text."""

    def __init__(self, redactor: Redactor, earlier_text: str = "") -> None:
        """`earlier_text` has been sent already, but a pattern may look behind into it."""
        self.stages = [Redaction(rule, earlier_text) for rule in redactor.rules]

    @property
    def has_edited(self) -> bool:
        return any(stage.has_edited for stage in self.stages)

    def feed(self, text: str, *, is_last: bool = False) -> str:
        for stage in self.stages:
            if text or is_last:
                text = stage.feed(text, is_last=is_last)
        return text


class ArgumentsRedaction:
    """Redacts a call's JSON as it streams, and keeps it valid if it was.

    Each string is decoded first, so that an escape cannot hide a value. A number that holds a match
    becomes a string.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._string: TextRedaction | None = None  # while inside one
        self._cut_escape = ""
        self._bare: list[str] = []  # a number, or whatever else stands outside strings

    def feed(self, piece: str, *, is_last: bool = False) -> str:
        text, at, output = self._cut_escape + piece, 0, []
        self._cut_escape = ""
        while at < len(text):
            redacted, at = (self._read_string if self._string else self._read_bare)(text, at)
            output.append(redacted)
        if is_last and self._string:
            output.append(_escaped(self._string.feed("", is_last=True)))
        elif is_last:
            output.append(self._end_bare())
        return "".join(output)

    def _read_string(self, text: str, at: int) -> tuple[str, int]:
        found = _WHOLE_CHARACTERS.match(text, at)
        assert found
        assert self._string
        is_closed = text.startswith('"', found.end())
        redacted = _escaped(self._string.feed(_unescaped(found[0]), is_last=is_closed))
        if is_closed:
            self._string = None
            return redacted + '"', found.end() + 1
        self._cut_escape = text[found.end() :]
        return redacted, len(text)

    def _read_bare(self, text: str, at: int) -> tuple[str, int]:
        found = _OUTSIDE_STRINGS.match(text, at)
        assert found
        bare, punctuation = found.groups()
        self._bare.append(bare)
        if punctuation == '"':
            self._string = TextRedaction(self._redactor)
        return self._end_bare() + punctuation if punctuation else "", found.end()

    def _end_bare(self) -> str:
        bare, self._bare = "".join(self._bare), []
        if (value := bare.strip()) in ("", "true", "false", "null"):
            return bare
        redacted = self._redactor.text(value)
        return bare if redacted == value else f'"{_escaped(redacted)}"'


def _unescaped(text: str) -> str:
    if "\\" not in text:
        return text
    try:
        return jsonio.whole_characters(json.loads(f'"{text}"', strict=False))
    except ValueError:
        return text  # the call is invalid, but its text is still shown


def _escaped(text: str) -> str:
    return jsonio.dumps(text)[1:-1].decode()
