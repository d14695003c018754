"""One request to one provider: the thin shell that awaits bytes and hands them to a parser."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, suppress

import httpx

from gateway.model.config_fields import redact
from gateway.model.errors import Code, GatewayError
from gateway.model.event_kinds import KINDS
from gateway.model.events import Done, FinishReason, LiveEvent
from gateway.model.ledger import LedgerEntry
from gateway.model.messages import BLOCKS_VERSION
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.errors import http_error
from gateway.upstream.provider import Outgoing, Provider
from gateway.upstream.transport import NETWORK_ERRORS, chunks_of
from gateway.upstream.watchdog import Watchdog
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_MAX_REJECTION_BYTES = 64 * 1024
_REJECTION_SECONDS = 2
_MAX_MESSAGE_LENGTH = 1000
# A connection can be used again only once its body has been read to the end, which may come a
# moment after the answer's last frame.
_LINGER_SECONDS = 0.2
_PARAMETER = re.compile(rb'"param": ?"([!#-~]{1,100})"')
_MASKED_KEY = re.compile(r"[\w-]{0,40}\*{3,}[\w-]*")  # OpenAI quotes a bad key as sk-ab***yz


class Attempt:
    """Sends one encoded request, and turns the response into events and a result."""

    def __init__(
        self, provider: Provider, outgoing: Outgoing, used_call_ids: frozenset[str]
    ) -> None:
        self.provider = provider
        self.outgoing = outgoing
        self.model = outgoing.draft.model
        self.request_id: str | None = None
        self.rejection = ""
        """If the provider rejected the request: its words, and the parameter that they name."""
        self.has_response = False
        """Whether the provider has accepted the request."""
        self.has_content = False
        limits = provider.limits
        names = {sent: own for own, sent in outgoing.draft.sent_names.items()}
        self.accumulator = Accumulator(limits.max_arguments_bytes, used_call_ids, tool_names=names)
        self._parser = outgoing.parser(self.accumulator, limits.max_frame_bytes)
        self._credentials: dict[str, str] = {}
        self._code: Code | None = None
        self._status: int | None = None
        self._began_at = time.monotonic()

    @property
    def seconds(self) -> float:
        """The time since the attempt began."""
        return time.monotonic() - self._began_at

    async def run(
        self,
        emit: Callable[[list[LiveEvent]], None],
        on_first_token: Callable[[float], None],
        first_token_timeout: float | None,
    ) -> Done:
        """Emit the answer's events and return its ending, or raise the reason why it failed."""
        watchdog = Watchdog(self.provider.settings, first_token_timeout)

        def deliver() -> None:
            events = self.accumulator.take_events()
            if not self.has_content and self._has_read_content(events):
                self.has_content = True
                watchdog.heard_content()
                on_first_token(self.seconds)
            if events:
                emit(events)

        try:
            await self._receive(deliver, watchdog)
            return self._done(self._parser.finish())
        except GatewayError as error:
            secrets = (*self._credentials.values(), *self.provider.secret_headers.values())
            error.reason = _redacted(error.reason, secrets)
            self._code, self._status = error.code, error.status
            raise
        finally:  # what came before a failure is still delivered
            deliver()

    def entry(self) -> LedgerEntry:
        """What this attempt came to, for the ledger."""
        usage, invalid_calls = self.accumulator.usage, len(self.accumulator.invalid_calls)
        return LedgerEntry(
            self.provider.name, self.model, usage, self._code, self._status, invalid_calls
        )

    def cancel(self) -> Done:
        self._parser.cancel()
        return self._done("cancelled")

    async def _receive(self, deliver: Callable[[], None], watchdog: Watchdog) -> None:
        response = None
        try:
            async with watchdog.watching():
                response = await self._post()
                async with aclosing(response):
                    if not response.is_success:
                        raise await self._rejected(response)
                    self.has_response = True
                    await self._pump(chunks_of(response), watchdog, deliver)
        except (*NETWORK_ERRORS, TimeoutError) as error:
            # aiohttp and asyncio keep the error, and its traceback holds them and this attempt.
            # That cycle would keep the whole answer in memory until the next full collection.
            error.__traceback__ = None
            if self._parser.complete:
                return
            if isinstance(error, NETWORK_ERRORS):
                raise _network_error(error, connected=response is not None) from error
            raise watchdog.error() from None

    async def _post(self) -> httpx.Response:
        adapter = self.provider.adapter
        url, body = self.outgoing.url, self.outgoing.body
        self._credentials = await adapter.credentials(url, body)
        response = await self.provider.post(self.outgoing, self._credentials)
        self.request_id = response.headers.get(adapter.request_id_header)
        return response

    async def _rejected(self, response: httpx.Response) -> GatewayError:
        body = await _short_body(response)
        error = http_error(response.status_code, response.headers, body)
        parameter = _PARAMETER.search(body)
        named = parameter[1].decode() if parameter else ""
        self.rejection = f"{error.reason[:_MAX_MESSAGE_LENGTH]} {named}"
        return error

    async def _pump(
        self, chunks: AsyncIterator[bytes], watchdog: Watchdog, deliver: Callable[[], None]
    ) -> None:
        parser = self._parser
        bytes_left = self.provider.limits.max_stream_bytes
        async for chunk in chunks:
            watchdog.heard_bytes()
            bytes_left -= len(chunk)
            if bytes_left < 0:
                raise self.provider.limits.stream_too_large()
            parser.feed(chunk)
            deliver()
            if parser.complete:
                watchdog.allow_only(_LINGER_SECONDS)
                async for _ in chunks:
                    pass

    def _has_read_content(self, events: list[LiveEvent]) -> bool:
        """Comments, pings and counts are no content. A call is, even one with no live events."""
        is_call = isinstance(self.accumulator.parts.last, Call)
        return is_call or any(KINDS[event["type"]].is_content for event in events)

    def _done(self, reason: FinishReason) -> Done:
        origin = self.provider.adapter.origin(self.model)
        for call in self.accumulator.calls:
            if "providerMetadata" in call:
                call["providerMetadata"]["origin"] = origin
        turn = self.accumulator.turn()
        if blocks := self._parser.replayable_blocks():
            turn["blocks"] = self._sealed(blocks, origin)
        done = Done(
            type="done",
            finishReason=reason,
            rawFinishReason=None if reason == "cancelled" else self._parser.raw_finish_reason,
            usage=self.accumulator.usage,
            provider=self.provider.name,
            model=self.model,
            message=turn,
        )
        if self.accumulator.response_model:
            done["responseModel"] = self.accumulator.response_model
        if self.accumulator.invalid_calls:
            done["invalidToolCalls"] = self.accumulator.invalid_calls
        self._parser.artifacts.add_to(done)
        return done

    def _sealed(self, blocks: list[JsonObject], origin: str) -> JsonObject:
        data, signer = jsonio.dumps(blocks).decode(), self.provider.signer
        sealed = {"version": BLOCKS_VERSION, "origin": origin, "data": data}
        return sealed | {"seal": signer.seal(origin, data)} if signer else sealed


async def _short_body(response: httpx.Response) -> bytes:
    body = bytearray()
    # If the body breaks off or stalls, the status alone gives the code.
    with suppress(TimeoutError, *NETWORK_ERRORS):
        async with asyncio.timeout(_REJECTION_SECONDS):
            async for chunk in chunks_of(response):
                body += chunk
                if len(body) > _MAX_REJECTION_BYTES:
                    break
    return bytes(body)


def _network_error(error: Exception, *, connected: bool) -> GatewayError:
    # Only the error's kind is named: its text would tell clients the provider's address.
    kind = type(error).__name__
    if connected:
        return GatewayError(Code.INCOMPLETE, f"the connection to the provider broke ({kind})")
    if isinstance(error, TimeoutError):
        return GatewayError(Code.TIMEOUT, "connecting to the provider timed out")
    return GatewayError(Code.PROVIDER_ERROR, f"could not reach the provider ({kind})")


def _redacted(message: str, secrets: Iterable[str]) -> str:
    message = redact(message, secrets)[: 2 * _MAX_MESSAGE_LENGTH]
    return _MASKED_KEY.sub("[redacted]", message)[:_MAX_MESSAGE_LENGTH]
