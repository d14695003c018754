"""Telling the application about each stream that has ended, by its `on_end` or its webhook."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from gateway.config.hooks import HookSettings
from gateway.model.events import Ending
from gateway.service.job_spec import JobSpec
from gateway.service.webhook import Webhook
from gateway.storage.key_value import KeyValueStore
from gateway.telemetry.activity import timestamp
from gateway.telemetry.logs import logger
from gateway.util import jsonio
from gateway.util.callbacks import call_application
from gateway.util.clock import SYSTEM_CLOCK, Clock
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
    """The request in the gateway's own format, whichever route it came by."""
    ending: JsonObject
    """The last event: `done`, `error`, `agent.completed` or `agent.error`."""


class Hooks:
    """Runs the hooks of one configuration, apart from the streams that they are told of."""

    def __init__(
        self,
        settings: HookSettings,
        values: KeyValueStore,
        private_values: KeyValueStore,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self._function = settings.on_end
        self._clock = clock
        self._webhook = None
        if url := settings.on_end_url:
            self._webhook = Webhook(url, settings, values, private_values, clock)
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Retry the webhook's backlog, and on the way out give unfinished hooks a moment."""
        async with self._webhook.running() if self._webhook else nullcontext():
            yield
            if self._tasks:
                _, late = await asyncio.wait(self._tasks, timeout=_CLOSING_SECONDS)
                for task in late:
                    task.cancel()
                    logger.warning("hook cut short", id=task.get_name())

    def for_stream(self, spec: JobSpec) -> Callable[[str, Ending], None] | None:
        """Give what a stream is to call with its id and its ending, if any hook is set."""
        return partial(self._on_end, spec) if self._function or self._webhook else None

    def _on_end(self, spec: JobSpec, stream_id: str, ending: Ending) -> None:
        if self._webhook:
            self._start(stream_id, self._post(self._webhook, spec, stream_id, ending))
        if self._function:
            self._start(stream_id, self._call(self._function, spec, stream_id, ending))

    def _start(self, stream_id: str, hook: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(hook, name=stream_id))
        task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("hook failed", id=task.get_name(), exc_info=error)

    async def _post(self, webhook: Webhook, spec: JobSpec, stream_id: str, ending: Ending) -> None:
        event = {"type": "stream.ended", "timestamp": timestamp(self._clock.now())}
        body = await offload_if_large(
            spec.options.request_bytes,
            lambda: jsonio.dumps(event | _fields(spec, stream_id, ending)),
        )
        await webhook.send(stream_id, body, is_private=spec.options.is_private)

    async def _call(
        self, function: Callable[[Any], object], spec: JobSpec, stream_id: str, ending: Ending
    ) -> None:
        def copy() -> JsonObject:  # the application may change what it is given
            text = jsonio.dumps(_fields(spec, stream_id, ending))
            fields: JsonObject = jsonio.loads(text, 2 * jsonio.MAX_DEPTH)
            return fields

        fields = await offload_if_large(spec.options.request_bytes, copy)
        await call_application(function, EndedStream(chat_id=fields.pop("chatId"), **fields))


def _fields(spec: JobSpec, stream_id: str, ending: Ending) -> JsonObject:
    request = spec.request.model_dump(by_alias=True, exclude_unset=True, exclude={"passthrough"})
    return {
        "id": stream_id,
        "key": spec.caller.key_name,
        "subject": spec.caller.subject,
        "chatId": spec.options.chat_id,
        "metadata": request.get("metadata", {}),
        "request": request,
        "ending": ending,
    }
