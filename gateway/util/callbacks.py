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
    """Await an async function, or run any other in a thread, where it can block no stream."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    call = partial(contextvars.copy_context().run, function, *args, **kwargs)
    result = await asyncio.get_running_loop().run_in_executor(_THREADS, call)
    return await result if inspect.isawaitable(result) else result  # a lambda may return one
