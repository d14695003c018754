"""What the decoders share: tolerant models, and media."""

import re
from typing import Any

from pydantic import ConfigDict, ValidationError, model_validator

from gateway.core.errors import FieldPath, GatewayError, invalid
from gateway.core.messages import MediaPart
from gateway.core.validation import Model

_DATA_URL = re.compile(r"data:([^;,]*+)[^,]*+,")


class Tolerant(Model):
    """Ignores unknown keys, which SDKs and applications add to the messages that they keep."""

    model_config = ConfigDict(extra="ignore")

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None}


def media(field: FieldPath, url: str, media_type: str, **more: object) -> MediaPart:
    if part := readable_media(url, media_type, **more):
        return part
    raise unreadable(field)


def unreadable(field: FieldPath) -> GatewayError:
    why = "should be a web address or a base64 data URL, with a media type such as image/png"
    return invalid(field, why)


def readable_media(url: str, media_type: str, **more: object) -> MediaPart | None:
    """From a web address or a data URL, whose own media type comes before `media_type`."""
    inline = _DATA_URL.match(url)
    media_type = (inline and inline[1]) or media_type.partition(";")[0]
    kind = "image" if media_type.startswith("image/") else "file"
    try:
        return MediaPart.model_validate(
            {"type": kind, "mediaType": media_type, "data" if inline else "url": url, **more}
        )
    except ValidationError:
        return None


def as_data_url(data: str) -> str:
    return data if data.startswith("data:") else f"data:;base64,{data}"
