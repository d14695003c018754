"""Telling the application about each stream that has ended, by its `on_end` or its webhook."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from gateway.config.hooks import HookSettings
from gateway.model.events import Ending
from gateway.model.request import Request
from gateway.service.job_spec import JobOptions, JobSpec
from gateway.service.webhook import Post, Webhook
from gateway.streams.generation import BeforeEnd
from gateway.streams.store import Store
from gateway.telemetry.activity import StreamLabels, timestamp
from gateway.telemetry.logs import logger
from gateway.util import jsonio
from gateway.util.callbacks import call_application
from gateway.util.jsonio import JsonObject
from gateway.util.offload import offload_if_large

_CLOSING_SECONDS = 10


@dataclass(frozen=True)
class EndedStream:
    """A stream that has ended, however that came about, as `on_end` is given it."""

    id: str
    key: str
    """The name of the caller's key."""
    subject: str | None
    """The end user, if the request has one."""
    chat_id: str | None
    """The id that `useChat` gave the conversation."""
    metadata: dict[str, str]
    request: JsonObject
    """The request in the gateway's own format, whichever route it came by. It is empty for a
    stream that was lost in a crash, if its request was not stored."""
    ending: JsonObject
    """The last event: `done`, `error`, `agent.completed` or `agent.error`."""


class Hooks:
    """Runs the hooks of one configuration, apart from the streams that they are told of."""

    def __init__(self, settings: HookSettings, store: Store) -> None:
        self.clock = store.clock
        self.function = settings.on_end
        self.webhook = Webhook(url, settings, store) if (url := settings.on_end_url) else None
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Retry the webhook's backlog, and on the way out give unfinished hooks a moment."""
        async with self.webhook.running() if self.webhook else nullcontext():
            yield
            if self._tasks:
                _, late = await asyncio.wait(self._tasks, timeout=_CLOSING_SECONDS)
                for task in late:
                    task.cancel()
                    logger.warning("hook cut short", id=task.get_name())

    def for_stream(self, spec: JobSpec) -> "StreamHooks | None":
        """Give what a stream is to call when it ends, if any hook is set."""
        if not (self.function or self.webhook):
            return None
        caller, request, options = spec
        labels = StreamLabels(
            caller.key_name, caller.subject, chat_id=options.chat_id, metadata=request.metadata
        )
        return StreamHooks(self, labels, request, options)

    def on_lost(self, labels: StreamLabels, stream_id: str, ending: Ending) -> None:
        """Report a stream that has been lost together with its request."""
        StreamHooks(self, labels, None, JobOptions()).on_end(stream_id, ending)

    def start(self, stream_id: str, hook: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(hook, name=stream_id))
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("hook failed", id=task.get_name(), exc_info=error)


class StreamHooks:
    """Reports the ending of one stream."""

    def __init__(
        self, hooks: Hooks, labels: StreamLabels, request: Request | None, options: JobOptions
    ) -> None:
        self._hooks = hooks
        self._labels = labels
        self._request = request
        self._options = options
        self._storing: asyncio.Task[None] | None = None
        self._post: Post | None = None

    @property
    def before_end(self) -> BeforeEnd | None:
        """What stores the webhook's post. Without a webhook, an ending has nothing to wait for."""
        return partial(self._start_storing, self._hooks.webhook) if self._hooks.webhook else None

    def on_end(self, stream_id: str, ending: Ending) -> None:
        """Run the hooks, now that the ending is stored."""
        hooks = self._hooks
        if hooks.webhook:
            storing = self._storing or self._start_storing(hooks.webhook, stream_id, ending)
            hooks.start(stream_id, self._send(hooks.webhook, storing))
        if hooks.function:
            hooks.start(stream_id, self._call(hooks.function, stream_id, ending))

    def _start_storing(
        self, webhook: Webhook, stream_id: str, ending: Ending
    ) -> asyncio.Task[None]:
        self._storing = self._hooks.start(stream_id, self._store(webhook, stream_id, ending))
        return self._storing

    async def _store(self, webhook: Webhook, stream_id: str, ending: Ending) -> None:
        event = {"type": "stream.ended", "timestamp": timestamp(self._hooks.clock.now())}
        body = await offload_if_large(
            self._options.request_bytes,
            lambda: jsonio.dumps(event | self._fields(stream_id, ending)),
        )
        self._post = await webhook.store(stream_id, body, is_private=self._options.is_private)

    async def _send(self, webhook: Webhook, storing: asyncio.Task[None]) -> None:
        await asyncio.wait([storing])
        if self._post:
            webhook.send(self._post)

    async def _call(
        self, function: Callable[[Any], object], stream_id: str, ending: Ending
    ) -> None:
        def copy() -> JsonObject:  # the application may change what it is given
            text = jsonio.dumps(self._fields(stream_id, ending))
            fields: JsonObject = jsonio.loads(text, 2 * jsonio.MAX_DEPTH)
            return fields

        fields = await offload_if_large(self._options.request_bytes, copy)
        await call_application(function, EndedStream(chat_id=fields.pop("chatId"), **fields))

    def _fields(self, stream_id: str, ending: Ending) -> JsonObject:
        labels, request = self._labels, {}
        if self._request:
            request = self._request.model_dump(
                by_alias=True, exclude_unset=True, exclude={"passthrough"}
            )
        return {
            "id": stream_id,
            "key": labels.key,
            "subject": labels.subject,
            "chatId": labels.chat_id,
            "metadata": labels.metadata or {},
            "request": request,
            "ending": ending,
        }
