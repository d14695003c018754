"""Python 3.12's eager tasks, for 3.11 too, and with no task at all unless one is needed."""

import asyncio
import types
from collections.abc import Coroutine, Generator
from typing import Any


def run_eagerly(coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
    """Run `coroutine` now. If it has to wait, return a task that takes it from there."""
    try:
        awaited = coroutine.send(None)
    except StopIteration:
        return None
    return asyncio.create_task(_carry_on(coroutine, awaited))


async def _carry_on(coroutine: Coroutine[Any, Any, None], awaited: object) -> None:
    try:
        await _hand_to_task(awaited)
        await _rest_of(coroutine)
    finally:
        coroutine.close()


@types.coroutine
def _hand_to_task(awaited: object) -> Generator[object, None, None]:
    yield awaited


@types.coroutine
def _rest_of(coroutine: Any) -> Generator[object, None, None]:
    yield from coroutine  # `await` refuses a coroutine that has begun
