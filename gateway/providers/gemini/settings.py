"""The keys of a provider of type `gemini`."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Annotated, Self

from pydantic import Field, model_validator

from gateway.model.config_fields import one_of
from gateway.providers.gemini.profiles import FAMILIES
from gateway.providers.profiles.profile import Families
from gateway.providers.settings import URL_WORD, ProviderSettings, section_if_set
from gateway.util.extras import needs_extra
from gateway.util.jsonio import JsonObject


class GeminiSettings(ProviderSettings):
    """The section of the Gemini API or of a Vertex AI project."""

    key_variable = "GEMINI_API_KEY"
    vendor_hosts = r"generativelanguage\.googleapis\.com"

    dialect: Annotated[str, one_of("gemini", "vertex")] | None = None
    """Which API it is, `gemini` or `vertex`; by default Vertex if `project` is set."""
    reasoning_style: Annotated[str, one_of("level", "budget")] | None = None
    """How thinking is asked for, `level` or `budget`; by default, as the model's id suggests."""
    region: str | None = Field(None, pattern=URL_WORD)
    """The Vertex AI location; by default `global`."""
    project: str | None = Field(None, pattern=URL_WORD)
    """The Google Cloud project, for Vertex AI."""
    api_version: str | None = Field(None, pattern=URL_WORD)
    """The API's version; by default `v1beta`, or `v1` on Vertex AI."""

    @property
    def families(self) -> Families:
        return FAMILIES

    @classmethod
    def usual_sections(cls, env: Mapping[str, str]) -> dict[str, JsonObject]:
        return section_if_set("gemini", cls.key_variable, env, env.get("GOOGLE_GEMINI_BASE_URL"))

    @classmethod
    def usual_keys(cls, section: JsonObject, env: Mapping[str, str]) -> JsonObject:
        on_vertex = section.get("dialect") == "vertex" or "project" in section
        return {} if on_vertex else super().usual_keys(section, env)

    @property
    def on_vertex(self) -> bool:
        return self.dialect == "vertex" or self.project is not None

    @model_validator(mode="after")
    def _can_sign_in(self) -> Self:
        if self.base_url and self.base_url.rstrip("/").endswith("/openai"):
            raise ValueError('this base_url is for type "openai-chat"; or end it before /openai')
        if self.region and not self.on_vertex:
            raise ValueError("region applies only to Vertex; set `project` too")
        if self.api_key or not self.on_vertex:
            return self
        if not self.project:
            raise ValueError("Vertex needs a `project`, or an api_key_env")
        if not (find_spec("google") and find_spec("google.auth")):
            raise ValueError(needs_extra("Vertex", "vertex") + ", or set api_key_env")
        return self
