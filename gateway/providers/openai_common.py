"""What OpenAI's two wire formats have in common."""

import mimetypes
import re
from typing import Self, TypeVar
from urllib.parse import urlsplit

from pydantic import model_validator

from gateway.model.messages import MediaPart
from gateway.model.request import Request
from gateway.providers.adapt.schemas import Rewriter, SchemaError
from gateway.providers.base import Adapter, drop_empty
from gateway.providers.settings import ProviderSettings
from gateway.util.jsonio import JsonObject

# Where the API is, for the hosts whose address people give without it.
_API_PATHS = {
    r"api\.(openai\.com|mistral\.ai|x\.ai|moonshot\.(ai|cn))|.*:(1234|11434)": "/v1",
    r"api\.groq\.com|.*\.(openai|services\.ai|cognitiveservices)\.azure\.com": "/openai/v1",
    r"openrouter\.ai": "/api/v1",
}


class OpenAISettings(ProviderSettings):
    """The keys that providers of both types have."""

    key_variable = "OPENAI_API_KEY"
    vendor_hosts = r"api\.openai\.com"

    dialect: str | None = None

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if self.dialect not in (None, "openai") and not self.base_url:
            raise ValueError(f"dialect {self.dialect} needs a base_url")
        return self


_S = TypeVar("_S", bound=OpenAISettings)


class OpenAIAdapter(Adapter[_S]):
    """The address and the credentials of a provider of either type."""

    default_base_url = "https://api.openai.com/v1"

    def api_root(self, base_url: str) -> str:
        parts = urlsplit(base_url)
        for host, path in _API_PATHS.items():
            if re.fullmatch(host, parts.netloc) and path.startswith(f"{parts.path}/"):
                return base_url.removesuffix(parts.path) + path
        return base_url

    @property
    def on_azure(self) -> bool:
        dialect = self.settings.dialect
        return dialect == "azure" if dialect else self.host.endswith(".azure.com")

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        if self.on_azure and self.settings.api_key:
            return {"api-key": self.settings.api_key.value}
        return await super().credentials(url, body)


def shared_options(request: Request) -> JsonObject:
    """The options that have the same names on both wires."""
    cache_options = request.prompt_cache_options
    return drop_empty(
        temperature=request.temperature,
        top_p=request.top_p,
        parallel_tool_calls=request.parallel_tool_calls,
        service_tier=request.service_tier,
        prompt_cache_key=request.prompt_cache_key,
        prompt_cache_retention=request.prompt_cache_retention,
        prompt_cache_options=cache_options and cache_options.model_dump(exclude_none=True),
    )


def inline_file(part: MediaPart) -> JsonObject:
    extension = mimetypes.guess_extension(part.media_type) or ""
    stem = (part.filename or "document").removesuffix(extension)
    return {"filename": stem + extension, "file_data": part.as_url}


def schema_format(schema: JsonObject) -> JsonObject:
    """The format of a structured answer. It is strict if the schema is in OpenAI's subset."""
    rewriter = Rewriter()
    try:
        narrowed = rewriter.in_subset(schema, "openai")
    except SchemaError:
        return {"name": "response", "schema": schema, "strict": False}
    loses_nothing = not rewriter.take_warnings() and schema.get("additionalProperties") is False
    sent = narrowed if loses_nothing else schema
    return {"name": "response", "schema": sent, "strict": loses_nothing}
