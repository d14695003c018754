"""A Chat Completions request, as far as the gateway can honour one."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, ValidationInfo, field_validator

from gateway.formats.decoding import CacheMarker, Location, OpenAIOptions, Tolerant, or_a_string
from gateway.model.limits import MAX_MESSAGES, MAX_PARTS, MAX_TOOLS
from gateway.model.request import Effort, TokenCount
from gateway.model.validation import ListOf
from gateway.util.jsonio import JsonObject

# The values with which these parameters ask for nothing. No other can be honoured.
_NEUTRAL: dict[str, object] = {
    "n": 1,
    "logprobs": False,
    "top_logprobs": 0,
    "modalities": ["text"],
}

_OFF = {"effort": "none"}

TEMPLATE_SWITCHES = ("enable_thinking", "thinking")  # Qwen's chat template, and DeepSeek's
LOCAL_SAMPLING = (
    "min_p",
    "typical_p",
    "tfs_z",
    "repeat_last_n",
    "mirostat",
    "mirostat_eta",
    "mirostat_tau",
)


class Markable(Tolerant):
    """What can have a cache marker: OpenAI's, or Anthropic's as OpenRouter and LiteLLM take it."""

    cache_control: CacheMarker | None = None
    prompt_cache_breakpoint: CacheMarker | None = None


class Text(Markable):
    type: Literal["text"]
    text: str


class RefusalText(Markable):
    type: Literal["refusal"]
    text: str = Field(alias="refusal")


class ImageUrl(Tolerant):
    url: str
    detail: str = "auto"


class Image(Markable):
    type: Literal["image_url"]
    image_url: ImageUrl


class FileData(Tolerant):
    file_data: str = Field(
        "", description="The gateway stores no files, so `file_id` is of no use."
    )
    filename: str = ""


class File(Markable):
    type: Literal["file"]
    file: FileData


class AudioData(Tolerant):
    data: str
    format: Literal["wav", "mp3"]


class Audio(Markable):
    type: Literal["input_audio"]
    input_audio: AudioData


Part = Annotated[Text | Image | File | Audio, Field(discriminator="type")]
_Said = Annotated[Text | RefusalText, Field(discriminator="type")]
_BOUNDED = Field(max_length=MAX_PARTS)


class Instruction(Markable):
    role: Literal["system", "developer"]
    name: str | None = None
    content: Annotated[ListOf[Text], _BOUNDED, or_a_string(list[Text])] = []


class Question(Markable):
    role: Literal["user"]
    name: str | None = None
    content: Annotated[ListOf[Part], _BOUNDED, or_a_string(list[Part])] = []


class GatewayContent(Tolerant):
    blocks: JsonObject | None = None


class ExtraContent(Tolerant):
    gateway: GatewayContent | None = None


class FunctionCall(Tolerant):
    name: str = ""
    arguments: Any = Field("", description="JSON in a string, or the object itself.")


class CustomCall(Tolerant):
    name: str = ""
    input: str = ""


class Call(Markable):
    id: str = ""
    function: FunctionCall = FunctionCall.model_construct()
    custom: CustomCall | None = None
    extra_content: ExtraContent | None = None


class Answer(Markable):
    role: Literal["assistant"]
    name: str | None = None
    content: Annotated[ListOf[_Said], _BOUNDED, or_a_string(list[_Said])] = []
    refusal: str = ""
    reasoning_content: str = ""
    reasoning: Any = Field(None, description="As text, the same as `reasoning_content`.")
    tool_calls: ListOf[Call] = Field([], max_length=MAX_PARTS)
    extra_content: ExtraContent | None = None
    audio: None = None
    function_call: None = None

    @field_validator("audio", "function_call", mode="before")
    @classmethod
    def _absent(cls, _: object) -> None:
        raise ValueError("cannot be sent to a model; use `content` or `tool_calls`")


class Result(Markable):
    role: Literal["tool"]
    tool_call_id: str = ""
    name: str = ""
    content: Annotated[ListOf[Part], _BOUNDED, or_a_string(list[Part])] = []


class Function(Markable):
    name: str
    description: str | None = None
    parameters: JsonObject | None = None
    strict: bool = False


class FunctionTool(Markable):
    type: Literal["function"]
    function: Function


class NamedSchema(Tolerant):
    description: str | None = None
    definition: JsonObject = Field(alias="schema")


class ResponseFormat(Tolerant):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StreamOptions(Tolerant):
    include_usage: bool = False


class UserLocation(Tolerant):
    approximate: Location | None = None


class WebSearchOptions(Tolerant):
    search_context_size: str = "medium"
    user_location: UserLocation | None = None


class RouterReasoning(Tolerant):
    """OpenRouter's way to ask for thinking."""

    enabled: bool | None = None
    effort: Effort | None = None
    max_tokens: TokenCount | None = None
    exclude: bool = False


class Thinking(Tolerant):
    """Anthropic's way to ask for thinking, which DeepSeek, Kimi and GLM also take."""

    type: Literal["enabled", "adaptive", "disabled"] = "enabled"
    budget_tokens: TokenCount | None = None


