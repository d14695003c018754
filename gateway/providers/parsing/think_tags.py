"""Thinking that opens an answer in `<think>` tags, as on servers that do not parse it out.

Only the start of an answer is examined, so a tag that it mentions later stays text. Text is held
back only while it could still turn out to be a tag.
"""

from typing import Literal

_OPEN, _CLOSE = "<think>", "</think>"
_MAX_HELD = 64  # an answer that opens with more white space than this is just an answer


class ThinkTags:
    """Separates the thinking in tags that opens a streamed text from the answer."""

    def __init__(self) -> None:
        self.found = False
        self.in_answer = False  # from here on all is text, and `feed` has nothing to do
        self._place: Literal["start", "opened", "thinking", "closed"] = "start"
        self._held = ""

    def feed(self, piece: str) -> tuple[str, str]:
        """Return the thinking and the text that `piece` settles."""
        rest, self._held, thinking = self._held + piece, "", ""
        if self._place == "start":
            start = rest.lstrip()
            if not start.startswith(_OPEN):
                if _OPEN.startswith(start) and len(rest) <= _MAX_HELD:
                    self._held = rest
                    return "", ""
                self.in_answer = True
                return "", rest
            self.found, self._place, rest = True, "opened", start.removeprefix(_OPEN)
        if self._place == "opened" and (rest := rest.lstrip()):
            self._place = "thinking"
        if self._place == "thinking":
            thinking, closed, rest = rest.partition(_CLOSE)
            if closed:
                self._place = "closed"
            elif (at := thinking.rfind("<")) >= 0 and _CLOSE.startswith(thinking[at:]):
                thinking, self._held = thinking[:at], thinking[at:]
        text = rest.lstrip()
        self.in_answer = bool(text)
        return thinking, text

    def release(self) -> tuple[str, str]:
        """Return what was held back, as `feed` does, since no tag can complete it now."""
        held, self._held = self._held, ""
        self.in_answer |= bool(held) and not self.found
        return (held, "") if self.found else ("", held)


def thinking_in(preamble: str) -> str:
    """Extract the thinking from the text that came before an answer."""
    return preamble.partition(_OPEN)[2].partition(_CLOSE)[0].lstrip()
