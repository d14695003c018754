"""How a model is asked for the rest of an interrupted text.

There are two ways, and `joins.py` checks the result of both:

- A prefill ends the request with the text, as the start of the assistant's turn.
- Otherwise the user's turn quotes the last words, and asks the model to repeat them and go on.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gateway.model.errors import GatewayError
from gateway.model.events import (
    RecoveryCause,
)
from gateway.model.messages import AssistantMessage, UserMessage
from gateway.model.request import Request
from gateway.providers.profiles.profile import Profile
from gateway.upstream.joins import BEYOND_CHANCE, Join, PrefillJoin, RepeatJoin

REPEAT_AND_GO_ON = (
    "Your answer was cut off. Go on with it in the same language and style, and do not mention "
    "the cut. Start by writing its last words again, exactly, with no introduction and no "
    "quotation marks, and continue from there. Its last words were:\n\n"
)

_Way = Literal["prefill", "repeat"]

_QUOTE_LENGTH = 2 * BEYOND_CHANCE  # so that a model may leave out the quote's first word
_LONGEST_WORD = 12  # some scripts have no spaces


class Continuation(NamedTuple):
    """A request for the rest of a text, and the stage that checks its answer."""

    request: Request
    join: Join | None = None
    prefill: str = ""


@dataclass
class Interruption:
    """A break in an answer. It lasts until an attempt has gone on from it."""

    cause: RecoveryCause
    error: GatewayError
    """What the stream ends in if no attempt can go on."""
    text: str
    failed_joins: int = 0
    """On the present target."""

    def next_way(self, request: Request, profile: Profile) -> _Way | None:
        """How to ask for the rest of the text, or None if this target has had its tries."""
        ways: Sequence[_Way] = ("prefill", "repeat", "repeat")
        if not profile.prefill or isinstance(request.history[-1], AssistantMessage):
            ways = ("repeat", "repeat", "repeat")
        elif profile.prefill == "unsure":  # a sampled model may write the last word at a later try
            ways = ("prefill", "repeat", "prefill", "prefill")
        return ways[self.failed_joins] if self.failed_joins < len(ways) else None

    def continuation(self, request: Request, profile: Profile) -> Continuation:
        if not self.text.strip():
            return Continuation(request, PrefillJoin(self.text, [""]) if self.text else None)
        if self.next_way(request, profile) == "prefill":
            return _by_prefill(request, self.text, profile)
        return _by_repeating(request, self.text)


def _by_prefill(request: Request, text: str, profile: Profile) -> Continuation:
    prefill = words = text.rstrip()
    if profile.prefill == "unsure":
        # The last word is left off. A model that writes it again has gone on from the rest.
        prefill = words[: _start_of_word(words, len(words))].rstrip()
        copies = [words, words[len(prefill) :]]
    elif profile.prefill == "echoes":
        copies = [words]
    else:  # a proxy may still echo, but a short text could also be what comes next
        copies = [words, ""] if len(words) >= BEYOND_CHANCE else [""]
    return Continuation(request, PrefillJoin(text, copies), prefill)


def _by_repeating(request: Request, text: str) -> Continuation:
    join, words = RepeatJoin(text), text.rstrip()
    start = max(len(words) - max(len(join.anchor), _QUOTE_LENGTH), 0)
    question = REPEAT_AND_GO_ON + words[_start_of_word(words, start) :]
    messages = [
        *request.history,
        AssistantMessage(role="assistant", content=words),
        UserMessage(role="user", content=question),
    ]
    return Continuation(request.model_copy(update={"messages": messages, "prompt": None}), join)


def _start_of_word(text: str, end: int) -> int:
    """Where the word that ends at `end` starts."""
    word = re.split(r"\s", text[max(end - _LONGEST_WORD, 0) : end])[-1]
    return end - len(word)
