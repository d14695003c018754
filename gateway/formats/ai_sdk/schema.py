"""What `useChat` posts."""

from itertools import takewhile
from typing import Any, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from gateway.formats.decoding import Tolerant
from gateway.model.limits import MAX_MESSAGES, MAX_PARTS
from gateway.model.validation import ListOf
from gateway.util.jsonio import JsonObject

STEP_BOUNDARIES = ("step-start", "steering-message")
PROVIDERS_OWN = {"gateway": {"providerTool": True}}
"""Marks a tool that the provider ran. `providerExecuted` cannot, since an agent's have it too."""


class _Camel(Tolerant):
    model_config = ConfigDict(alias_generator=to_camel)


class Approval(_Camel):
    id: str = ""
    approved: bool | None = None
    reason: str = ""


class UIPart(_Camel):
    """The fields that are read, of every type of part. Applications make up types of their own."""

    type: str
    text: str = ""
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str = ""
    tool_name: str = ""
    source_id: str = ""
    call_provider_metadata: Any = None
    state: str = ""
    input: Any = None
    output: Any = None
    error_text: str = ""
    preliminary: bool = False
    approval: Approval = Approval.model_construct()
    parts: ListOf["UIPart"] = Field([], max_length=MAX_PARTS, description="Of a steering message.")

    @property
    def is_tool(self) -> bool:
        return self.type == "dynamic-tool" or self.type.startswith("tool-")

    @property
    def is_providers_own(self) -> bool:
        metadata = self.call_provider_metadata
        return isinstance(metadata, dict) and metadata.get("gateway") == PROVIDERS_OWN["gateway"]

    @property
    def name(self) -> str:
        return self.tool_name if self.type == "dynamic-tool" else self.type.removeprefix("tool-")

    @property
    def is_whole_call(self) -> bool:
        """Whether it is a valid call. An invalid one has its raw text for input, or nothing."""
        return self.is_tool and self.state != "input-streaming" and isinstance(self.input, dict)

    @property
    def is_decided(self) -> bool:
        """Whether the user has approved or denied it, and the gateway has yet to act on that."""
        has_answer = self.state == "approval-responded" and self.approval.approved is not None
        return has_answer and self.is_whole_call

    @property
    def is_denied(self) -> bool:
        return self.state == "output-denied" or (self.is_decided and not self.approval.approved)

    @property
    def failure(self) -> str | None:
        """Why this call has no output, if it has none."""
        match self.state:
            case "output-available" if not self.preliminary:
                return None
            case "output-error":
                return self.error_text or "the tool failed"
        if self.is_denied:  # in an agent's own words, so that a later turn has the same prefix
            reason = self.approval.reason.strip()
            return "the user denied this call" + (f": {reason}" if reason else "")
        if self.is_decided:  # the stream that ran it may have been dropped
            return "the call was approved, but its result is not known"
        return "the call was not run"


def decided_calls(parts: list[UIPart]) -> list[UIPart]:
    """List the decided calls of a message's last step. Earlier ones have been left behind."""
    last_step = takewhile(lambda part: part.type not in STEP_BOUNDARIES, reversed(parts))
    return [part for part in last_step if part.is_decided][::-1]


class UIMessage(_Camel):
    id: str | None = None
    role: Literal["system", "user", "assistant"]
    parts: ListOf[UIPart] = Field(max_length=MAX_PARTS)
    metadata: Any = None

    @property
    def metadata_object(self) -> JsonObject:
        return self.metadata if isinstance(self.metadata, dict) else {}


class ChatRequest(_Camel):
    """What `useChat` posts. Any field of a request may stand beside these, such as `model`."""

    id: str | None = Field(None, max_length=256, description="The chat's, to resume it by.")
    messages: ListOf[UIMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    trigger: str = "submit-message"
    message_id: str | None = None

    @property
    def continued_position(self) -> int | None:
        """The position of the message that the SDK will add the answer to, if there is one."""
        named = (at for at, m in enumerate(self.messages) if m.id and m.id == self.message_id)
        position = next(named, len(self.messages) - 1)
        is_answer = self.messages[position].role == "assistant"
        return position if is_answer and self.trigger != "regenerate-message" else None
