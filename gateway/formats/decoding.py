"""What the decoders share: their base class, tolerant models, media, calls and the end user."""

import hashlib
import mimetypes
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_snake

from gateway.auth.browser_tokens import check_subject
from gateway.auth.callers import Caller
from gateway.formats.history import UnreadableFile
from gateway.model.errors import FieldPath, invalid
from gateway.model.events import RequestWarning
from gateway.model.messages import MediaPart
from gateway.model.request import MAX_LABEL_KEY, MAX_LABEL_VALUE, MAX_LABELS
from gateway.model.validation import Model
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_DATA_URL = re.compile(r"data:([^;,]*+)[^,]*+,")
_MAX_NAMED = 10
_LABEL_LIMITS = (
    f"it takes {MAX_LABELS} strings of up to {MAX_LABEL_VALUE} characters, "
    f"under keys of up to {MAX_LABEL_KEY}"
)
_TTL_SECONDS = {"5m": 300, "1h": 3600, "12h": 43_200}

DecodedFile = MediaPart | UnreadableFile


class Decoder(ABC):
    """Translates one request in a client's format to the unified request."""

    def __init__(self) -> None:
        self._warnings: list[RequestWarning] = []

    @abstractmethod
    def unified(self) -> JsonObject:
        """Return the unified request, as JSON."""

    @abstractmethod
    def client_field(self, field: FieldPath) -> FieldPath:
        """Say where a field of the unified request stands in what the client posted."""

    def warn(self, field: str, message: str) -> None:
        """Add a warning, once. `field` labels a metric, so it must not be the client's choice."""
        warning = RequestWarning(field=field, message=message)
        if warning not in self._warnings:
            self._warnings.append(warning)

    def warn_left_out(self, field: str, what: Sequence[str]) -> None:
        if what:
            self.warn(field, f"left out: {', '.join(list(dict.fromkeys(what))[:_MAX_NAMED])}")

    def warnings(self) -> list[RequestWarning]:
        """What `unified` had to repair or leave out."""
        return self._warnings

    def labels(self, metadata: object) -> JsonObject | None:
        """Pick what can be a label from a `metadata`, in which some frameworks put any JSON."""
        given = metadata if isinstance(metadata, dict) else {}
        valid = [
            (key, value)
            for key, value in given.items()
            if isinstance(value, str)
            and 0 < len(key) <= MAX_LABEL_KEY
            and len(value) <= MAX_LABEL_VALUE
        ][:MAX_LABELS]
        if len(valid) < sum(value is not None for value in given.values()):
            self.warn("metadata", f"some was left out; {_LABEL_LIMITS}")
        return dict(valid) or None


class Tolerant(Model):
    """A model that ignores nulls and unknown keys, which SDKs add to the messages they keep."""

    model_config = ConfigDict(extra="ignore")

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        """Drop the nulls. This replaces `Model`'s check of the same name."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None}


class Location(Tolerant):
    """Where a search's user is."""

    city: str | None = None
    region: str | None = None
    country: str | None = None
    timezone: str | None = None


class CacheMarker(Tolerant):
    """Anthropic's `cache_control`, or OpenAI's `prompt_cache_breakpoint`."""

    ttl: Literal["5m", "30m", "1h", "12h"] | None = None

    @property
    def unified(self) -> JsonObject:
        # Half an hour is OpenAI's default, and must not buy Claude's dearer hour.
        return {"ttlSeconds": _TTL_SECONDS[self.ttl]} if self.ttl in _TTL_SECONDS else {}


class CacheOptions(Tolerant):
    """OpenAI's `prompt_cache_options`."""

    mode: str | None = None
    ttl: str | None = None
    prewarm: Literal[False] = False


class OpenAIOptions(Model):
    """The fields that Chat Completions and Responses requests have in common."""

    model: str = Field(description="`provider/model-id`, an alias or an agent.")
    temperature: float | None = None
    top_p: float | None = None
    parallel_tool_calls: bool | None = None
    service_tier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = None
    prompt_cache_options: CacheOptions | None = None
    user: Any = Field(None, description="The end user.")
    safety_identifier: Any = Field(None, description="The end user, if there is no `user`.")
    metadata: JsonObject = Field(
        {}, description="Labels for the gateway's log. No provider gets them."
    )
    provider_options: JsonObject | None = Field(None, description="As `providerOptions`.")

    def shared_fields(
        self, *, has_tools: bool, has_results: bool, has_breakpoints: bool
    ) -> JsonObject:
        """Give these fields as the unified request has them."""
        options = self.prompt_cache_options or (CacheOptions() if has_breakpoints else None)
        # OpenAI caches unasked, so its clients set no markers. These show that one will be back.
        will_return = bool(self.prompt_cache_key or self.prompt_cache_retention) or has_results
        return {
            "model": self.model,
            "temperature": self.temperature,
            "topP": self.top_p,
            "parallelToolCalls": self.parallel_tool_calls if has_tools else None,
            "serviceTier": None if self.service_tier in ("auto", "") else self.service_tier,
            "promptCacheKey": self.prompt_cache_key or None,
            "promptCacheRetention": self.prompt_cache_retention or None,
            "promptCacheOptions": options and {"mode": options.mode, "ttl": options.ttl},
            "autoCache": (will_return and not (options and options.mode == "explicit")) or None,
            "providerOptions": self.provider_options,
        }


def in_snake_case(field: FieldPath) -> FieldPath:
    """Name a field of the unified request as the formats of OpenAI and Anthropic would."""
    return (to_snake(str(field[0])), *field[1:]) if field else field


def or_a_string(parts: Any, called: str = "parts") -> BeforeValidator:
    """Let a string stand for one part of text. `parts` is the list's type, for OpenAPI."""

    def read(content: object) -> list[Any]:
        if isinstance(content, str):
            return [{"type": "text", "text": content}]
        if not isinstance(content, list):
            raise ValueError(f"should be a string or a list of {called}")
        return content

    return BeforeValidator(read, json_schema_input_type=str | parts)


def image(field: FieldPath, url: str, **more: object) -> DecodedFile:
    """Read an image, guessing its type from its address, since some providers want one."""
    guess = _guess_type(url.partition("?")[0])
    return media(field, url, guess if guess.startswith("image/") else "image/jpeg", **more)


def file(field: FieldPath, url: str, name: str, **more: object) -> DecodedFile:
    """Read a file. An address that tells no type, such as arXiv's, is taken for a PDF's."""
    media_type = _guess_type(name)
    if not (media_type or url.startswith("data:")):
        media_type = _guess_type(url.partition("?")[0]) or "application/pdf"
    return media(field, url, media_type, filename=name or None, **more)


def media(field: FieldPath, url: str, media_type: str, **more: object) -> DecodedFile:
    why = "should be a web address or a base64 data URL, with a media type such as image/png"
    return readable_media(url, media_type, **more) or UnreadableFile(invalid(field, why))


def readable_media(url: str, media_type: str, **more: object) -> MediaPart | None:
    """Read a web address or a data URL, whose own media type comes before `media_type`."""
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
    """Read a call's arguments. Providers want an object, so broken ones are wrapped in one."""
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
    """Make a subject of the text with which a client names its user, unless it has one already.

    Any text must give a subject of its own, or its request would act as the whole key.
    """
    if user in (None, "") or caller.is_end_user:
        return None
    text = user if isinstance(user, str) else jsonio.dumps(user).decode()
    try:
        return check_subject(text)
    except ValueError:
        return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _guess_type(name: str) -> str:
    return mimetypes.guess_type(f"file.{name.rpartition('.')[2][:16]}", strict=False)[0] or ""
