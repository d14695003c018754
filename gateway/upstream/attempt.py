"""One request to one provider: the thin shell that awaits bytes and hands them to a parser."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, asynccontextmanager, suppress

import httpx

from gateway.model.config_fields import redact
from gateway.model.errors import Code, GatewayError
from gateway.model.events import Done, FinishReason, LiveEvent
from gateway.model.ledger import LedgerEntry
from gateway.model.messages import BLOCKS_VERSION
from gateway.providers.block_origins import unsealed_form
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.errors import http_error
from gateway.providers.settings import ProviderSettings
from gateway.upstream.provider import Outgoing, Provider
from gateway.upstream.transport import NETWORK_ERRORS, chunks_of
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject
from gateway.util.timeouts import LagTolerantTimer, expire


class Watchdog:
    """An attempt's idle and total timeouts.

    Restarting a timer for every chunk would cost more than parsing it. So a chunk only notes the
    time, and one timer, whenever it fires, either finds a limit passed or sets itself again.
    """

    def __init__(self, idle_seconds: float, total_seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._idle_seconds = idle_seconds
        self._heard_at = self._loop.time()
        self._deadline = self._heard_at + total_seconds

    @property
    def ran_too_long(self) -> bool:
        """Whether the total timeout, and not the idle one, is the first to pass."""
        return self._deadline <= self._heard_at + self._idle_seconds

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """Raises TimeoutError when either limit is reached."""
        async with asyncio.timeout(None) as self._timeout:
            self._check()
            try:
                yield
            finally:
                self._timer.cancel()
                # The timeout refers to the task, and a failed task's traceback refers to this
                # object. Breaking that cycle frees a failed stream at once.
                del self._timeout

    def heard(self) -> None:
        self._heard_at = self._loop.time()

    def allow_only(self, seconds: float) -> None:
        self._deadline = min(self._deadline, self._loop.time() + seconds)
        self._timer.cancel()
        self._check()

    def _check(self, *, has_read_sockets: bool = False) -> None:
        self._timer: asyncio.Handle | LagTolerantTimer
        due = min(self._heard_at + self._idle_seconds, self._deadline)
        if due > self._loop.time():
            self._timer = self._loop.call_at(due, self._check)
        elif has_read_sockets:
            expire(self._timeout)
        else:  # if we were the ones who stalled, the provider's next chunk is waiting to be read
            self._timer = LagTolerantTimer(0, lambda: self._check(has_read_sockets=True))


_MAX_REFUSAL_BYTES = 64 * 1024
_REFUSAL_SECONDS = 2
_MAX_MESSAGE_LENGTH = 1000
# A connection can be used again only once its body has been read to the end, which may come a
# moment after the answer's last frame.
_LINGER_SECONDS = 0.2
_PARAMETER = re.compile(rb'"param": ?"([!#-~]{1,100})"')
_MASKED_KEY = re.compile(r"[\w-]{0,40}\*{3,}[\w-]*")  # OpenAI quotes a bad key as sk-ab***yz


class Attempt:
    def __init__(
        self, provider: Provider, outgoing: Outgoing, used_call_ids: frozenset[str]
    ) -> None:
        self.provider = provider
        self.model = outgoing.draft.model
        self.refusal = ""  # the provider's own words, with the parameter that they are about
        self._outgoing = outgoing
        self.request_id: str | None = None
        limits = provider.limits
        names = {sent: own for own, sent in outgoing.draft.sent_names.items()}
        self.accumulator = Accumulator(limits.max_arguments_bytes, used_call_ids, tool_names=names)
        self._parser = outgoing.parser(self.accumulator, limits.max_frame_bytes)
        self._credentials: dict[str, str] = {}
        self._code: Code | None = None
        self._status: int | None = None

    async def run(self, emit: Callable[[list[LiveEvent]], None]) -> Done:
        try:
            await self._receive(emit)
            return self._done(self._parser.finish())
        except GatewayError as error:
            secrets = (*self._credentials.values(), *self.provider.secret_headers.values())
            error.reason = _for_clients(error.reason, secrets)
            self._code, self._status = error.code, error.status
            raise
        finally:  # what came before a failure is still delivered
            if events := self.accumulator.take_events():
                emit(events)

    def entry(self) -> LedgerEntry:
        """What this attempt came to, for the ledger."""
        usage, invalid_calls = self.accumulator.usage, len(self.accumulator.invalid_calls)
        return LedgerEntry(
            self.provider.name, self.model, usage, self._code, self._status, invalid_calls
        )

    def cancel(self) -> Done:
        self._parser.cancel()
        return self._done("cancelled")

    async def _receive(self, emit: Callable[[list[LiveEvent]], None]) -> None:
        settings = self.provider.settings
        watchdog = Watchdog(settings.idle_timeout_seconds, settings.total_timeout_seconds)
        response = None
        try:
            async with watchdog.watching():
                response = await self._post()
                async with aclosing(response):
                    if not response.is_success:
                        raise await self._refused(response)
                    await self._pump(chunks_of(response), watchdog, emit)
        except (*NETWORK_ERRORS, TimeoutError) as error:
            # aiohttp and asyncio keep the error, and its traceback holds them and this attempt.
            # That cycle would keep the whole answer in memory until the next full collection.
            error.__traceback__ = None
            if self._parser.complete:
                return
            if isinstance(error, NETWORK_ERRORS):
                raise _network_error(error, connected=response is not None) from error
            raise _timeout(settings, total=watchdog.ran_too_long) from None

    async def _post(self) -> httpx.Response:
        adapter = self.provider.adapter
        url, body = self._outgoing.url, self._outgoing.body
        self._credentials = await adapter.credentials(url, body)
        response = await self.provider.post(self._outgoing, self._credentials)
        self.request_id = response.headers.get(adapter.request_id_header)
        return response

    async def _refused(self, response: httpx.Response) -> GatewayError:
        body = await _short_body(response)
        error = http_error(response.status_code, response.headers, body)
        parameter = _PARAMETER.search(body)
        named = parameter[1].decode() if parameter else ""
        self.refusal = f"{error.reason[:_MAX_MESSAGE_LENGTH]} {named}"
        return error

    async def _pump(
        self,
        chunks: AsyncIterator[bytes],
        watchdog: Watchdog,
        emit: Callable[[list[LiveEvent]], None],
    ) -> None:
        parser, accumulator = self._parser, self.accumulator
        bytes_left = self.provider.limits.max_stream_bytes
        async for chunk in chunks:
            watchdog.heard()
            bytes_left -= len(chunk)
            if bytes_left < 0:
                raise self.provider.limits.stream_too_large()
            parser.feed(chunk)
            if events := accumulator.take_events():
                emit(events)
            if parser.complete:
                watchdog.allow_only(_LINGER_SECONDS)
                async for _ in chunks:
                    pass

    def _done(self, reason: FinishReason) -> Done:
        origin = self.provider.adapter.origin(self.model)
        for call in self.accumulator.calls:
            if "providerMetadata" in call:
                call["providerMetadata"]["origin"] = origin
        turn = self.accumulator.turn()
        if blocks := self._parser.replayable_blocks():
            turn["blocks"] = self._handed_out(blocks, origin)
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

    def _handed_out(self, blocks: list[JsonObject], origin: str) -> JsonObject:
        data, signer = jsonio.dumps(blocks).decode(), self.provider.signer
        handed_out = {"version": BLOCKS_VERSION, "origin": origin, "data": data}
        # Only where it is needed, since a replica from before seals refuses the field.
        if signer and unsealed_form(origin, blocks) != blocks:
            handed_out["seal"] = signer.seal(origin, data)
        return handed_out


async def _short_body(response: httpx.Response) -> bytes:
    body = bytearray()
    # If the body breaks off or stalls, the status alone gives the code.
    with suppress(TimeoutError, *NETWORK_ERRORS):
        async with asyncio.timeout(_REFUSAL_SECONDS):
            async for chunk in chunks_of(response):
                body += chunk
                if len(body) > _MAX_REFUSAL_BYTES:
                    break
    return bytes(body)


def _timeout(settings: ProviderSettings, *, total: bool) -> GatewayError:
    if total:
        what = f"did not finish in {settings.total_timeout_seconds:g} s (total_timeout_seconds)"
    else:
        what = f"was silent for {settings.idle_timeout_seconds:g} s (idle_timeout_seconds)"
    return GatewayError(Code.TIMEOUT, f"the provider {what}")


def _network_error(error: Exception, *, connected: bool) -> GatewayError:
    # Only the error's kind is named: its text would tell clients the provider's address.
    kind = type(error).__name__
    if connected:
        return GatewayError(Code.INCOMPLETE, f"the connection to the provider broke ({kind})")
    if isinstance(error, TimeoutError):
        return GatewayError(Code.TIMEOUT, "connecting to the provider timed out")
    return GatewayError(Code.PROVIDER_ERROR, f"could not reach the provider ({kind})")


def _for_clients(message: str, secrets: Iterable[str]) -> str:
    message = redact(message, secrets)[: 2 * _MAX_MESSAGE_LENGTH]
    return _MASKED_KEY.sub("[redacted]", message)[:_MAX_MESSAGE_LENGTH]
