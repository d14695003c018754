"""Where an answer's parts start and end, for the formats whose clients are told so.

The log holds only fragments. Messages calls a run of them a content block, Responses an output
item, and the AI SDK a part, but all three follow the rules of `PartTracker`.
"""

from abc import ABC, abstractmethod
from typing import Literal

from gateway.model.events import Done, ToolArgs, Turn, WholeCall
from gateway.util import jsonio

TextKind = Literal["text", "reasoning"]

PARAGRAPH_BREAK = "\n\n"


class PartTracker(ABC):
    """Keeps one part open at a time, and has a subclass write each step in its format.

    Text or reasoning continues the open part of its kind. Any other part ends that one first.
    """

    def __init__(self) -> None:
        self.open_kind: str | None = None
        self.index = -1
        """That of the latest part."""

    def write(self, kind: TextKind, text: str) -> None:
        """Add to the open part, or to a new one if that is of another kind."""
        if self.open_kind != kind:
            self._start_text(kind)
        self._write_text(text)

    def start_part(self, kind: str) -> None:
        self.end_part()
        self.open_kind = kind
        self.index += 1

    def end_part(self) -> None:
        if self.open_kind:
            self._write_end()
            self.open_kind = None

    def recover(self) -> None:
        """Go on after an interruption. Text continues, but the next attempt thinks afresh."""
        if self.open_kind == "reasoning":
            self.end_part()

    @abstractmethod
    def _start_text(self, kind: TextKind) -> None:
        """Call `start_part`, and write the opening of a text or reasoning part."""

    @abstractmethod
    def _write_text(self, text: str) -> None:
        """Write one fragment of the open text or reasoning part."""

    @abstractmethod
    def _write_end(self) -> None:
        """Write the end of the open part."""


class Paragraphs:
    """Parts the messages of one answer, for the formats that have a single text.

    GPT writes commentary and then its final answer, with no white space between the two.
    """

    def __init__(self) -> None:
        self.breaks: list[int] = []
        """Where a break was added, in characters of the answer as it was without them."""
        self._length = 0
        self._last_text = ""
        self._is_new_message = False

    def next_message(self) -> None:
        self._is_new_message = True

    def recover(self) -> None:
        """Add no break before the next text, which may go on in the middle of a sentence."""
        self._last_text = ""

    def feed(self, text: str) -> str:
        """Return a fragment of the answer, after a break if it needs one."""
        start, last_text = self._length, self._last_text
        self._length, self._last_text = start + len(text), text
        if self._is_new_message:
            self._is_new_message = False
            if last_text[-1:].strip() and text[:1].strip():
                self.breaks.append(start)
                return PARAGRAPH_BREAK + text
        return text

    def whole(self, turn: Turn) -> str:
        """Return the text of a turn that was not streamed, with its breaks."""
        pieces = []
        for _, text in by_phase(turn):
            self.next_message()
            pieces.append(text and self.feed(text))
        return "".join(pieces)


def by_phase(turn: Turn) -> list[tuple[str | None, str]]:
    """Split a text that was not streamed into OpenAI's own messages, if those had phases."""
    blocks = turn.get("blocks")
    if blocks and blocks["origin"].startswith("openai-responses/") and '"phase"' in blocks["data"]:
        messages = [
            (item.get("phase"), "".join(each.get("text") or "" for each in item["content"]))
            for item in jsonio.loads(blocks["data"])
            if item.get("type") == "message"
        ]
        if "".join(text for _, text in messages) == turn["content"]:
            return messages
    return [(None, turn["content"])]


class FirstCall:
    """The one call whose arguments stream live, up to but without their closing brace.

    The SDKs take a call to be complete once its arguments parse or the next call begins, but ours
    are known to be whole only at the ending. So the ending brings that brace and the other calls.
    """

    def __init__(self) -> None:
        self.begun_id: str | None = None
        """Set once the client has been sent some of it."""
        self._id: str | None = None
        self._held: list[str] = []

    def feed(self, event: ToolArgs) -> str:
        """Take a fragment of any call, and return the arguments that can be sent now."""
        piece = event["delta"]
        if self._id is None and piece.strip():
            piece = piece.lstrip()
            # Arguments such as `null` will be `{}`, so only an object can go out as it comes.
            self._id = event["callId"] if piece[0] == "{" else ""
        if event["callId"] != self._id:
            return ""
        self._held.append(piece)
        if piece.rstrip()[-1:] in ("", "}"):
            return ""
        self.begun_id = self._id
        ready, self._held = "".join(self._held), []
        return ready

    def withdraw(self) -> None:
        """Forget the call. If the client has some of it, no ending can complete it any more."""
        self._held = []
        self._id = "" if self.begun_id else None

    @property
    def rest(self) -> str:
        return "".join(self._held).rstrip()

    def in_order(self, done: Done) -> list[WholeCall]:
        calls = done["message"].get("toolCalls", ())
        return sorted(calls, key=lambda call: call["id"] != self.begun_id)
