"""What OpenAI's two wire formats have in common."""

import mimetypes
from typing import Any, Self, TypeVar

from pydantic import model_validator

from gateway.core.jsonio import JsonObject
from gateway.core.messages import MediaPart
from gateway.providers.adapter import Adapter
from gateway.providers.settings import ProviderSettings


class OpenAISettings(ProviderSettings):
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
    default_base_url = "https://api.openai.com/v1"

    @property
    def on_azure(self) -> bool:
        dialect = self.settings.dialect
        return dialect == "azure" if dialect else self.host.endswith(".azure.com")

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        if self.on_azure and self.settings.api_key:
            return {"api-key": self.settings.api_key.value}
        return await super().credentials(url, body)


def inline_file(part: MediaPart) -> JsonObject:
    extension = mimetypes.guess_extension(part.media_type) or ""
    return {"filename": f"document{extension}", "file_data": part.as_url}


def schema_format(schema: JsonObject) -> JsonObject:
    """Strict mode guarantees the schema, but refuses one that is outside its subset."""
    return {"name": "response", "schema": schema, "strict": _is_strict(schema)}


def _is_strict(schema: Any) -> bool:
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.keys() & {"oneOf", "allOf", "not", "if"}:
        return False
    if schema.get("type") == "object":
        properties, required = schema.get("properties", {}), schema.get("required", [])
        if not (isinstance(properties, dict) and isinstance(required, list)):
            return False
        optional = properties.keys() - set(map(str, required))
        if optional or schema.get("additionalProperties") is not False:
            return False
    return all(map(_is_strict, schema.values()))
