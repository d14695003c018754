"""A Messages request, as far as the gateway reads one. The rest of it is for Claude alone."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag, field_validator

from gateway.formats.decoding import Tolerant, or_a_string
from gateway.model.limits import MAX_MESSAGES, MAX_PARTS, MAX_TOOLS
from gateway.model.request import TokenCount
from gateway.model.validation import WHOLE, ListOf
from gateway.util.jsonio import JsonObject


class CacheControl(Tolerant):
    ttl: str = "5m"


class _Cacheable(Tolerant):
    cache_control: CacheControl | None = None


class TextBlock(_Cacheable):
    type: Literal["text"]
    text: str


class BlockSource(Tolerant):
    type: str
    media_type: str = ""
    data: str = ""
    url: str = ""
    content: "Blocks" = []


class Switch(Tolerant):
    enabled: bool = False


class MediaBlock(_Cacheable):
    type: Literal["image", "document"]
    source: BlockSource
    title: str | None = None
    context: str = ""
    citations: Switch = Switch.model_construct()


class SearchResultBlock(_Cacheable):
    type: Literal["search_result"]
    source: str
    title: str
    content: ListOf[TextBlock]
    citations: Switch = Switch.model_construct()


class ThinkingBlock(_Cacheable):
    type: Literal["thinking", "redacted_thinking"]
    thinking: str = ""
    signature: str = ""
    data: str = ""


class ToolUseBlock(_Cacheable):
    type: Literal["tool_use"]
    id: str = ""
    name: str = ""
    input: JsonObject = {}


class ToolResultBlock(_Cacheable):
    type: Literal["tool_result"]
    tool_use_id: str = ""
    content: "Blocks" = []
    is_error: bool = False


class OtherBlock(_Cacheable):
    type: str
    id: Any = None
    tool_use_id: Any = None
    tool_name: Any = None
    content: Any = None


_READ = (
    *("text", "image", "document", "search_result"),
    *("thinking", "redacted_thinking", "tool_use", "tool_result"),
)


def _kind(block: Any) -> str | None:
    kind = block.get("type") if isinstance(block, dict) else None
    return None if not isinstance(kind, str) else kind if kind in _READ else "other"


Block = Annotated[
    Annotated[TextBlock, Tag("text")]
    | Annotated[MediaBlock, Tag("image")]
    | Annotated[MediaBlock, Tag("document")]
    | Annotated[SearchResultBlock, Tag("search_result")]
    | Annotated[ThinkingBlock, Tag("thinking")]
    | Annotated[ThinkingBlock, Tag("redacted_thinking")]
    | Annotated[ToolUseBlock, Tag("tool_use")]
    | Annotated[ToolResultBlock, Tag("tool_result")]
    | Annotated[OtherBlock, Tag("other")],
    Discriminator(
        _kind, custom_error_type="block", custom_error_message="should be a block with a `type`"
    ),
]
Blocks = Annotated[ListOf[Block], Field(max_length=MAX_PARTS), or_a_string(list[Block], "blocks")]
TextBlocks = Annotated[
    ListOf[TextBlock], Field(max_length=MAX_PARTS), or_a_string(list[TextBlock], "blocks")
]


class InputMessage(_Cacheable):
    role: Literal["user", "assistant", "system"]
    content: Blocks = []
    clear_at: Any = None
    output_config: Any = None


class ToolDefinition(_Cacheable):
    type: str = "custom"
    name: str | None = None
    description: str | None = None
    input_schema: JsonObject | None = None
    strict: bool | None = None
    allowed_domains: ListOf[str] | None = None
    blocked_domains: ListOf[str] | None = None
    max_uses: int | None = None
    user_location: JsonObject | None = None


class ToolChoice(Tolerant):
    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class ThinkingConfig(Tolerant):
    type: Literal["enabled", "adaptive", "disabled", "between_tools"]
    budget_tokens: TokenCount | None = None


class OutputFormat(Tolerant):
    definition: JsonObject = Field(alias="schema")


class OutputConfig(Tolerant):
    effort: str | None = None
    format: OutputFormat | None = None


class MessagesRequest(_Cacheable):
    model: str = Field(description="`provider/model-id`, an alias or an agent.")
    messages: ListOf[InputMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    system: TextBlocks = []
    stream: bool = False
    max_tokens: Annotated[int, Field(ge=0), WHOLE] | None = Field(None, description="0 means 1.")
    tools: ListOf[ToolDefinition] = Field([], max_length=MAX_TOOLS)
    tool_choice: ToolChoice | None = None
    thinking: ThinkingConfig | None = None
    output_config: OutputConfig = OutputConfig.model_construct()
    output_format: OutputFormat | None = Field(None, description="Now `output_config.format`.")
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    stop_sequences: ListOf[str] | None = None
    provider_options: JsonObject | None = Field(None, description="As `providerOptions`.")
    thread: None = Field(None, description="Refused: send the whole history.")

    @field_validator("thread", mode="before")
    @classmethod
    def _no_threads(cls, _: object) -> None:
        raise ValueError("the gateway keeps no threads; send the whole history without this")
