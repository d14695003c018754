"""The Prometheus metrics. No label takes a value that a client or a model chooses."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.process_collector import ProcessCollector

WORKERS_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_Merging = Literal["livesum", "livemax", "livemostrecent"]
"""How the gauges of several workers become one."""


class Metrics:
    """Every metric, in a registry of its own."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.open_streams = self._gauge("open_streams", "Streams that are running")
        self.retained_bytes = self._gauge(
            "retained_bytes", "Memory that streams and their requests take"
        )
        self.lag = self._gauge("loop_lag_seconds", "How late the event loop runs", mode="livemax")
        self.refusals = self._counter(
            "refusals", "New streams that there was no room for", "reason"
        )
        self.tasks = self._gauge("tasks", "Asyncio tasks, as of each worker's last scrape")
        self.streams = self._counter("streams", "Streams that ended", "provider", "outcome", "key")
        self.tokens = self._counter(
            "tokens", "Tokens that providers counted", "provider", "kind", "key"
        )
        self.cost = self._counter("cost_usd", "What priced tokens cost", "provider", "key")
        self.budget = self._gauge("budget_usd", "A key's budget", "key", mode="livemostrecent")
        self.budget_spent = self._gauge(
            "budget_spent_usd",
            "How much of a key's budget is spent in this period",
            "key",
            mode="livemostrecent",
        )
        self.budget_refusals = self._counter(
            "budget_refusals", "Requests and trips that a budget refused", "key", "budget"
        )
        self.store_unreachable = self._gauge(
            "store_unreachable",
            "1 while the store cannot be reached, and otherwise 0",
            mode="livemax",
        )
        self.bad_credentials = self._counter(
            "bad_credentials", "Requests without a valid credential"
        )
        self.attempt_failures = self._counter(
            "attempt_failures", "Requests to providers that failed", "provider", "code"
        )
        self.retries = self._counter("retries", "Requests sent again to one target", "provider")
        self.fallbacks = self._counter(
            "fallbacks", "Requests that moved on from a failed target", "provider"
        )
        self.adaptations = self._counter(
            "adaptations", "Hints that were changed or left out for a model", "provider", "field"
        )
        self.recoveries = self._counter(
            "recoveries", "Interrupted answers, and what became of them", "cause", "result"
        )
        self.evictions = self._counter("evictions", "Stored things removed to make room", "kind")
        self.resumes = self._counter("resumes", "Readers that came back with an event id")
        self.invalid_tool_calls = self._counter(
            "invalid_tool_calls", "Calls that were nameless or broken", "provider"
        )
        self.tool_calls = self._counter("tool_calls", "Calls that agents ran", "tool", "outcome")
        self.first_token = Histogram(
            "gateway_time_to_first_token_seconds",
            "The time from a request to its first content",
            ["provider"],
            buckets=(0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120),
            registry=self._registry,
        )

    def render(self) -> bytes:
        folder = os.environ.get(WORKERS_FOLDER_VARIABLE)
        if folder is None:
            return generate_latest(self._registry)
        _forget_dead_workers(Path(folder))
        registry = CollectorRegistry()
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return generate_latest(registry)

    def _gauge(self, name: str, text: str, *labels: str, mode: _Merging = "livesum") -> Gauge:
        return Gauge(
            f"gateway_{name}", text, labels, registry=self._registry, multiprocess_mode=mode
        )

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"gateway_{name}", text, labels, registry=self._registry)


def _forget_dead_workers(folder: Path) -> None:
    """Take a killed worker's streams off the gauges, which it could not do itself."""
    for path in folder.glob("gauge_live*.db"):
        pid = int(path.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            with suppress(FileNotFoundError):  # another worker was quicker
                mark_process_dead(pid)  # type: ignore[no-untyped-call]
