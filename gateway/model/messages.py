"""The messages of a conversation, as the unified request carries them."""

import base64
import re
from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from gateway.model.errors import FieldError
from gateway.model.limits import MAX_PARTS
from gateway.model.validation import WHOLE, ListOf, Model, keys_of
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

BLOCKS_VERSION = 1

_BASE64 = re.compile(r"[A-Za-z0-9+/]+")
_TEXT_TYPE = re.compile(
    r"text/.*|application/(.*\+)?(x-)?(json|ndjson|xml|yaml|toml|javascript|typescript|sql|sh)"
)

Keyword = Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]
"""One of a provider's own choices, which it may add to at any time."""


def is_text_type(media_type: str) -> bool:
    return bool(_TEXT_TYPE.fullmatch(media_type))


class CamelModel(Model):
    """A model whose JSON keys are in camel case."""

    model_config = ConfigDict(alias_generator=to_camel)


class Cache(CamelModel):
    """A cache marker: the provider is to cache the request up to and including what has it."""

    ttl_seconds: Annotated[int, Field(gt=0), WHOLE] | None = None


def _cache_switch(value: Any) -> Any:
    if not isinstance(value, bool | dict):
        raise ValueError("should be true, or give the seconds to keep it")
    return value if isinstance(value, dict) else {} if value else None


CacheSwitch = Annotated[
    Cache | None, BeforeValidator(_cache_switch, json_schema_input_type=bool | Cache)
]


class TextPart(CamelModel):
    """A piece of text in a message."""

    type: Literal["text"]
    text: str
    cache: CacheSwitch = None


class MediaPart(CamelModel):
    """An image or a file in a message."""

    type: Literal["image", "file"]
    media_type: str = Field(pattern=r"^[\w.+-]+/[\w.+-]+$", description="Such as `image/png`.")
    data: str | None = Field(None, description="Base64.")
    url: str | None = Field(None, description="Fetched by the provider, never by the gateway.")
    filename: str | None = None
    detail: Keyword | None = Field(None, description="How closely to look: `low`, `high`...")
    citations: bool | None = Field(None, description="Have the answer cite this document.")
    cache: CacheSwitch = None

    @field_validator("media_type")
    @classmethod
    def _in_usual_form(cls, media_type: str) -> str:
        return media_type.lower().replace("image/jpg", "image/jpeg")

    @field_validator("data")
    @classmethod
    def _bare_base64(cls, data: str) -> str:
        # Browsers hand out data URLs, and the `base64` command wraps its lines.
        if data.startswith("data:"):
            data = data.partition(";base64,")[2]
        data = "".join(data.split())
        data = data.rstrip("=")
        if not _BASE64.fullmatch(data) or len(data) % 4 == 1:
            raise ValueError("should be base64; put a web address in `url`")
        return data + "=" * (-len(data) % 4)

    @field_validator("url")
    @classmethod
    def _remote(cls, url: str) -> str:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*://\S+", url):
            raise ValueError("should be an address such as https://...; put inline bytes in `data`")
        return url

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.data is None) == (self.url is None):
            raise ValueError("give exactly one of `data` and `url`")
        return self

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def text(self) -> str | None:
        """The content, if it is an inline file of text."""
        if not (self.data and is_text_type(self.media_type)):
            return None
        return base64.b64decode(self.data).decode("utf-8-sig", errors="replace")

    @property
    def as_url(self) -> str:
        return self.url or f"data:{self.media_type};base64,{self.data}"


Part = Annotated[TextPart | MediaPart, Field(discriminator="type")]
Content = Annotated[
    Annotated[str, Tag("[str]")]
    | Annotated[ListOf[Part], Field(max_length=MAX_PARTS), Tag("[list]")],
    Discriminator(
        lambda content: f"[{type(content).__name__}]",
        custom_error_type="content",
        custom_error_message="should be a string or a list of parts",
    ),
]


class SystemMessage(CamelModel):
    """Instructions for the model."""

    role: Literal["system"]
    content: str
    cache: CacheSwitch = None


