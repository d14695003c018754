"""What the gateway aims for. A target is met only if it holds in every case that was measured."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.results import Results
from benchmarks.scenarios import SCENARIOS, Case


@dataclass(frozen=True)
class Target:
    scenario: str
    wording: str
    metric: str
    limit: float
    of_subject: str | None = None  # the limit is a multiple of this subject's figure,
    in_scenario: str | None = None  # in this scenario if not the same one
    subject: str = "gateway"

    def readings(self, results: Results) -> Iterator[tuple[Case, float, float]]:
        """For each case that has both: the figure, and the most that it may be."""
        for case in SCENARIOS[self.scenario].cases:
            figure = results.median(self.scenario, case, self.subject, self.metric)
            unit: float | None = 1
            if self.of_subject:
                scenario = self.in_scenario or self.scenario
                unit = results.median(scenario, case, self.of_subject, self.metric)
            if figure is not None and unit is not None:
                yield case, figure, self.limit * unit


TARGETS = (
    Target("paced", "CPU a token at most 4x nginx's", "cpu_us", 4, "nginx"),
    Target("paced", "CPU a token at most a tenth of LiteLLM's", "cpu_us", 0.1, "litellm"),
    Target("paced", "CPU a token at most TensorZero's", "cpu_us", 1, "tensorzero"),
    Target("paced", "p99 added delay at most 3x nginx's", "added_p99_ms", 3, "nginx"),
    Target(
        "paced",
        "CPU a token on Redis at most 2x the memory store's",
        "cpu_us",
        2,
        "gateway",
        subject="gateway-redis",
    ),
    Target("unpaced", "CPU a token at most 2x nginx's", "cpu_us", 2, "nginx"),
    Target("unpaced", "CPU a token at most half of TensorZero's", "cpu_us", 0.5, "tensorzero"),
    Target("open-5000", "At most 70 KB a stream", "stream_kb", 70),
    Target("open-5000", "At most 1.25x a stream of 500", "stream_kb", 1.25, "gateway", "open-500"),
    Target("short", "At most a tenth of what LiteLLM adds", "added_first_ms", 0.1, "litellm"),
    Target("history", "At most a tenth of what LiteLLM adds", "added_first_ms", 0.1, "litellm"),
    Target("rest", "Under 80 MB", "rss_mb", 80),
    Target("rest", "Ready in a tenth of LiteLLM's time", "start_s", 0.1, "litellm"),
)
