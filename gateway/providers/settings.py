"""One `[providers.<name>]` section."""

from pydantic import Field, NonNegativeInt

from gateway.request import ProviderType
from gateway.settings import FromEnv, HeaderName, HeaderValue, HttpUrl, PositiveSeconds
from gateway.validation import Model


class ProviderSettings(Model):
    type: ProviderType
    base_url: HttpUrl | None = None
    api_key: FromEnv | None = Field(None, alias="api_key_env")
    headers: dict[HeaderName, HeaderValue] = {}
    secret_headers: dict[HeaderName, FromEnv] = Field({}, alias="headers_env")
    models: list[str] = []  # only listed by /v1/models: any id passes through
    retries: NonNegativeInt = 2
    connect_timeout_seconds: PositiveSeconds = 10
    idle_timeout_seconds: PositiveSeconds = 300
    total_timeout_seconds: PositiveSeconds = 3600
    region: str | None = None
