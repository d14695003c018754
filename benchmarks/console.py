"""Asks the gateway what an open console asks, while a load runs."""

import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from benchmarks.processes import BenchmarkError
from benchmarks.provider import LOOPBACK

REFRESH_SECONDS = 3
PATHS = (
    "/v1/streams?state=running&limit=50",
    "/v1/streams?state=ended&limit=50",
    "/v1/suspensions",
)


@contextmanager
def open_console(port: int, headers: Mapping[str, str]) -> Iterator[None]:
    """Refreshes the console's list of streams until the block ends, and fails if it is refused."""
    closed = threading.Event()

    def refresh() -> None:
        with closing(HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
            while not closed.wait(REFRESH_SECONDS):
                for path in PATHS:
                    connection.request("GET", path, headers=headers)
                    response = connection.getresponse()
                    body = response.read()
                    if response.status != 200:
                        raise BenchmarkError(f"{path} answered {response.status}: {body[:200]!r}")

    with ThreadPoolExecutor(1) as thread:
        refreshing = thread.submit(refresh)
        try:
            yield
        finally:
            closed.set()
        refreshing.result()
