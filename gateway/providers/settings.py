"""One `[providers.<name>]` section."""

import re
from importlib.util import find_spec
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationInfo, model_validator

from gateway.core.request import ProviderType
from gateway.core.settings import (
    FromEnv,
    HeaderName,
    HeaderValue,
    HttpUrl,
    PositiveSeconds,
    environment,
)
from gateway.core.validation import Model

# By type: the variable that usually holds its key, and the vendor's addresses that may be sent it.
_USUAL_KEYS = {
    "anthropic": ("ANTHROPIC_API_KEY", r"api\.anthropic\.com"),
    "openai-responses": ("OPENAI_API_KEY", r"api\.openai\.com"),
    "openai-chat": ("OPENAI_API_KEY", r"api\.openai\.com"),
    "gemini": ("GEMINI_API_KEY", r"generativelanguage\.googleapis\.com"),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK", r"bedrock-runtime\.[\w-]+\.amazonaws\.com"),
}

_CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "dialect": {
        "openai-chat": (
            *("openai", "azure", "deepseek", "groq", "mistral"),
            *("openrouter", "vllm", "xai", "generic"),
        ),
        "openai-responses": ("openai", "azure"),
        "gemini": ("gemini", "vertex"),
    },
    "reasoning_style": {
        "anthropic": ("adaptive", "budget"),
        "gemini": ("level", "budget"),
        "bedrock": ("adaptive", "budget", "reasoning", "reasoning_effort", "nova", "qwen", "none"),
    },
}
_ONLY_FOR = {
    "dialect": _CHOICES["dialect"].keys(),
    "reasoning_style": _CHOICES["reasoning_style"].keys(),
    "max_tokens_field": {"openai-chat"},
    "default_max_tokens": {"anthropic"},
    "eager_tool_streaming": {"anthropic"},
    "region": {"bedrock", "gemini"},
    "project": {"gemini"},
    "api_version": {"gemini"},
    "tokens_per_second": {"sandbox"},
}
_ROUTE = re.compile(r"/(chat/completions|responses|v1/messages|api/chat)/?$")
_WORD = r"^[a-z0-9][a-z0-9.:-]*$"


class ProviderSettings(Model):
    type: ProviderType
    base_url: HttpUrl | None = None
    api_key: FromEnv | None = Field(None, alias="api_key_env")
    headers: dict[HeaderName, HeaderValue] = {}
    secret_headers: dict[HeaderName, FromEnv] = Field({}, alias="headers_env")
    models: list[str] = []  # only listed by /v1/models: any id passes through

    retries: NonNegativeInt = 2
    max_retry_wait_seconds: PositiveSeconds = 20
    connect_timeout_seconds: PositiveSeconds = 10
    idle_timeout_seconds: PositiveSeconds = 300
    total_timeout_seconds: PositiveSeconds = 3600

    dialect: str | None = None
    reasoning_style: str | None = None
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    default_max_tokens: PositiveInt = 32_000
    eager_tool_streaming: bool = True
    region: str | None = Field(None, pattern=_WORD)
    project: str | None = Field(None, pattern=_WORD)
    api_version: str | None = Field(None, pattern=_WORD)
    tokens_per_second: PositiveInt = 30

    @property
    def on_vertex(self) -> bool:
        return self.dialect == "vertex" or self.project is not None

    @model_validator(mode="before")
    @classmethod
    def _usual_variables(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        env, usual = environment(info), {}
        variable, host = _USUAL_KEYS.get(str(data.get("type")), ("", ""))
        base_url = data.get("base_url")
        at_vendor = not base_url or re.fullmatch(rf"https://{host}(/.*)?", str(base_url))
        on_vertex = data.get("dialect") == "vertex" or "project" in data
        if env.get(variable, "").strip() and at_vendor and not on_vertex:
            usual["api_key_env"] = variable
        region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")
        if data.get("type") == "bedrock" and region:
            usual["region"] = region
        return usual | data

    @model_validator(mode="after")
    def _fits_type(self) -> Self:
        for key, types in _ONLY_FOR.items():
            if key in self.model_fields_set and self.type not in types:
                raise ValueError(f"{key} applies only to the types {', '.join(sorted(types))}")
        for key, value in ("dialect", self.dialect), ("reasoning_style", self.reasoning_style):
            if value is not None and value not in (choices := _CHOICES[key][self.type]):
                raise ValueError(f"{key} should be one of {', '.join(choices)}")
        if self.base_url and (urlsplit(self.base_url).query or "#" in self.base_url):
            raise ValueError("base_url should have no query or fragment")
        if self.base_url and (route := _ROUTE.search(self.base_url)):
            raise ValueError(f"base_url should end before {route[0]}, which the gateway adds")
        if self.type == "gemini" and self.region and not self.on_vertex:
            raise ValueError("region applies only to Vertex; set `project` too")
        if self.dialect not in (None, "openai", "gemini", "vertex") and not self.base_url:
            raise ValueError(f"dialect {self.dialect} needs a base_url")
        return self

    @model_validator(mode="after")
    def _can_sign_in(self) -> Self:
        if self.type == "bedrock" and not self.region and not (self.base_url and self.api_key):
            raise ValueError("bedrock needs a region; set `region` or export AWS_REGION")
        if self.api_key:
            return self
        if self.type == "bedrock" and not find_spec("botocore"):
            raise ValueError("SigV4 needs the `bedrock` extra; install it, or set api_key_env")
        if self.on_vertex and not self.project:
            raise ValueError("Vertex needs a `project`, or an api_key_env")
        if self.on_vertex and not (find_spec("google") and find_spec("google.auth")):
            raise ValueError("Vertex needs the `vertex` extra; install it, or set api_key_env")
        return self
