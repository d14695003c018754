"""The `replay` provider, which answers from a folder of recordings.

It has no wire format of its own. The recorded provider's adapter encodes each request and its
parser reads each response, so only the network is replaced.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from difflib import SequenceMatcher
from functools import cached_property
from os.path import commonprefix
from pathlib import Path
from typing import Any, Literal

import httpx
from pydantic import NonNegativeInt, ValidationError

from gateway.model.config_fields import Secret
from gateway.model.errors import Code, ConfigError, FieldPath, GatewayError, format_path
from gateway.providers.replay.recordings import Recording, comparable_request, read_recordings
from gateway.providers.settings import ProviderSettings
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

# With a key of its own, no adapter asks a cloud's credential chain for one.
_STAND_IN_KEY = Secret("nowhere", "stand-in-key-that-is-never-sent")
_DIFFERENCES_SHOWN = 3
_EXCERPT_LENGTH = 80

_SettingsTypes = Mapping[Any, type[ProviderSettings]]
_Difference = tuple[FieldPath, str, str]
"""A field, with its value in the request and in a recording, as JSON."""


class ReplaySettings(ProviderSettings):
    """The keys of a provider of type `replay`."""

    is_free = True

    type: Literal["replay"]  # type: ignore[assignment]  # no request has options for this type
    path: str
    """The folder of recordings to answer from."""
    paced: bool = False
    """Whether to answer at the recorded pace, and not at once."""
    retries: NonNegativeInt = 0
    """How often to ask again after a recorded failure, which would only be given again."""

    @cached_property
    def recordings(self) -> dict[str, Recording]:
        return read_recordings(Path(self.path))

    def recorded_settings(self, types: _SettingsTypes) -> ProviderSettings:
        """The settings of the provider that was recorded, as they were most recently."""
        *earlier, section = (recording.provider for recording in self.recordings.values())
        if any(other.get("type") != section.get("type") for other in earlier):
            raise ConfigError(f"{self.path}: holds several types of provider; give each a folder")
        try:
            settings_type = types.get(str(section.get("type")), ProviderSettings)
            return settings_type.model_validate(section | {"api_key_env": _STAND_IN_KEY})
        except ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise ConfigError(f"{self.path}: its `provider` cannot be read: {reason}") from None


class Replayer(httpx.AsyncBaseTransport):
    """Finds the recording of a request, and plays its response."""

    def __init__(self, settings: ReplaySettings) -> None:
        self._is_paced = settings.paced
        self._recordings = settings.recordings
        # Of several for one request the newest counts, but a whole one before any other.
        by_merit = sorted(self._recordings.values(), key=lambda recording: recording.whole)
        self._by_request = {_key(each.model, each.request): each for each in by_merit}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        # Some wires name the model only in the address, so it comes beside the request.
        model, body = request.extensions["model"], comparable_request(request.content)
        recording = self._by_request.get(_key(model, body))
        if recording is None:
            raise GatewayError(Code.INVALID_REQUEST, self._why_not(model, body))
        chunks = self._chunks(recording)
        return httpx.Response(recording.status, headers=recording.headers, content=chunks)

    async def _chunks(self, recording: Recording) -> AsyncIterator[bytes]:
        began_at = time.monotonic()
        for chunk in recording.chunks:
            await asyncio.sleep(began_at + chunk.at - time.monotonic() if self._is_paced else 0)
            yield chunk.data

    def _why_not(self, model: str, request: JsonObject) -> str:
        asked = dict(_leaves(request | {"model": model}))
        differences = {
            name: _differences(asked, dict(_leaves(each.request | {"model": each.model})))
            for name, each in self._recordings.items()
        }
        name = min(differences, key=lambda name: _distance(differences[name]))
        shown = list(map(_described, differences[name][:_DIFFERENCES_SHOWN]))
        if more := len(differences[name]) - len(shown):
            shown.append(f"and {more} more")
        return f"there is no recording of this request. The nearest is {name}: {'; '.join(shown)}"


def _key(model: str, request: JsonObject) -> bytes:
    return jsonio.dumps([model, request], sort_keys=True)


def _leaves(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, str]]:
    if value and isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, step))
    else:
        yield path, jsonio.dumps(value).decode()


def _differences(asked: dict[FieldPath, str], recorded: dict[FieldPath, str]) -> list[_Difference]:
    pairs = ((path, asked.get(path, ""), recorded.get(path, "")) for path in asked | recorded)
    return [(path, one, other) for path, one, other in pairs if one != other]


def _distance(differences: list[_Difference]) -> float:
    """One for each field that differs, less how alike its two values are."""
    return sum(1 - SequenceMatcher(None, *_excerpts(*pair)).ratio() for _, *pair in differences)


def _described(difference: _Difference) -> str:
    path, *pair = difference
    asked, recorded = (excerpt or "absent" for excerpt in _excerpts(*pair))
    return f"{format_path(path)} is {asked} here, and {recorded} there"


def _excerpts(one: str, other: str) -> tuple[str, str]:
    """Each text from a little before the place where they part."""
    start = max(0, len(commonprefix([one, other])) - _EXCERPT_LENGTH // 2)  # noqa: RUF071
    end = start + _EXCERPT_LENGTH

    def excerpt(text: str) -> str:
        return f"{'…' if start else ''}{text[start:end]}{'…' if len(text) > end else ''}"

    return excerpt(one), excerpt(other)