class AskedReasoning(NamedTuple):
    """How much thinking a request asks for, in the unified form, and by which parameter."""

    field: str
    reasoning: JsonObject | None


class ChatCompletionRequest(OpenAIOptions):
    """The body of `POST /v1/chat/completions`."""

    messages: ListOf[
        Annotated[Instruction | Question | Answer | Result, Field(discriminator="role")]
    ] = Field(min_length=1, max_length=MAX_MESSAGES)
    stream: bool = False
    stream_options: StreamOptions | None = None
    tools: ListOf[FunctionTool] = Field([], max_length=MAX_TOOLS)
    tool_choice: str | JsonObject | None = None
    response_format: ResponseFormat | None = None
    reasoning_effort: Effort | None = None
    reasoning: RouterReasoning | None = None
    thinking: Thinking | None = None
    chat_template_kwargs: JsonObject = Field({}, description="Its switch for thinking is read.")
    max_completion_tokens: TokenCount | None = None
    max_tokens: TokenCount | None = None
    top_k: float | None = None
    seed: Any = Field(None, description="An integer.")
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    repeat_penalty: float | None = None
    repetition_penalty: float | None = Field(None, description="The same as `repeat_penalty`.")
    logit_bias: JsonObject | None = None
    verbosity: str | None = None
    cache_control: CacheMarker | None = None
    web_search_options: WebSearchOptions | None = None
    stop: Any = Field(None, description="A string, or a list of them.")

    # The sampling options of local servers, which Open WebUI sends. Left out, with a warning.
    min_p: Any = None
    typical_p: Any = None
    tfs_z: Any = None
    repeat_last_n: Any = None
    mirostat: Any = None
    mirostat_eta: Any = None
    mirostat_tau: Any = None

    # Accepted, because they do not change the answer.
    prediction: Any = None
    store: Any = None

    # Refused, unless they have their neutral value.
    audio: Any = None
    function_call: Any = None
    functions: Any = None
    logprobs: Any = None
    modalities: Any = None
    moderation: Any = None
    n: Any = None
    top_logprobs: Any = None

    @field_validator(*_NEUTRAL, "audio", "moderation")
    @classmethod
    def _asks_for_nothing(cls, value: object, info: ValidationInfo) -> object:
        if value != _NEUTRAL.get(info.field_name or ""):
            raise ValueError("this would change the answer, and cannot be honoured; leave it out")
        return value

    @field_validator("functions", "function_call")
    @classmethod
    def _superseded(cls, _: object) -> None:
        raise ValueError("this older form is not read; use `tools` and `tool_choice`")

    @field_validator("reasoning", mode="before", json_schema_input_type=bool | RouterReasoning)
    @classmethod
    def _reasoning_switch(cls, value: object) -> object:
        return {"enabled": value} if isinstance(value, bool) else value

    @field_validator("tool_choice", mode="before")
    @classmethod
    def _choice_form(cls, choice: object) -> object:
        match choice:
            case "auto" | "none" | "required" | {"type": "function", "function": {"name": str()}}:
                return choice
        raise ValueError('should be "auto", "none", "required" or one named function')

    @property
    def wants_one_call(self) -> bool:
        """Whether it forces one call, as frameworks do that would drop a second unseen."""
        return self.parallel_tool_calls is False and isinstance(self.tool_choice, dict)

    @property
    def limit_field(self) -> str:
        """The spelling of the token limit that counts: with both, that of the lower."""
        older, newer = self.max_tokens, self.max_completion_tokens
        return "max_tokens" if older and not (newer and newer <= older) else "max_completion_tokens"

    @property
    def asked_reasoning(self) -> AskedReasoning:
        """Read the four ways to ask for thinking, each of which comes from another host.

        A client may pair a switch with an effort. Off counts first, then an amount, then on.
        """
        asked = []
        if self.reasoning_effort:
            asked.append(AskedReasoning("reasoning_effort", {"effort": self.reasoning_effort}))
        if routers := self.reasoning:
            amount = {"effort": routers.effort} if routers.effort else _budget(routers.max_tokens)
            if amount or routers.enabled is not None:
                asked.append(
                    AskedReasoning("reasoning", _OFF if routers.enabled is False else amount)
                )
        if thinking := self.thinking:
            is_off = thinking.type == "disabled"
            asked.append(
                AskedReasoning("thinking", _OFF if is_off else _budget(thinking.budget_tokens))
            )
        for key in TEMPLATE_SWITCHES:
            if isinstance(is_on := self.chat_template_kwargs.get(key), bool):
                asked.append(AskedReasoning("chat_template_kwargs", {} if is_on else _OFF))
        return min(
            asked,
            key=lambda each: (each.reasoning != _OFF, not each.reasoning),
            default=AskedReasoning("reasoning_effort", None),
        )


def _budget(tokens: int | None) -> JsonObject:
    return {"budgetTokens": tokens} if tokens else {}
