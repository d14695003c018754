"""One request to one provider: the thin shell that awaits bytes and hands them to a parser."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, suppress

import httpx

from gateway.billing.token_estimates import output_bytes
from gateway.model.config_fields import redact
from gateway.model.errors import Code, GatewayError
from gateway.model.event_kinds import KINDS
from gateway.model.events import Done, FinishReason, LiveEvent
from gateway.model.filters import NO_FILTERS, Redactor
from gateway.model.ledger import LedgerEntry
from gateway.model.messages import BLOCKS_VERSION
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.errors import http_error
from gateway.providers.parsing.parts import TextPart
from gateway.providers.parsing.rewriter import Rewriter
from gateway.upstream.joins import Join
from gateway.upstream.provider import Outgoing
from gateway.upstream.request_encoder import RequestEncoder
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
_COUNT_SECONDS = 1
_PAUSE_SECONDS = 1  # a longer gap between pieces of an answer may be thinking
_MAX_RESPONSES = 8  # Gemini gives a long answer in several
_PARAMETER = re.compile(rb'"param": ?"([!#-~]{1,100})"')
_MASKED_KEY = re.compile(r"[\w-]{0,40}\*{3,}[\w-]*")  # OpenAI quotes a bad key as sk-ab***yz


class Attempt:
    """Sends one encoded request, and turns the response into events and a result."""

    def __init__(
        self,
        encoder: RequestEncoder,
        used_call_ids: frozenset[str],
        earlier_text: str = "",
        join: Join | None = None,
        redactor: Redactor = NO_FILTERS.output,
    ) -> None:
        """An attempt that continues `earlier_text` emits nothing until its `join` is made."""
        self.provider = provider = encoder.target.provider
        self.outgoing = outgoing = encoder.outgoing
        self.model = outgoing.draft.model
        self.request_id: str | None = None
        self.rejection = ""
        """If the provider rejected the request: its words, and the parameter that they name."""
        self.has_response = False
        """Whether the provider has accepted the request."""
        self.has_content = False
        self.has_final_count = False
        """Whether the response was read to its end, where a provider gives its count."""
        self.awaits_count = False
        """Whether to wait a moment for that count if the attempt is cancelled."""
        limits = provider.limits
        names = {sent: own for own, sent in outgoing.draft.sent_names.items()}
        rewriter = None
        if (stop := outgoing.draft.gateway_stop) or earlier_text or redactor:
            stages = [join] if join else []
            rewriter = Rewriter(stages, redactor=redactor, stop=stop, earlier_text=earlier_text)
        self.accumulator = Accumulator(
            limits.max_arguments_bytes, used_call_ids, tool_names=names, rewriter=rewriter
        )
        self._encoder = encoder
        self._join = join
        self._before_join: list[LiveEvent] = []
        self._responses_left = _MAX_RESPONSES
        self._bytes_left = limits.max_stream_bytes
        self._parser = outgoing.parser(self.accumulator, limits.max_frame_bytes)
        self._credentials: dict[str, str] = {}
        self._code: Code | None = None
        self._status: int | None = None
        self._began_at = time.monotonic()
        self._answered_after: float | None = None
        self._wrote_after = self._paused_seconds = 0.0

    @property
    def seconds(self) -> float:
        """The time since the attempt began."""
        return time.monotonic() - self._began_at

    @property
    def thinking_seconds(self) -> float:
        """The time in which the model may have thought: before its answer, and in pauses of it."""
        if self._answered_after is None:
            return self.seconds
        # Silence that ends in a failure is more likely the provider's fault than thinking.
        silence = 0 if self._code else max(0, self.seconds - self._wrote_after - _PAUSE_SECONDS)
        return self._answered_after + self._paused_seconds + silence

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
            if self._answered_after is None:
                if self.accumulator.answer.has_begun or isinstance(
                    self.accumulator.parts.last, Call
                ):
                    self._answered_after = self._wrote_after = self.seconds
                if not self.has_content and self._has_read_content(events):
                    self.has_content = True
                    watchdog.heard_content()
                    on_first_token(self.seconds)
            elif self.awaits_count and events:
                self._count_pause()
            if self._join:
                events = self._after_join(self._join, events)
            if events:
                emit(events)

        try:
            await self._receive(deliver, watchdog)
            done = self._done(self._parser.finish())
            self.has_final_count = not self._parser.stopped_early
            return done
        except GatewayError as error:
            secrets = (*self._credentials.values(), *self.provider.secret_headers.values())
            error.reason = _redacted(self.accumulator.redactor.text(error.reason), secrets)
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
        outgoing: Outgoing | None = self.outgoing
        try:
            async with watchdog.watching():
                while outgoing:
                    async with aclosing(await self._post(outgoing)) as response:
                        if not response.is_success:
                            raise await self._rejected(response)
                        self.has_response = True
                        await self._pump(chunks_of(response), watchdog, deliver)
                    outgoing = self._request_for_more()
        except (*NETWORK_ERRORS, TimeoutError) as error:
            # aiohttp and asyncio keep the error, and its traceback holds them and this attempt.
            # That cycle would keep the whole answer in memory until the next full collection.
            error.__traceback__ = None
            if self._parser.complete:
                return
            if isinstance(error, NETWORK_ERRORS):
                raise _network_error(error, connected=self.has_response) from error
            raise watchdog.error() from None

    def _request_for_more(self) -> Outgoing | None:
        """The next request, if the provider gives this answer in several responses."""
        limit, usage = self.outgoing.draft.request.max_tokens, self.accumulator.usage
        left = limit - (usage["output"] if usage else 0) if limit else None
        self._responses_left -= 1
        if self._parser.complete or not self._responses_left or (left is not None and left <= 0):
            return None
        if not (fields := self._parser.continuation()):
            return None
        outgoing = self._encoder.with_limit(left)
        return outgoing._replace(body=jsonio.dumps(jsonio.loads(outgoing.body) | fields))

    async def _post(self, outgoing: Outgoing) -> httpx.Response:
        adapter = self.provider.adapter
        self._credentials = await adapter.credentials(outgoing.url, outgoing.body)
        response = await self.provider.post(outgoing, self._credentials)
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
        try:
            async for chunk in chunks:
                watchdog.heard_bytes()
                self._bytes_left -= len(chunk)
                if self._bytes_left < 0:
                    raise self.provider.limits.stream_too_large()
                parser.feed(chunk)
                deliver()
                if parser.complete:
                    if parser.stopped_early:
                        return  # closing the connection stops the model
                    watchdog.allow_only(_LINGER_SECONDS)
                    async for _ in chunks:
                        pass
        except asyncio.CancelledError:
            if self.awaits_count and self._answered_after is not None and not parser.complete:
                await self._read_on_for_count(chunks)
            self.has_final_count = parser.complete and not parser.stopped_early
            raise

    async def _read_on_for_count(self, chunks: AsyncIterator[bytes]) -> None:
        """Wait a moment for the provider's count, after the caller has left.

        One who has all the text may leave just before the count of hidden thinking comes.
        More output shows that the count is far off, so that ends the wait and Stop stays quick.
        """
        written = output_bytes(self.accumulator.parts)
        with suppress(TimeoutError, GatewayError, *NETWORK_ERRORS):
            async with asyncio.timeout(_COUNT_SECONDS):
                async for chunk in chunks:
                    self._parser.feed(chunk)
                    if self._parser.complete or output_bytes(self.accumulator.parts) > written:
                        return

    def _count_pause(self) -> None:
        """Add the gap since the last text or call to the pauses, if more of either has come."""
        if isinstance(self.accumulator.parts.last, TextPart | Call):
            before, self._wrote_after = self._wrote_after, self.seconds
            self._paused_seconds += max(0, self._wrote_after - before - _PAUSE_SECONDS)

    def _after_join(self, join: Join, events: list[LiveEvent]) -> list[LiveEvent]:
        """Hold events back until the join is made.

        Thinking is then left out, since it is about going on and would split the client's text.
        """
        self._before_join += events
        if not join.is_made:
            return []
        held, self._before_join, self._join = self._before_join, [], None
        first_text = next((at for at, e in enumerate(held) if e["type"] == "delta"), len(held))
        return [e for at, e in enumerate(held) if at > first_text or not _is_thinking(e)]

    def _has_read_content(self, events: list[LiveEvent]) -> bool:
        """Whether text, thinking or a call has come, as opposed to comments, pings and counts."""
        if self._answered_after is not None:
            return True
        return any(KINDS[event["type"]].is_content for event in events)

    def _done(self, reason: FinishReason) -> Done:
        origin = self.provider.adapter.origin(self.model)
        for call in self.accumulator.calls:
            if "providerMetadata" in call:
                call["providerMetadata"]["origin"] = origin
        turn = self.accumulator.turn()
        if blocks := self._parser.replayable_blocks():
            turn["blocks"] = self._signed(blocks, origin)
        done = Done(
            type="done",
            finishReason=reason,
            rawFinishReason=None if reason == "cancelled" else self._parser.raw_finish_reason,
            usage=self.accumulator.usage,
            provider=self.provider.name,
            model=self.model,
            message=turn,
        )
        self._parser.add_to(done)
        return done

    def _signed(self, blocks: list[JsonObject], origin: str) -> JsonObject:
        data, signer = jsonio.dumps(blocks).decode(), self.provider.signer
        fields = {"version": BLOCKS_VERSION, "origin": origin, "data": data}
        return fields | {"seal": signer.seal(origin, data)} if signer else fields


def _is_thinking(event: LiveEvent) -> bool:
    if event["type"] == "passthrough":
        return event["block"]["type"] in ("thinking", "redacted_thinking")
    return event["type"] == "reasoning"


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
