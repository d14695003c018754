"""The unified request: what every client format is decoded to, and every provider is asked from."""

import re
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, InstanceOf, ValidationError, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from gateway.model.errors import FieldError, invalid
from gateway.model.limits import MAX_MESSAGES, MAX_PARTS, MAX_TOOLS
from gateway.model.messages import (
    CacheSwitch,
    CamelModel,
    Keyword,
    Message,
    UserMessage,
    check_tool_results,
)
from gateway.model.passthrough import Passthrough
from gateway.model.validation import (
    WHOLE,
    ListOf,
    Model,
    as_invalid_request,
    explain,
    keys_of,
    unknown,
)
from gateway.util.jsonio import JsonObject

ProviderType = Literal[
    "anthropic", "openai-responses", "openai-chat", "gemini", "bedrock", "ollama", "sandbox"
]
ChoiceMode = Literal["auto", "none", "required"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
ProviderToolName = Literal["web_search", "web_fetch", "code_execution", "image_generation"]
TokenCount = Annotated[int, Field(gt=0, lt=2**31), WHOLE]

MIN_THINKING_BUDGET = 1024  # the least that Claude takes
MAX_LABELS, MAX_LABEL_KEY, MAX_LABEL_VALUE = 16, 64, 512  # OpenAI's limits for `metadata`

Labels = Annotated[
    dict[
        Annotated[str, Field(min_length=1, max_length=MAX_LABEL_KEY)],
        Annotated[str, Field(max_length=MAX_LABEL_VALUE)],
    ],
    Field(max_length=MAX_LABELS, fail_fast=True),
]


class Tool(CamelModel):
    """A function that the model may call."""

    name: str = Field(pattern=r"^[!-~]{1,128}$")
    description: str = ""
    parameters: JsonObject = Field({"type": "object", "properties": {}}, description="JSON Schema.")
    strict: bool = False
    cache: CacheSwitch = None

    @field_validator("parameters")
    @classmethod
    def _takes_an_object(cls, parameters: JsonObject) -> JsonObject:
        return {"type": "object"} | parameters

    @property
    def declaration(self) -> JsonObject:
        described = {"description": self.description} if self.description else {}
        return {"name": self.name, **described, "parameters": self.parameters}


def portable_name(name: str) -> str:
    """A tool's name in the only form that every provider accepts."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


class NamedTool(CamelModel):
    """The choice of one tool that the model must call."""

    name: str


class UserLocation(CamelModel):
    """Where the user is, for a provider's search."""

    city: str | None = None
    region: str | None = None
    country: str | None = Field(None, pattern="^[A-Za-z]{2}$", description="Such as `PT`.")
    timezone: str | None = Field(None, description="Such as `Europe/Lisbon`.")

    @field_validator("country")
    @classmethod
    def _in_capitals(cls, country: str) -> str:
        return country.upper()


class ProviderTool(CamelModel):
    """A tool that the provider runs itself."""

    type: ProviderToolName
    allowed_domains: ListOf[str] = Field([], max_length=MAX_PARTS)
    blocked_domains: ListOf[str] = Field([], max_length=MAX_PARTS)
    max_uses: TokenCount | None = None
    user_location: UserLocation | None = None
    optional: bool = Field(False, description="Leave it out, with a warning, if it is lacking.")

    @field_validator("allowed_domains", "blocked_domains")
    @classmethod
    def _without_scheme(cls, domains: list[str]) -> list[str]:
        """Turn pasted addresses into the bare domains that providers take."""
        bare = [re.sub(r"(?i)^https?://", "", domain.strip()).rstrip("/") for domain in domains]
        if not all(bare):
            raise ValueError("each should be a domain, such as example.com")
        return bare

    @model_validator(mode="after")
    def _has_its_own_options(self) -> Self:
        has_domains = self.allowed_domains or self.blocked_domains
        if has_domains and self.type not in ("web_search", "web_fetch"):
            raise ValueError("only web_search and web_fetch take domains")
        if self.user_location and self.type != "web_search":
            raise ValueError("only web_search takes `userLocation`")
        if self.allowed_domains and self.blocked_domains:
            raise ValueError("give `allowedDomains` or `blockedDomains`, not both")
        return self


class Reasoning(CamelModel):
    """How much the model is to think: by an effort, by a budget, or as it sees fit."""

    effort: Effort | None = None
    budget_tokens: TokenCount | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.effort and self.budget_tokens:
            raise ValueError("give `effort` or `budgetTokens`, not both")
        return self


class StreamChunks(CamelModel):
    """Which kinds of event a stream has, besides its text and its calls."""

    reasoning: bool = False
    tool_args: bool = False
    usage: bool = False
    sources: bool = False
    provider_tools: bool = False
    files: bool = False


class ProviderOptions(CamelModel):
    """Fields to merge into the body that a provider is sent."""

    body: JsonObject = {}


class PromptCacheOptions(CamelModel):
    """OpenAI's options of that name. With them, cache markers are sent as its breakpoints."""

    mode: Keyword | None = None
    ttl: Keyword | None = None


class Approval(CamelModel):
    """A user's decision on a call that an agent asked about."""

    call_id: str
    approved: bool
    reason: str | None = None


class Request(CamelModel):
    """One request for an answer from a model, or for a run of an agent."""

    model: str | None = Field(None, description="`provider/model-id`, or an alias.")
    agent: str | None = Field(None, description="An agent's name, in place of `model`.")
    messages: ListOf[Message] = Field([], max_length=MAX_MESSAGES)
    prompt: str | None = Field(None, description="Short for one user message.")
    system: str | None = None
    tools: ListOf[Tool] = Field([], max_length=MAX_TOOLS)
    tool_choice: ChoiceMode | NamedTool | None = None
    parallel_tool_calls: bool | None = None
    reasoning: Reasoning | None = None
    reasoning_mode: Keyword | None = Field(None, description="OpenAI's, such as `pro`.")
    reasoning_context: Keyword | None = Field(None, description="OpenAI's, such as `all_turns`.")
    max_tokens: TokenCount | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: Annotated[int, Field(ge=0, lt=2**31), WHOLE] | None = None
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63), WHOLE] | None = None
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    repeat_penalty: float | None = Field(None, ge=0, allow_inf_nan=False)
    logit_bias: Annotated[dict[str, float], Field(fail_fast=True)] | None = None
    verbosity: Literal["low", "medium", "high"] | None = None
    stop: ListOf[str] = Field([], max_length=MAX_PARTS)
    response_schema: JsonObject | None = None
    cache: CacheSwitch = None
    auto_cache: bool = Field(False, description="As `cache`, unless that or a marker is given.")
    prompt_cache_key: str | None = Field(None, description="The same for requests of one prefix.")
    prompt_cache_retention: Keyword | None = None
    prompt_cache_options: PromptCacheOptions | None = None
    service_tier: Keyword | None = Field(None, description="Such as `flex` or `priority`.")
    provider_options: Annotated[dict[ProviderType, ProviderOptions], Field(fail_fast=True)] = {}
    provider_tools: ListOf[ProviderTool] = Field([], max_length=MAX_PARTS)
    estimate_usage: bool = Field(False, description="Running `usage` events on every provider.")
    user: str | None = Field(None, description="With an API key: the end user, as a `subject`.")
    metadata: Labels = Field({}, description="The caller's own labels. No provider is sent them.")
    context: str | None = Field(None, description="Added after an agent's system prompt.")
    restart: bool = Field(False, description="Try again after content too, after a `reset` event.")
    recover: bool = Field(False, description="Go on from the text if the provider breaks off.")
    background: bool = Field(False, description="Never abandoned, and kept for a day.")
    approvals: ListOf[Approval] = Field([], max_length=MAX_PARTS)
    stream_chunks: StreamChunks = StreamChunks.model_construct(
        None, **dict.fromkeys(StreamChunks.model_fields, True)
    )
    passthrough: SkipJsonSchema[InstanceOf[Passthrough] | None] = Field(None, exclude=True)
    """Only the Messages format and `load_request` can give this, since no JSON is an instance."""

    @property
    def history(self) -> list[Message]:
        """The messages, or the one that `prompt` stands for."""
        return self.messages or [
            UserMessage.model_validate({"role": "user", "content": self.prompt})
        ]

    @property
    def forces_a_tool(self) -> bool:
        return self.tool_choice not in (None, "auto", "none")

    @property
    def has_cache_markers(self) -> bool:
        lists = (m.content for m in self.messages if isinstance(m.content, list))
        marked = (*self.messages, *self.tools, *(part for parts in lists for part in parts))
        return any(getattr(item, "cache", None) for item in marked)

    @field_validator("model")
    @classmethod
    def _plain_model_id(cls, model: str) -> str:
        model = model.strip()
        if not (0 < len(model) <= 2048 and model.isprintable()):
            raise ValueError("should be `provider/model-id` or an alias, on one line")
        if {".", ".."} & set(model.split("/")):
            raise ValueError("should have no `.` or `..` between its slashes")
        return model

    @field_validator("reasoning", mode="before", json_schema_input_type=bool | Reasoning)
    @classmethod
    def _reasoning_switch(cls, value: Any) -> Any:
        if not isinstance(value, bool | dict):
            raise ValueError('should be true, {"effort": ...} or {"budgetTokens": ...}')
        return value if isinstance(value, dict) else {} if value else None

    @field_validator("stream_chunks", mode="before", json_schema_input_type=bool | StreamChunks)
    @classmethod
    def _chunks_switch(cls, value: Any) -> Any:
        if not isinstance(value, bool | dict):
            raise ValueError("should be true, false or an object such as {reasoning: true}")
        if isinstance(value, bool):
            return dict.fromkeys(keys_of(StreamChunks), value)
        return value

    @field_validator(
        "provider_tools",
        mode="before",
        json_schema_input_type=list[ProviderToolName | ProviderTool],
    )
    @classmethod
    def _provider_tools_by_name(cls, value: Any) -> Any:
        if not isinstance(value, list) or len(value) > MAX_PARTS:
            return value
        return [{"type": tool} if isinstance(tool, str) else tool for tool in value]

    @field_validator("provider_tools")
    @classmethod
    def _each_once(cls, tools: list[ProviderTool]) -> list[ProviderTool]:
        if len({tool.type for tool in tools}) < len(tools):
            raise ValueError("give each tool once")
        return tools

    @field_validator("tool_choice", mode="before")
    @classmethod
    def _choice_form(cls, value: Any) -> Any:
        named = isinstance(value, dict) and list(value) == ["name"] and type(value["name"]) is str
        if not named and value not in ("auto", "none", "required"):
            raise ValueError('should be "auto", "none", "required" or {"name": ...}')
        return value

    @field_validator("stop", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _stops_as_list(cls, value: Any) -> Any:
        stops = [value] if isinstance(value, str) else value
        return [stop for stop in stops if stop != ""] if isinstance(stops, list) else stops

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.model is None) == (self.agent is None):
            raise ValueError('give exactly one of `model`, such as "sandbox/demo", and `agent`')
        if bool(self.messages) == bool(self.prompt and self.prompt.strip()):
            raise ValueError(
                "give exactly one of `messages` and `prompt`, and do not leave it empty"
            )
        last = self.messages[-1] if self.messages else None
        if isinstance(last, UserMessage) and not last.content:
            field = ("messages", len(self.messages) - 1, "content")
            raise FieldError(field, "should not be blank; give some text or a file")
        if len({tool.name for tool in self.tools}) < len(self.tools):
            raise FieldError(("tools",), "each tool needs its own name")
        if self.agent is None:  # or `toolChoice` may name one of the agent's tools
            self.check_tool_choice()
        if self.approvals and self.agent is None:
            raise FieldError(("approvals",), "only an agent asks for these; leave them out")
        check_tool_results(self.messages, {approval.call_id for approval in self.approvals})
        return self

    def capped(self, cap: int | None) -> Self:
        """Return the request with `cap` as both the default and the limit of its output."""
        if cap is None:
            return self
        max_tokens, reasoning = min(self.max_tokens or cap, cap), self.reasoning
        if reasoning and reasoning.budget_tokens and reasoning.budget_tokens >= cap:
            # Thinking counts towards the cap, so half is left for the answer if that is possible.
            budget = max(max_tokens // 2, min(MIN_THINKING_BUDGET, max_tokens - 1), 1)
            reasoning = reasoning.model_copy(update={"budget_tokens": budget})
        return self.model_copy(update={"max_tokens": max_tokens, "reasoning": reasoning})

    def check_tool_choice(self) -> None:
        names = [tool.name for tool in self.tools]
        if isinstance(self.tool_choice, NamedTool) and self.tool_choice.name not in names:
            raise FieldError(("toolChoice",), unknown("tool", self.tool_choice.name, names))
        if self.tool_choice == "required" and not names:
            raise FieldError(("toolChoice",), '"required" needs at least one entry in `tools`')


_M = TypeVar("_M", bound=Model)


def parse(model: type[_M], data: object) -> _M:
    """Validate a client's JSON, or refuse it with the field and the fix."""
    if not isinstance(data, dict):
        raise invalid((), "the request should be a JSON object")
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise as_invalid_request(explain(error, data)) from None


def dump_request(request: Request) -> JsonObject:
    """Give a request as JSON for the gateway's own store, from which `load_request` restores it."""
    data = request.model_dump(by_alias=True, exclude_unset=True)
    if request.passthrough:
        data["passthrough"] = request.passthrough.model_dump()
    return data


def load_request(data: JsonObject) -> Request:
    """Restore what `dump_request` gave. Never give this a client's JSON: it reads a passthrough."""
    if passthrough := data.get("passthrough"):
        data = data | {"passthrough": Passthrough.model_validate(passthrough)}
    # Validation takes null for unset, but `reasoning: false` must still override an alias's option.
    fields = Request.model_fields.items()
    turned_off = {
        name: None for name, field in fields if data.get(field.alias or name, ...) is None
    }
    return Request.model_validate(data).model_copy(update=turned_off)
