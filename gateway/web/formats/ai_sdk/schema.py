"""What `useChat` posts."""

from typing import Any, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from gateway.core.jsonio import JsonObject
from gateway.web.formats.decoding import Tolerant


class _Camel(Tolerant):
    model_config = ConfigDict(alias_generator=to_camel)


class Approval(_Camel):
    reason: str = ""


class UIPart(_Camel):
    """The fields that are read, of every type of part. Applications make up types of their own."""

    type: str
    text: str = ""
    url: str = ""
    media_type: str = ""
    tool_call_id: str = ""
    tool_name: str = ""
    state: str = ""
    input: Any = None
    output: Any = None
    error_text: str = ""
    preliminary: bool = False
    approval: Approval | None = None
    parts: list["UIPart"] = Field([], description="Of a steering message.")

    @property
    def is_tool(self) -> bool:
        return self.type == "dynamic-tool" or self.type.startswith("tool-")

    @property
    def name(self) -> str:
        return self.tool_name if self.type == "dynamic-tool" else self.type.removeprefix("tool-")

    @property
    def is_whole_call(self) -> bool:
        """An invalid call has its raw text for input, or nothing."""
        return self.is_tool and self.state != "input-streaming" and isinstance(self.input, dict)

    @property
    def failure(self) -> str | None:
        """Why this call has no output, if it has none."""
        match self.state:
            case "output-available" if not self.preliminary:
                return None
            case "output-error":
                return self.error_text or "the tool failed"
            case "output-denied":
                return (self.approval and self.approval.reason) or "the user denied the call"
        return "the call was not run"


class UIMessage(_Camel):
    id: str | None = None
    role: Literal["system", "user", "assistant"]
    parts: list[UIPart]
    metadata: Any = None

    @property
    def metadata_object(self) -> JsonObject:
        return self.metadata if isinstance(self.metadata, dict) else {}


class ChatRequest(_Camel):
    """Any field of a request may stand beside these, such as `model`, `agent` or `tools`."""

    id: str | None = Field(None, max_length=256, description="The chat's, to resume it by.")
    messages: list[UIMessage] = Field(min_length=1)
    trigger: str = "submit-message"
    message_id: str | None = None

    @property
    def continued_position(self) -> int | None:
        """That of the message which the SDK will add the answer to, as after a tool's output."""
        named = (at for at, m in enumerate(self.messages) if m.id and m.id == self.message_id)
        position = next(named, len(self.messages) - 1)
        is_answer = self.messages[position].role == "assistant"
        return position if is_answer and self.trigger != "regenerate-message" else None
