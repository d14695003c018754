"""The `[hooks]` section: whom the gateway tells about each stream that has ended."""

from base64 import b64decode
from collections.abc import Callable
from typing import Any, Self

from pydantic import Field, PositiveInt, model_validator
from pydantic.json_schema import SkipJsonSchema

from gateway.model.config_fields import FromEnv, HttpUrl, PositiveSeconds
from gateway.model.errors import FieldError
from gateway.model.validation import Model

_SHORTEST_KEY_BYTES = 16


class HookSettings(Model):
    """The webhook to which each finished stream is posted."""

    on_end_url: HttpUrl | None = None
    """The URL to which each finished stream is posted, with its request and its ending."""
    secret: FromEnv | None = Field(None, alias="secret_env")
    """The variable with the `whsec_` secret that signs each post; or several, with commas."""
    timeout_seconds: PositiveSeconds = 15
    """How many seconds the receiver may take to answer one post."""
    retry_seconds: PositiveSeconds = 24 * 3600
    """For how many seconds a post that fails is tried again."""
    max_backlog: PositiveInt = 10_000
    """How many posts may wait for another try; any further one is tried only once."""
    on_end: SkipJsonSchema[Callable[[Any], object] | None] = Field(None, exclude=True)
    """The function that was given to `create_app`. No file can set it."""

    @property
    def signing_keys(self) -> list[bytes]:
        secrets = self.secret.value.split(",") if self.secret else []
        encoded = (secret.strip().removeprefix("whsec_").rstrip("=") for secret in secrets)
        return [b64decode(text + "=" * (-len(text) % 4), validate=True) for text in encoded]

    @model_validator(mode="after")
    def _can_sign(self) -> Self:
        try:
            is_valid = min(map(len, self.signing_keys)) >= _SHORTEST_KEY_BYTES
        except ValueError:
            is_valid = False
        if self.on_end_url and not is_valid:
            reason = "should name a variable that holds a secret in base64, such as the output of"
            raise FieldError(("secret_env",), f'{reason} `echo "whsec_$(openssl rand -base64 32)"`')
        return self
