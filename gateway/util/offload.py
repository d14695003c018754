"""Work on a large request or file, kept off the event loop so that it stalls no stream."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from gateway.util.jsonio import LARGE_BYTES

# One thread, since each more would take turns at the interpreter's lock away from the loop.
_THREAD = ThreadPoolExecutor(1, "large-requests")

_T = TypeVar("_T")


async def offload_if_large(size_bytes: int, work: Callable[[], _T]) -> _T:
    if size_bytes < LARGE_BYTES:
        return work()
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work)
