"""Going on with an interrupted answer: what its client has, and how a model is asked for the rest.

Only text can be continued. Thinking is for display, so it is simply done again, and a half-written
call is withdrawn. A model is asked in one of two ways, and `joins.py` checks the result:

- A prefill ends the request with the text, as the start of the assistant's turn.
- Otherwise the user's turn quotes the last words, and asks the model to repeat them and go on.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

from gateway.model.errors import GatewayError
from gateway.model.events import (
    Artifacts,
    CompletionEvent,
    Event,
    ProviderToolEvent,
    RecoveryCause,
    WholeCall,
)
from gateway.model.messages import AssistantMessage, UserMessage
from gateway.model.request import Request
from gateway.providers.parsing.parts import Text
from gateway.providers.profiles.profile import Profile
from gateway.upstream.joins import BEYOND_CHANCE, Join, PrefillJoin, RepeatJoin
from gateway.util.jsonio import JsonObject

REPEAT_AND_GO_ON = (
    "Your answer was cut off. Go on with it in the same language and style, and do not mention "
    "the cut. Start by writing its last words again, exactly, with no introduction and no "
    "quotation marks, and continue from there. Its last words were:\n\n"
)

_Way = Literal["prefill", "repeat"]

_QUOTE_LENGTH = 2 * BEYOND_CHANCE  # so that a model may leave out the quote's first word
_LONGEST_WORD = 12  # some scripts have no spaces
_ARTIFACT_LISTS = {"source": "sources", "citation": "citations", "file": "files"}


class SentAnswer:
    """What a client has been sent of one answer, since the last `reset`."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.call_ids: set[str] = set()
        """Those of withdrawn calls too, which must not be used again."""
        self._clear()
        self.add(events)

    @property
    def text(self) -> str:
        return str(self._text)

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if event["type"] == "delta":
                self._text.add(event["content"])
            elif event["type"] == "tool-args":
                self.call_ids.add(event["callId"])
                self.has_open_calls = True
            elif event["type"] == "tool-call":
                self.whole_calls.append(cast(WholeCall, _without_type(event)))
            elif event["type"] == "provider-tool":
                self._provider_tools[event["id"]] = event
            elif event["type"] == "recovered":
                self.has_open_calls = False
            elif event["type"] == "reset":
                self._clear()
            elif name := _ARTIFACT_LISTS.get(event["type"]):
                self._artifacts.setdefault(name, []).append(_without_type(event))

    def is_new(self, event: CompletionEvent) -> bool:
        """False for a source that an earlier attempt has sent."""
        known = self._artifacts.get("sources", ())
        return event["type"] != "source" or all(event["id"] != each["id"] for each in known)

    def closing_events(self) -> list[CompletionEvent]:
        """The failures of the provider's tools that were running at the interruption."""
        output = {"error": "the answer was interrupted before this tool's result"}
        running = (tool for tool in self._provider_tools.values() if tool["status"] == "running")
        return [{**tool, "status": "failed", "output": output} for tool in running]

    def add_artifacts_to(self, ending: Artifacts) -> None:
        """Put those of earlier attempts before the ending's own."""
        lists = cast(dict[str, list[JsonObject]], ending)
        for name, sent in self._artifacts.items():
            own = {_identity(each): each for each in lists.get(name, ())}
            lists[name] = list(({_identity(each): each for each in sent} | own).values())

    def _clear(self) -> None:
        self.has_open_calls = False
        self.whole_calls: list[WholeCall] = []
        self._text: Text = Text()
        self._artifacts: dict[str, list[JsonObject]] = {}
        self._provider_tools: dict[str, ProviderToolEvent] = {}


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
    else:  # a relay may still echo, but a short text could also be what comes next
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


def _without_type(event: Event) -> JsonObject:
    return {key: value for key, value in event.items() if key != "type"}


def _identity(artifact: JsonObject) -> object:
    return artifact.get("id") or (artifact["sourceId"], artifact["start"], artifact["end"])