class UserMessage(CamelModel):
    """What the user said or attached."""

    role: Literal["user"]
    content: Content
    name: str | None = Field(None, description="Who said it, in a chat of several people.")

    @field_validator("content")
    @classmethod
    def _without_blank_text(cls, content: str | list[Part]) -> str | list[Part]:
        """Drop blank text, which providers reject. That may leave the content empty."""
        if isinstance(content, str):
            return "" if content.isspace() else content
        return [part for part in content if isinstance(part, MediaPart) or part.text.strip()]

    @property
    def parts(self) -> Sequence[str | MediaPart]:
        if isinstance(self.content, str):
            return (self.content,)
        return [part.text if isinstance(part, TextPart) else part for part in self.content]

    @property
    def plain_text(self) -> str | None:
        """The content, if it is one piece of text."""
        parts = self.parts
        return parts[0] if len(parts) == 1 and isinstance(parts[0], str) else None


class ToolCall(CamelModel):
    """A call that the model made in an earlier turn."""

    id: str = Field(min_length=1)
    name: str = Field(min_length=1)
    input: JsonObject = {}
    provider_metadata: JsonObject | None = None
    type: Literal["tool-call"] | None = Field(None, description="So that an event can be reused.")


class Blocks(CamelModel):
    """A turn in its provider's own form, with signatures. Opaque: send it back as it came."""

    version: int
    origin: str
    data: str  # JSON in a string, which JavaScript can carry without rounding its numbers
    seal: str | None = None  # lets a browser token send more than text, reasoning and calls

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != BLOCKS_VERSION:
            raise ValueError(f"this gateway reads version {BLOCKS_VERSION}; upgrade it")
        return version


class AssistantMessage(CamelModel):
    """An earlier turn of the model."""

    role: Literal["assistant"]
    content: str = ""
    tool_calls: ListOf[ToolCall] = Field(default_factory=list, max_length=MAX_PARTS)
    blocks: Blocks | None = None
    reasoning: str = Field("", description="For a provider that wants it back, without `blocks`.")
    name: str | None = Field(None, description="Who said it, in a chat of several assistants.")
    phase: Keyword | None = Field(None, description="GPT's `commentary` or `final_answer`.")
    cache: CacheSwitch = None


class ToolMessage(CamelModel):
    """The result of one call."""

    role: Literal["tool"]
    call_id: str
    content: Content = Field(
        "",
        description="Text, or parts with an image or a file. Any other JSON is sent as its text.",
    )
    is_error: bool = False
    cache: CacheSwitch = None

    @field_validator("content", mode="before", json_schema_input_type=Any)
    @classmethod
    def _text_or_parts(cls, content: Any) -> Any:
        is_ready = isinstance(content, str) or _is_parts_with_media(content)
        return content if is_ready else jsonio.dumps(content).decode()

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content if isinstance(part, TextPart))

    @property
    def media(self) -> list[MediaPart]:
        parts = [] if isinstance(self.content, str) else self.content
        return [part for part in parts if isinstance(part, MediaPart)]


def _is_parts_with_media(content: object) -> bool:
    """Tell parts from a tool's own JSON, such as a folder's `[{"type": "file", "name": ...}]`."""
    has_media = False
    for item in content if isinstance(content, list) else ():
        match item:
            case MediaPart():
                has_media = True
            case {"type": "image" | "file", "mediaType": _} if _has_the_keys_of_media(item):
                has_media = True
            case {"type": "text", "text": _}:
                pass
            case _:
                return False
    return has_media


def _has_the_keys_of_media(item: JsonObject) -> bool:
    return keys_of(MediaPart).issuperset(item) and ("data" in item or "url" in item)


Message = Annotated[
    SystemMessage | UserMessage | AssistantMessage | ToolMessage, Field(discriminator="role")
]


def check_tool_results(messages: Sequence[Message], decided: Collection[str] = ()) -> None:
    """Check that each call has one result, directly after its turn, as every provider wants.

    `decided` are calls of the last turn that an agent will answer, once approved or denied.
    """
    waiting: dict[str, int] = {}
    for position, message in enumerate(messages):
        if isinstance(message, ToolMessage):
            if waiting.pop(message.call_id, None) is None:
                raise FieldError(
                    ("messages", position, "callId"),
                    f"no call {message.call_id[:80]!r} is waiting for a result; "
                    "put the result directly after the assistant turn that has the call",
                )
        elif waiting:
            decided = ()  # the conversation went on without them
            break
        elif isinstance(message, AssistantMessage):
            waiting = {call.id: position for call in message.tool_calls}
            if len(waiting) < len(message.tool_calls):
                raise FieldError(("messages", position, "toolCalls"), "each call needs its own id")
    for call_id, position in waiting.items():
        if call_id in decided:
            continue
        raise FieldError(
            ("messages", position, "toolCalls"),
            f"call {call_id[:80]!r} has no result; follow it with a `tool` message for that id",
        )
