"""Calling a function of the application in which the gateway is mounted."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

# Not the loop's own executor, where a few slow functions would hold up DNS lookups.
_THREADS = ThreadPoolExecutor(40, "application")


async def call_application(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """Await an async function, or run any other in a thread, where it can block no stream.

    If it exits, or awaits something that was cancelled, that is raised as an ordinary failure.
    """
    call = partial(function, *args, **kwargs)
    try:
        if inspect.iscoroutinefunction(function):
            return await call()
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        result = await loop.run_in_executor(_THREADS, context.run, _in_thread, call)
        return await result if inspect.isawaitable(result) else result  # a lambda may return one
    except (SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        raise RuntimeError(f"the function raised {type(error).__name__}") from error


def _in_thread(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except StopIteration as error:  # a future cannot hold this one, and would never be done
        raise RuntimeError("the function raised StopIteration") from error
