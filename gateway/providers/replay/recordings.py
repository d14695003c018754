"""Recordings: a provider's exchanges, saved with their chunks and their pace, one to a file.

A recording holds the request's body, the response's exact bytes, and the settings that decide how
the provider is spoken to. It holds no request header, and so no credential. People keep these files
with their tests, so every later release must read version 1.
"""

import asyncio
import base64
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterable
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, Self, cast

import httpx
from pydantic import BaseModel, ValidationError

from gateway.model.config_fields import Secret
from gateway.model.errors import ConfigError
from gateway.providers.settings import ProviderSettings
from gateway.telemetry.logs import logger
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

# The response headers that the gateway reads. Others may name the account, or set a cookie.
_SAVED_HEADERS = re.compile(r"content-type|.*retry.*|.*request-?id|x-amzn-errortype")
_SAVED_COMMON_SETTINGS = {"type", "base_url", "profiles"}
_CREDENTIAL_FIELDS = {"authorization", "authorization_token", "api_key"}  # as for an MCP server
_SHORTEST_CREDENTIAL = 8  # a shorter one is a placeholder, which may also be a word of the answer
_MADE_UP_CALL_ID = re.compile(r"\bcall_[0-9a-f]{24}\b")


class Chunk(BaseModel):
    """What one read gave: as text, unless it is binary or ends within a character."""

    at: float
    """Seconds since the request was sent."""
    text: str | None = None
    base64: str | None = None

    @classmethod
    def of(cls, at: float, data: bytes) -> Self:
        try:
            return cls(at=round(at, 4), text=data.decode())
        except UnicodeDecodeError:
            return cls(at=round(at, 4), base64=base64.b64encode(data).decode())

    @property
    def data(self) -> bytes:
        return base64.b64decode(self.base64) if self.base64 else (self.text or "").encode()


class Recording(BaseModel):
    """One request and its response."""

    version: Literal[1]
    provider: JsonObject
    """The provider's section of the configuration, without its credentials and timeouts."""
    model: str
    request: JsonObject
    status: int
    headers: dict[str, str]
    chunks: list[Chunk]
    whole: bool
    """False if either side hung up before the body had ended."""


def read_recordings(folder: Path) -> dict[str, Recording]:
    """The folder's recordings by file name, oldest first. Raises ConfigError if it has none."""
    recordings = {}
    for path in sorted(folder.glob("*.json")):
        try:
            recordings[path.name] = Recording.model_validate_json(path.read_bytes())
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None
        except ValidationError as error:
            first = error.errors()[0]
            why = ": ".join([*map(str, first["loc"]), first["msg"]])
            raise ConfigError(f"{path}: not a recording ({why})") from None
    if not recordings:
        raise ConfigError(f'{folder}: no recordings there; make some with `record = "{folder}"`')
    return recordings


def comparable_request(body: bytes) -> JsonObject:
    """A request's body without credentials, and without the ids that differ from run to run."""
    text = _MADE_UP_CALL_ID.sub("call_made_up", body.decode())
    return cast(JsonObject, _without_credentials(jsonio.loads_frame(text.encode())))


def _without_credentials(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: "[redacted]"
            if key.lower() in _CREDENTIAL_FIELDS and isinstance(item, str)
            else _without_credentials(item)
            for key, item in value.items()
        }
    return list(map(_without_credentials, value)) if isinstance(value, list) else value


class Recorder:
    """Saves one provider's exchanges in a folder."""

    def __init__(self, folder: Path, settings: ProviderSettings) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"{folder}: cannot record there: {error.strerror}") from None
        self._folder = folder
        common = ProviderSettings.model_fields.keys() - _SAVED_COMMON_SETTINGS
        saved = {key for key, v in settings if key not in common and not isinstance(v, Secret)}
        self._provider = settings.model_dump(mode="json", include=saved, exclude_defaults=True)

    def recording(
        self,
        response: httpx.Response,
        model: str,
        body: bytes,
        sent_at: float,
        credentials: Iterable[str],
    ) -> httpx.Response:
        """The same response, which is saved when it is closed."""
        headers = {k: v for k, v in response.headers.items() if _SAVED_HEADERS.fullmatch(k)}

        def save(chunks: list[tuple[float, bytes]], *, whole: bool) -> None:
            masked = _masked([data for _, data in chunks], credentials)
            recording = Recording(
                version=1,
                provider=self._provider,
                model=model,
                request=comparable_request(body),
                status=response.status_code,
                headers=headers,
                chunks=list(map(Chunk.of, (at - sent_at for at, _ in chunks), masked)),
                whole=whole,
            )
            self._write(recording)

        stream = _CopiedBody(cast(httpx.AsyncByteStream, response.stream), save)
        return httpx.Response(response.status_code, headers=response.headers, stream=stream)

    def _write(self, recording: Recording) -> None:
        path = self._folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}.partial"
        try:
            path.write_text(recording.model_dump_json(indent=1, exclude_none=True), "utf-8")
            path.rename(path.with_suffix(".json"))
        except OSError as error:  # the answer matters more than its recording
            logger.warning("cannot record", folder=str(self._folder), reason=error.strerror)


class _CopiedBody(httpx.AsyncByteStream):
    """A body that notes each chunk as it passes, and has them saved when it is closed."""

    def __init__(self, body: httpx.AsyncByteStream, save: Callable[..., None]) -> None:
        self._body = body
        self._source = aiter(body)
        self._save = save
        self._chunks: list[tuple[float, bytes]] = []
        self._is_whole = False

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        chunk = await anext(self._source, None)
        if chunk is None:
            self._is_whole = True
            raise StopAsyncIteration
        self._chunks.append((time.monotonic(), chunk))
        return chunk

    async def aclose(self) -> None:
        await self._body.aclose()
        await asyncio.to_thread(self._save, self._chunks, whole=self._is_whole)


def _masked(chunks: list[bytes], credentials: Iterable[str]) -> list[bytes]:
    """Star out any key that a provider quotes, even across chunks, and keep the chunks' sizes."""
    body = b"".join(chunks)
    for credential in credentials:
        key = credential.rpartition(" ")[2].encode()  # without a scheme such as `Bearer`
        if len(key) >= _SHORTEST_CREDENTIAL:
            body = body.replace(key, b"*" * len(key))
    ends = accumulate(map(len, chunks))
    return [body[end - len(chunk) : end] for chunk, end in zip(chunks, ends, strict=True)]
