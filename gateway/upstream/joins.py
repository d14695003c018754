"""Text stages that check the join between an interrupted text and its continuation.

A model that goes on from a text first writes some of that text again. The stage holds the copy
back, checks it and removes it. If the copy is not what it must be, the attempt fails, and none of
its text has been sent.
"""

from abc import abstractmethod
from collections.abc import Sequence
from os.path import commonprefix

from gateway.model.errors import Code, GatewayError
from gateway.providers.parsing.text_stages import Edit, TextStage

BEYOND_CHANCE = 24
"""A model does not write this many of a text's characters again by chance."""

_LEAD_IN = " \t\r\n.…"  # a model may put an ellipsis before the words that it repeats


class JoinError(GatewayError):
    """The model did not go on from the end of the text."""

    def __init__(self) -> None:
        super().__init__(Code.INCOMPLETE, "the model did not go on from where its answer broke off")


class Join(TextStage):
    """Removes the copy from the start of a continuation, and then passes all text through."""

    def __init__(self, earlier_text: str) -> None:
        super().__init__()
        self.is_made = False
        # Models do not treat a text's last spaces alike, so those are matched apart.
        self._words = earlier_text.rstrip()
        self._spaces = earlier_text[len(self._words) :]

    def scan(self, text: str, *, is_last: bool) -> tuple[int, Sequence[Edit]]:
        if self.is_made:
            return len(text), []
        end = self._end_of_copy(text, is_last=is_last)
        if end is None:
            return 0, []
        spaces = len(commonprefix([text[end:], self._spaces]))  # noqa: RUF071, these are no paths
        if spaces < len(self._spaces):
            following = text[end + spaces :]
            if not (following or is_last):
                return 0, []
            if self._words and following[:1].strip() and not spaces:
                raise JoinError  # the model has lengthened a word that the client saw end
        self.is_made = True
        return len(text), [Edit(0, end + spaces)] if end + spaces else []

    @abstractmethod
    def _end_of_copy(self, text: str, *, is_last: bool) -> int | None:
        """Return where the copy ends in `text`, or None if that is still open. Raises JoinError."""


class PrefillJoin(Join):
    """The join after a prefill, where the copy can only be one of a few known texts."""

    def __init__(self, earlier_text: str, copies: Sequence[str]) -> None:
        """Accept any of `copies`, which are ends of the earlier text, longest first."""
        super().__init__(earlier_text)
        self._copies = copies

    def _end_of_copy(self, text: str, *, is_last: bool) -> int | None:
        for copy in self._copies:
            if text.startswith(copy):
                return len(copy)
            if copy.startswith(text) and not is_last:
                return None
            if text.startswith(copy[:BEYOND_CHANCE]):
                break  # the model has begun its answer anew, and then written something else
        raise JoinError


class RepeatJoin(Join):
    """The join after a request to repeat the last words, where the copy may be longer."""

    def __init__(self, earlier_text: str) -> None:
        super().__init__(earlier_text)
        self.anchor = _unique_end(self._words)
        """The least that the model must repeat."""

    def _end_of_copy(self, text: str, *, is_last: bool) -> int | None:
        if (start := text.find(self.anchor)) >= 0:
            end = start + len(self.anchor)
            if self._words.endswith(text[:end].lstrip(_LEAD_IN)):
                return end
        elif not is_last and text.lstrip(_LEAD_IN) in self._words:
            return None
        raise JoinError


def _unique_end(text: str) -> str:
    """An end of `text` that occurs nowhere else in it, so that its copy marks only one place."""
    length = BEYOND_CHANCE
    while text.find(text[-length:]) < len(text) - length:
        length *= 2
    return text[-length:].lstrip() if length >= len(text) else text[-length:]
