"""What the six stream parsers share: reading a body piece by piece, and how a turn ends."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar, Generic, Protocol, TypeVar

from gateway.model.errors import Code, GatewayError
from gateway.model.events import Done, FinishReason
from gateway.providers.generated_files import file_block
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.artifacts import ArtifactCollector
from gateway.util.jsonio import JsonObject

FrameT = TypeVar("FrameT")
_FrameT_co = TypeVar("_FrameT_co", covariant=True)

# Frames are read as their wire defines them, without a validation pass for each token. These are
# what a frame of any other shape raises.
_WRONG_SHAPE = (ValueError, LookupError, TypeError, AttributeError)

# Compatible servers and proxies pass on other vendors' finish reasons, such as GLM's `sensitive`.
_BORROWED_REASONS: dict[FinishReason, re.Pattern[str]] = {
    "content_filter": re.compile(
        "filter|sensitive|safety|guardrail|moderat|refusal|recitation|prohibited|blocklist", re.I
    ),
    "length": re.compile("length|max_(output_)?tokens|context_window", re.I),
}


class Framer(Protocol[_FrameT_co]):
    """Cuts a response's bytes into frames."""

    def feed(self, chunk: bytes) -> Iterable[_FrameT_co]: ...
    def finish(self) -> Iterable[_FrameT_co]: ...


