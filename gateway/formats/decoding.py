"""What the decoders share: tolerant models, media, calls and the end user."""

import mimetypes
import re
from contextlib import suppress
from typing import Any

from pydantic import BeforeValidator, ConfigDict, ValidationError, model_validator

from gateway.auth.browser_tokens import check_subject
from gateway.auth.callers import Caller
from gateway.model.errors import FieldPath, GatewayError, invalid
from gateway.model.messages import MediaPart
from gateway.model.validation import Model
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_DATA_URL = re.compile(r"data:([^;,]*+)[^,]*+,")


class Tolerant(Model):
    """Ignores nulls and unknown keys, which SDKs add to the messages that they keep."""

    model_config = ConfigDict(extra="ignore")

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        """Replaces `Model`'s check of this name, and only drops the nulls."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None}


class Location(Tolerant):
    """Where a search's user is."""

    city: str | None = None
    region: str | None = None
    country: str | None = None
    timezone: str | None = None


def or_a_string(parts: Any, called: str = "parts") -> BeforeValidator:
    """Lets a string stand for one part of text. `parts` is the list's type, for OpenAPI."""

    def read(content: object) -> list[Any]:
        if isinstance(content, str):
            return [{"type": "text", "text": content}]
        if not isinstance(content, list):
            raise ValueError(f"should be a string or a list of {called}")
        return content

    return BeforeValidator(read, json_schema_input_type=str | parts)


def image(field: FieldPath, url: str, **more: object) -> MediaPart:
    """OpenAI's formats give no type with an address, and some providers want one."""
    guess = _guess_type(url.partition("?")[0])
    return media(field, url, guess if guess.startswith("image/") else "image/jpeg", **more)


def file(field: FieldPath, url: str, name: str, **more: object) -> MediaPart:
    """An address that tells no type, such as arXiv's, is taken for a PDF's."""
    media_type = _guess_type(name)
    if not (media_type or url.startswith("data:")):
        media_type = _guess_type(url.partition("?")[0]) or "application/pdf"
    return media(field, url, media_type, filename=name or None, **more)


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


def call_input(arguments: object) -> JsonObject:
    """Providers want an object, so arguments that a model once broke go back wrapped in one."""
    parsed = arguments
    if isinstance(arguments, str):
        with suppress(ValueError):
            parsed = jsonio.loads(arguments.strip() or "null")
    if parsed is None:
        return {}
    return parsed if isinstance(parsed, dict) else {"INVALID_JSON": arguments}


def described(schema: JsonObject, description: str | None) -> JsonObject:
    return ({"description": description} if description else {}) | schema


def end_user(caller: Caller, user: object) -> str | None:
    """Clients send any text here, and with a token too. What cannot be a subject is ignored."""
    if isinstance(user, str) and not caller.is_end_user:
        with suppress(ValueError):
            return check_subject(user)
    return None


def _guess_type(name: str) -> str:
    return mimetypes.guess_type(f"file.{name.rpartition('.')[2][:16]}", strict=False)[0] or ""
