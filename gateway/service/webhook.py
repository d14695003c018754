"""The webhook: posts that are signed as Standard Webhooks describes, and delivered at least once.

A post is stored before its stream's ending is, and deleted after the receiver's 2xx. Beside its
body lies a small ticket, which says when the next try is due. Every process looks through the
tickets, and claims one by moving that time past the end of its own try. So whatever a process
leaves behind, even when it is killed, falls due again for another. https://www.standardwebhooks.com

A process can be lost between a post and its ending, and the stream may then end in another way. So
a post that a scan finds untried waits for the stream's stored ending, and carries that one.
"""

import asyncio
import hmac
from base64 import b64encode
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import httpx

from gateway.config.hooks import HookSettings
from gateway.model.errors import GatewayError
from gateway.storage.key_value import KeyValueStore, Scope
from gateway.streams import records
from gateway.streams.store import Store
from gateway.telemetry.logs import ThrottledLogger
from gateway.upstream.transport import JSON_HEADERS, NETWORK_ERRORS, Transport
from gateway.util import jsonio
from gateway.util.offload import offload_if_large

_TICKETS, _BODIES = Scope("webhook/tickets"), Scope("webhook/bodies")
_POSTS_AT_ONCE = 32
_SCAN_SECONDS = 1
_TICKETS_A_SECOND = 1000  # A long backlog is looked through less often.
_LONGEST_PAUSE_SECONDS = 300
_CLAIM_MARGIN_SECONDS = 2
_CLOSING_SECONDS = 2
_EXPIRY_MARGIN_SECONDS = 24 * 3600  # It lets us log a post as dropped before the store forgets it.


class _Ticket(NamedTuple):
    """One stored post's place in the backlog."""

    id: str
    created_at: float
    due_at: float
    failures: int = 0

    def encode(self) -> bytes:
        return jsonio.dumps(list(self))


class Post(NamedTuple):
    """A post that has yet to be tried."""

    ticket: _Ticket
    body: bytes
    store: KeyValueStore | None
    """Where it waits, unless the backlog had no room."""


