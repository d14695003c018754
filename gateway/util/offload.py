"""Running work on a large request or file in a thread, so that it stalls no stream."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from gateway.util.jsonio import LARGE_BYTES

_T = TypeVar("_T")


async def offload_if_large(size_bytes: int, work: Callable[[], _T]) -> _T:
    """Run `work`, whose cost grows with `size_bytes`: at once if small, or else in a thread."""
    if size_bytes < LARGE_BYTES:
        return work()
    size_class = int(math.log(size_bytes / LARGE_BYTES, 4))
    return await asyncio.get_running_loop().run_in_executor(_executor(size_class), work)


@cache
def _executor(size_class: int) -> ThreadPoolExecutor:
    """Give the thread for one class of sizes, each class four times as large as the last.

    Every busy thread takes turns at the interpreter's lock away from the loop, so there are few.
    With one for each class, a request still never waits behind a much larger one.
    """
    return ThreadPoolExecutor(1, f"large-work-{size_class}")
