"""The current snapshot, and the earlier ones that open streams are still running on."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from gateway.snapshot import Snapshot


class Snapshots:
    def __init__(self, first: Snapshot) -> None:
        self.current = first
        self._connections: dict[Snapshot, AsyncExitStack] = {}
        self._holders: Counter[Snapshot] = Counter()
        self._closing: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        await self._connect(self.current)
        try:
            yield
        finally:
            for snapshot in list(self._connections):
                self._close(snapshot)
            await asyncio.gather(*self._closing)

    async def replace(self, new: Snapshot) -> None:
        await self._connect(new)
        old, self.current = self.current, new
        self._close_if_unused(old)

    def hold(self) -> tuple[Snapshot, Callable[[], None]]:
        """The current one, which stays connected until the function has been called."""
        self._holders[self.current] += 1
        return self.current, partial(self._release, self.current)

    async def _connect(self, snapshot: Snapshot) -> None:
        self._connections[snapshot] = stack = AsyncExitStack()
        await stack.enter_async_context(snapshot.connected())

    def _release(self, snapshot: Snapshot) -> None:
        self._holders[snapshot] -= 1
        self._close_if_unused(snapshot)

    def _close_if_unused(self, snapshot: Snapshot) -> None:
        if snapshot is not self.current and not self._holders[snapshot]:
            del self._holders[snapshot]
            self._close(snapshot)

    def _close(self, snapshot: Snapshot) -> None:
        if stack := self._connections.pop(snapshot, None):
            self._closing.add(task := asyncio.create_task(stack.aclose()))
            task.add_done_callback(self._closing.discard)
