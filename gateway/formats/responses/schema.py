"""A Responses request, as far as the gateway can honour one.

Items and tools are checked one by one as they are decoded, since some come from the store.
"""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, field_validator

from gateway.formats.decoding import CacheMarker, Location, OpenAIOptions, Tolerant, or_a_string
from gateway.model.errors import FieldPath, GatewayError
from gateway.model.limits import MAX_MESSAGES, MAX_PARTS, MAX_TOOLS
from gateway.model.request import TokenCount, parse
from gateway.model.validation import ListOf, Model, keys_of
from gateway.util.jsonio import JsonObject

_M = TypeVar("_M", bound=Model)


def parse_at(field: FieldPath, model: type[_M], data: object) -> _M:
    try:
        return parse(model, data)
    except GatewayError as error:
        error.field = (*field, *error.field)
        raise


class Part(Tolerant):
    type: Literal[
        "input_text",
        "output_text",
        "summary_text",
        "reasoning_text",
        "text",
        "refusal",
        "input_image",
        "input_file",
        "input_audio",
        "encrypted_content",
    ]
    text: str = ""
    refusal: str = ""
    image_url: str = ""
    file_url: str = ""
    file_data: str = ""
    filename: str = ""
    audio_url: str = ""
    encrypted_content: str = ""
    detail: str = "auto"
    prompt_cache_breakpoint: CacheMarker | None = None
    file_id: Any = None

    @property
    def is_media(self) -> bool:
        return self.type in ("input_image", "input_file", "input_audio")


Parts = Annotated[ListOf[Part], Field(max_length=MAX_PARTS), or_a_string(list[Part])]


class Message(Tolerant):
    role: Literal["system", "developer", "user", "assistant"]
    content: Parts = []
    phase: str | None = None
    name: str | None = None


class AgentMessage(Tolerant):
    """What one of Codex's agents says to another."""

    author: str = ""
    recipient: str = ""
    content: Parts = []


class Reasoning(Tolerant):
    summary: Parts = []
    content: Parts = []
    encrypted_content: str = ""


class Call(Tolerant):
    """A call of a function, a custom tool or the search for tools."""

    call_id: str = ""
    name: str = ""
    namespace: str = ""
    arguments: Any = None
    input: str = ""


class Result(Tolerant):
    call_id: str = ""
    name: str = ""
    output: Parts = []


class MoreTools(Tolerant):
    call_id: str = ""
    tools: ListOf[JsonObject] = Field([], max_length=MAX_TOOLS)


class Grammar(Tolerant):
    syntax: str = ""
    definition: str = ""


class NamedTool(Tolerant):
    """A function, a custom tool or a namespace of those."""

    name: str
    description: str = ""
    parameters: JsonObject | None = None
    strict: bool | None = None
    format: Grammar = Grammar.model_construct()
    tools: ListOf[JsonObject] = Field([], max_length=MAX_TOOLS)


class Filters(Tolerant):
    allowed_domains: Any = None
    blocked_domains: Any = None


class WebSearch(Tolerant):
    filters: Filters = Filters.model_construct()
    user_location: Location | None = None
    external_web_access: bool = True


class TextFormat(Tolerant):
    type: Literal["text", "json_object", "json_schema"]
    name: str | None = None
    strict: bool | None = None
    description: str | None = None
    definition: JsonObject | None = Field(None, alias="schema")


class Text(Tolerant):
    format: TextFormat | None = None
    verbosity: str | None = None


class Thinking(Tolerant):
    effort: str | None = None
    summary: str | None = None
    generate_summary: str | None = Field(None, exclude=True)
    mode: str | None = Field(None, exclude=True)
    context: str | None = Field(None, exclude=True)
    experimental: Any = Field(None, exclude=True, description="Left out, with a warning.")


class ToolUpdate(Tolerant):
    """A change to the tools that the model may call from here on."""

    add: ListOf[JsonObject] = Field([], max_length=MAX_TOOLS)
    remove: ListOf[JsonObject] = Field([], max_length=MAX_TOOLS)
    replace: ListOf[JsonObject] | None = Field(None, max_length=MAX_TOOLS)


class ConfigurationUpdate(Tolerant):
    """An item that changes settings for the rest of the conversation."""

    reasoning: Thinking | None = None
    text: Text | None = None
    tools: ToolUpdate | None = None


class ResponsesRequest(OpenAIOptions, Tolerant):
    """The body of `POST /v1/responses`.

    Clients add keys with every release, so an unknown one is a warning and not a refusal.
    """

    input: ListOf[JsonObject] = Field([], max_length=MAX_MESSAGES)
    instructions: str | None = None
    previous_response_id: str | None = None
    stream: bool = False
    background: bool = False
    store: bool = True
    tools: ListOf[JsonObject] = Field([], max_length=MAX_TOOLS)
    tool_choice: Any = None
    max_tool_calls: TokenCount | None = None
    text: Text = Text.model_construct()
    reasoning: Thinking | None = None
    max_output_tokens: TokenCount | None = None

    # Accepted, because they do not change the answer.
    client_metadata: Any = None
    include: Any = None
    stream_options: Any = None

    # Refused.
    conversation: None = None
    prompt: None = None
    moderation: None = None
    messages: None = None

    @field_validator("input", mode="before", json_schema_input_type=str | list[JsonObject])
    @classmethod
    def _as_items(cls, items: Any) -> Any:
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    @field_validator("conversation", "prompt", "messages", mode="before")
    @classmethod
    def _not_read(cls, _: object) -> None:
        raise ValueError("this is not read; use `input`, `instructions` or `previous_response_id`")

    @field_validator("moderation", mode="before")
    @classmethod
    def _not_honoured(cls, _: object) -> None:
        raise ValueError("this cannot be honoured; leave it out")


def left_out(posted: JsonObject) -> list[str]:
    """List the keys that are not read, unless their value asks for nothing."""
    known = keys_of(ResponsesRequest)
    return [
        key for key, value in posted.items() if key not in known and value and value != "disabled"
    ]