class Webhook:
    """Posts to one URL, and retries the backlog that all processes share."""

    def __init__(self, url: str, settings: HookSettings, streams: Store) -> None:
        self._url = url
        self._settings = settings
        self._streams = streams
        self._clock = streams.clock
        self._transport = Transport(url, may_resend=True)
        self._warnings = ThrottledLogger()
        self._backlog = 0  # as last counted, with this process's changes since then
        self._posts: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        scanning = asyncio.create_task(self._scan_for_ever())
        try:
            yield
        finally:
            scanning.cancel()
            if self._posts:
                await asyncio.wait(self._posts, timeout=_CLOSING_SECONDS)
            for post in self._posts:
                post.cancel()
            await asyncio.wait([scanning, *self._posts])
            await self._transport.aclose()

    async def store(self, stream_id: str, body: bytes, *, is_private: bool) -> Post:
        """Put a post into the backlog, if that has room. A private one reaches no disk."""
        store = self._streams.private_values if is_private else self._streams.key_values
        now = self._clock.now()
        ticket = _Ticket(stream_id, now, now + _SCAN_SECONDS)
        return Post(ticket, body, store if await self._store(store, ticket, body) else None)

    def send(self, post: Post) -> None:
        """Begin a post's first try, or leave that to a scan if too many are under way."""
        ticket, body, store = post
        if store:
            if len(self._posts) < _POSTS_AT_ONCE:
                self._start(self._try_first(store, ticket, body))
        elif len(self._posts) < 2 * _POSTS_AT_ONCE:
            self._start(self._try_only_once(ticket.id, body))
        else:
            self._dropped(ticket.id, "the backlog has no room")

    async def _store(self, store: KeyValueStore, ticket: _Ticket, body: bytes) -> bool:
        if self._backlog >= self._settings.max_backlog:
            return False
        self._backlog += 1
        seconds = self._settings.retry_seconds + _EXPIRY_MARGIN_SECONDS
        failures = await asyncio.gather(
            store.put(_BODIES, {ticket.id: body}, seconds, pinned=True),
            store.put(_TICKETS, {ticket.id: ticket.encode()}, seconds, pinned=True),
            return_exceptions=True,
        )
        if any(failures):
            with suppress(GatewayError):
                await self._delete(store, ticket)
        return not any(failures)

    async def _delete(self, store: KeyValueStore, ticket: _Ticket) -> None:
        self._backlog -= 1
        await store.delete(_BODIES, ticket.id)  # first, since only a ticket can be found again
        await store.delete(_TICKETS, ticket.id)

    async def _scan_for_ever(self) -> None:
        while True:
            await self._scan()
            await self._clock.sleep(max(_SCAN_SECONDS, self._backlog / _TICKETS_A_SECOND))

    async def _scan(self) -> None:
        """Count the backlog, and try each post that is due, the longest overdue first."""
        found = []
        for store in {self._streams.key_values, self._streams.private_values}:
            with suppress(GatewayError):  # the store logs its own outage
                tickets = await store.list_pinned(_TICKETS)
                found += [(store, _Ticket(*jsonio.loads(ticket))) for ticket in tickets]
        self._backlog = len(found)
        for store, ticket in sorted(found, key=lambda pair: pair[1].due_at):
            while len(self._posts) >= _POSTS_AT_ONCE:
                await asyncio.wait(self._posts, return_when=asyncio.FIRST_COMPLETED)
            if ticket.due_at > self._clock.now():
                break
            self._start(self._retry(store, ticket))

    def _start(self, post: Coroutine[Any, Any, None]) -> None:
        self._posts.add(task := asyncio.create_task(post))
        task.add_done_callback(self._posts.discard)

    def _claimed(self, ticket: _Ticket) -> _Ticket:
        seconds = self._settings.timeout_seconds + _CLAIM_MARGIN_SECONDS
        return ticket._replace(due_at=self._clock.now() + seconds)

    async def _try_first(self, store: KeyValueStore, ticket: _Ticket, body: bytes) -> None:
        with suppress(GatewayError):
            if await _replace(store, ticket, claimed := self._claimed(ticket)):
                await self._try(store, claimed, body)

    async def _retry(self, store: KeyValueStore, ticket: _Ticket) -> None:
        with suppress(GatewayError):
            log = None if ticket.failures else await self._streams.find(ticket.id)
            last_record = await self._streams.ending_of(log) if log else None
            if log and not last_record:
                return
            if not await _replace(store, ticket, claimed := self._claimed(ticket)):
                return
            if not (body := await store.get(_BODIES, ticket.id)):
                await self._delete(store, ticket)
                return
            if last_record:
                written = body
                body = await offload_if_large(len(body), partial(_with_ending, body, last_record))
                await store.replace(_BODIES, ticket.id, written, body, pinned=True)
            await self._try(store, claimed, body)

    async def _try(self, store: KeyValueStore, ticket: _Ticket, body: bytes) -> None:
        """Post once, for a ticket that this process has claimed."""
        with suppress(GatewayError):  # the claim runs out, and the post is made again
            try:
                failure = await self._post(ticket.id, body)
            except asyncio.CancelledError:  # the next process need not wait for the claim to end
                with suppress(GatewayError):
                    await _replace(store, ticket, ticket._replace(due_at=self._clock.now()))
                raise
            now, failures = self._clock.now(), ticket.failures + 1
            if failure and now < ticket.created_at + self._settings.retry_seconds:
                self._warnings.log("webhook failed", {"reason": failure}, id=ticket.id)
                due_at = now + min(2**ticket.failures, _LONGEST_PAUSE_SECONDS)
                await _replace(store, ticket, ticket._replace(due_at=due_at, failures=failures))
                return
            if failure:
                self._dropped(ticket.id, "it failed for all of hooks.retry_seconds")
            await self._delete(store, ticket)

    async def _try_only_once(self, post_id: str, body: bytes) -> None:
        if await self._post(post_id, body):
            self._dropped(post_id, "the backlog has no room")

    async def _post(self, post_id: str, body: bytes) -> str | None:
        """Give the reason why the receiver has not taken the post, if it has not."""
        headers = JSON_HEADERS | self._signed_headers(post_id, body)
        request = httpx.Request("POST", self._url, headers=headers, content=body)
        try:
            async with asyncio.timeout(self._settings.timeout_seconds):
                response = await self._transport.handle_async_request(request)
                await response.aclose()
        except (*NETWORK_ERRORS, TimeoutError) as error:
            return type(error).__name__  # its text would give the URL, which may hold a secret
        return None if response.is_success else f"status {response.status_code}"

    def _signed_headers(self, post_id: str, body: bytes) -> dict[str, str]:
        seconds = int(self._clock.now())
        message = b"%b.%d.%b" % (post_id.encode(), seconds, body)
        digests = (hmac.digest(key, message, "sha256") for key in self._settings.signing_keys)
        return {
            "webhook-id": post_id,
            "webhook-timestamp": str(seconds),
            "webhook-signature": " ".join(f"v1,{b64encode(digest).decode()}" for digest in digests),
        }

    def _dropped(self, post_id: str, reason: str) -> None:
        self._warnings.log("webhook dropped", {"reason": reason}, id=post_id)


def _with_ending(body: bytes, last_record: bytes) -> bytes:
    fields = jsonio.loads(body, 2 * jsonio.MAX_DEPTH)
    return jsonio.dumps(fields | {"ending": records.decode(last_record)})


async def _replace(store: KeyValueStore, old: _Ticket, new: _Ticket) -> bool:
    return await store.replace(_TICKETS, old.id, old.encode(), new.encode(), pinned=True)
