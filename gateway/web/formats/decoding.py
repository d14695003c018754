"""What the decoders share: tolerant models, media, and refusals in the client's own words."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ConfigDict, ValidationError, model_validator

from gateway.core.errors import GatewayError, invalid
from gateway.core.messages import MediaPart
from gateway.core.validation import Model

_FIELD = re.compile(r"[\w.\[\]-]+(?=: )")
_DATA_URL = re.compile(r"data:([^;,]*+)[^,]*+,")
_SHARED_ADVICE = {"`data`": "a data URL", "this `url`": "this URL"}


class Tolerant(Model):
    """Ignores unknown keys, which SDKs and applications add to the messages that they keep."""

    model_config = ConfigDict(extra="ignore")

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None}


def media(field: str, url: str, media_type: str) -> MediaPart:
    """From a web address or a data URL, whose own media type comes before `media_type`."""
    inline = _DATA_URL.match(url)
    media_type = (inline and inline[1]) or media_type.partition(";")[0]
    kind = "image" if media_type.startswith("image/") else "file"
    try:
        return MediaPart.model_validate(
            {"type": kind, "mediaType": media_type, "data" if inline else "url": url}
        )
    except ValidationError:
        why = "should be a web address or a base64 data URL, with a media type such as image/png"
        raise invalid(field, why) from None


def field_of(message: str) -> str | None:
    """The field that a refusal opens with, if it does."""
    found = _FIELD.match(message)
    return found[0] if found else None


@contextmanager
def respelled(spell: Callable[[str], str], advice: dict[str, str]) -> Iterator[None]:
    """Reword refusals of the unified request: their field by `spell`, the rest by `advice`."""
    try:
        yield
    except GatewayError as error:
        if field := field_of(error.message):
            rest = error.message.removeprefix(field)
            for ours, theirs in (_SHARED_ADVICE | advice).items():
                rest = rest.replace(ours, theirs)
            error.message = spell(field) + rest
        raise