class Parser(ABC, Generic[FrameT]):
    """Reads one response body, and reports what it holds to an accumulator."""

    framer: Callable[[int], Framer[FrameT]]
    finish_reasons: ClassVar[Mapping[str, FinishReason]]
    voiding_reasons: ClassVar[frozenset[str]] = frozenset()
    """After these, the provider wants none of the turn's calls run."""
    blocks_hold_files: ClassVar[bool] = False

    def __init__(self, accumulator: Accumulator, max_frame_bytes: int) -> None:
        self.accumulator = accumulator
        self.parts = accumulator.parts
        self.artifacts = ArtifactCollector(accumulator)
        self.raw_finish_reason: str | None = None
        self.complete = False  # the terminal marker came, so nothing more counts
        self.stopped_early = False  # the gateway met a stop sequence, so the provider is not done
        self.stop_sequence: str | None = None
        self.refused = False  # the text is the model's refusal, although it ends like an answer
        self._is_cancelled = False
        self._max_frame_bytes = max_frame_bytes
        self._framer = self.framer(max_frame_bytes)

    def feed(self, chunk: bytes) -> None:
        rewriter = self.accumulator.rewriter
        try:
            for frame in self._framer.feed(chunk):
                if rewriter:
                    self._read_and_rewrite(frame)
                else:
                    self.read(frame)
                if self.complete:
                    return
        except _WRONG_SHAPE as error:
            raise _malformed() from error

    def continuation(self) -> JsonObject | None:
        """Ask, when the body has ended, whether the provider wants to go on in another response.

        If so, return the fields to add to the same request, and expect that response's body next.
        """
        return None

    def finish(self) -> FinishReason:
        """Return how the turn ended. Raises unless the provider really finished it."""
        self._read_last_frames()
        if not self.complete and not self.may_end_here():
            raise _cut()
        try:
            return self._settle()
        except _WRONG_SHAPE as error:
            raise _malformed() from error

    def cancel(self) -> None:
        """End the turn where it stands."""
        self._is_cancelled = True
        self.flush()
        self.artifacts.abandon_tools("the stream was stopped")
        self.accumulator.finish(void="the stream was stopped")
        if rewriter := self.accumulator.rewriter:  # what it still holds back is dropped
            self.accumulator.answer.replace_text(rewriter.text_between)

    def add_to(self, done: Done) -> None:
        """Add the optional fields of an ending that the provider's answer supplies."""
        if self.accumulator.response_model:
            done["responseModel"] = self.accumulator.response_model
        if self.accumulator.invalid_calls:
            done["invalidToolCalls"] = self.accumulator.invalid_calls
        if self.stop_sequence and done["finishReason"] == "stop":
            done["stopSequence"] = self.stop_sequence
        self.artifacts.add_to(done)

    @abstractmethod
    def read(self, frame: FrameT) -> None: ...

    def replayable_blocks(self) -> list[JsonObject] | None:
        """Give the blocks that the client may have, to send back with the next request."""
        try:
            blocks = self.blocks()
        except _WRONG_SHAPE as error:
            raise _malformed() from error
        if blocks and self._may_hold_a_match(blocks):
            blocks = None  # signed blocks cannot be edited, so the turn goes back as text and calls
        if self.artifacts.files and not self.blocks_hold_files:
            return [*(blocks or ()), *map(file_block, self.artifacts.files)]
        return blocks

    @abstractmethod
    def blocks(self) -> list[JsonObject] | None:
        """Render `parts` in the provider's form; None if the turn's text and calls say it all."""

    @property
    def needs_tagged_thinking_back(self) -> bool:
        """A model that thinks in tags reads that thinking again within a tool loop."""
        return bool(self.accumulator.calls and self.accumulator.tagged_thinking)

    @property
    def tools_go_on(self) -> bool:
        """Whether a provider's tool that has no result yet will have one in the next turn."""
        return False

    def may_end_here(self) -> bool:
        """Whether the end of the body can stand in for a terminal marker."""
        return False

    def flush(self) -> None:
        """Report whatever was held back, because the turn is about to end."""

    def add_citations(self) -> None:
        """Report those that had to wait for the whole text."""

    def _may_hold_a_match(self, blocks: list[JsonObject]) -> bool:
        """Whether a filter forbids these. Those of a stopped turn may end in most of a match."""
        rewriter = self.accumulator.rewriter
        if not (rewriter and rewriter.redactor):
            return False
        if self._is_cancelled or rewriter.has_changed_reasoning:
            return True
        return bool(rewriter.redactor.blocks(blocks) != blocks)

    def _read_last_frames(self) -> None:
        try:
            for frame in () if self.complete else self._framer.finish():
                if not self.stopped_early:
                    self._read_and_rewrite(frame)
        except _WRONG_SHAPE as error:
            raise _cut() from error

    def _read_and_rewrite(self, frame: FrameT) -> None:
        """Read frame by frame, so that the turn holds nothing that follows a stop sequence."""
        try:
            self.read(frame)
        finally:  # a frame may hold both text and a failure
            self._rewrite()

    def _rewrite(self) -> None:
        if rewriter := self.accumulator.rewriter:
            self.accumulator.rewrite(rewriter)
            if rewriter.matched_stop:
                self.complete = self.stopped_early = True
                self.raw_finish_reason, self.stop_sequence = "stop_sequence", rewriter.matched_stop

    def _settle(self) -> FinishReason:
        self.flush()
        self.accumulator.release_text()
        self.add_citations()
        if rewriter := self.accumulator.rewriter:
            self._rewrite()
            rewriter.flush()
            self._rewrite()  # the tail that was held back may have completed a stop sequence
            if rewriter.has_changed_text:
                self.accumulator.answer.replace_text(rewriter.text_between)
        raw = self.raw_finish_reason
        reason: FinishReason = "stop"
        if raw and not self.stopped_early:
            reason = self.finish_reasons.get(raw) or _borrowed(raw)
        if self.refused:
            reason = "content_filter"
        ended_with = f"the turn ended with {'a refusal' if self.refused else raw or 'no reason'}"
        is_natural = raw is not None and reason in ("stop", "tool_calls")
        if not self.tools_go_on:
            self.artifacts.abandon_tools(f"{ended_with} before this tool's result")
            self._rewrite()
        if self.stopped_early:
            self.accumulator.drop_calls_after_text()
        self.accumulator.finish(
            interruption=None if is_natural else f"cut short: {ended_with}",
            void=ended_with if reason == "content_filter" or raw in self.voiding_reasons else None,
        )
        if self.accumulator.calls:
            return "length" if reason == "length" else "tool_calls"
        # If every call is broken, the client has no tool to run, and no finished answer either.
        if reason == "tool_calls" or (reason == "stop" and self.accumulator.invalid_calls):
            return "other"
        return reason


def _borrowed(raw: str) -> FinishReason:
    return next((reason for reason, name in _BORROWED_REASONS.items() if name.search(raw)), "other")


def _cut() -> GatewayError:
    return GatewayError(Code.INCOMPLETE, "the provider's stream ended before its answer did")


def _malformed() -> GatewayError:
    message = "the provider sent a frame that its wire format does not allow"
    return GatewayError(Code.PROVIDER_ERROR, message)
