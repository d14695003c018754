"""What is measured once, on a fresh process and without TLS: rest, first token and open streams.

Memory a stream is the growth in resident memory from a warmed-up process to one with every stream
open. Kernel socket buffers are not in it.
"""

import asyncio
import statistics
from collections.abc import Sequence
from contextlib import AsyncExitStack

from benchmarks.dialects import Json, history
from benchmarks.load import Stream, open_streams, read_whole
from benchmarks.processes import BenchmarkError
from benchmarks.provider import Provider, Script
from benchmarks.subjects import Server
from benchmarks.wires import elapsed_ms

FIRST_TOKEN_REQUESTS = 25
# One token and then silence, since more would slow the opening of the other streams.
HELD_OPEN = Script(tokens=1, linger_seconds=600)


async def at_rest(provider: Provider, server: Server) -> dict[str, float]:
    await read_whole(provider, server, Script(tokens=20))  # so no figure holds a lazy import
    await server.tree.settle()
    return {"rest_mb": server.tree.rss_bytes() / 1e6}


async def first_token(provider: Provider, server: Server) -> dict[str, float]:
    return {
        "first_short_ms": await _first_token_ms(provider, server, []),
        "first_history_ms": await _first_token_ms(provider, server, history(kilobytes=200)),
    }


async def _first_token_ms(provider: Provider, server: Server, earlier: Sequence[Json]) -> float:
    """One request at a time, each on a new connection, from its first byte to its first token."""
    # It lingers, since an ending that shared the token's read would count in the token's time.
    script = Script(tokens=1, linger_seconds=0.015)
    streams = [
        await read_whole(provider, server, script, earlier) for _ in range(FIRST_TOKEN_REQUESTS)
    ]
    return statistics.median(elapsed_ms(s.exchange.sent, s.answer.pieces[0][0]) for s in streams)


async def memory_a_stream(
    provider: Provider, server: Server, counts: Sequence[int]
) -> dict[str, float]:
    """Leaves its streams unfinished, so the server is of no further use."""
    figures = {}
    streams: list[Stream] = []
    before = server.tree.rss_bytes()
    async with AsyncExitStack() as stack:
        for count in counts:
            streams += await open_streams(provider, server, HELD_OPEN, count - len(streams), stack)
            await asyncio.sleep(0.5)  # until the last has its token
            if lost := [each.exchange for each in streams if each.exchange.closed.is_set()]:
                example = lost[0].raw[-500:]
                raise BenchmarkError(f"{len(lost):,} of {count:,} streams closed: {example!r}")
            figures[f"open_{count}_kb"] = (server.tree.rss_bytes() - before) / count / 1000
    return figures
