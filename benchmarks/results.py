"""Samples from every run, and the figures drawn from them."""

import statistics
from collections import defaultdict

from benchmarks.scenarios import Case, Sample

# An added time is what was measured, less the median of going direct. (One p99 less another is not
# a percentile of anything, and can be negative.)
_ADDED = {
    "added_p50_ms": ("p50_ms", "p50_ms"),
    "added_p99_ms": ("p99_ms", "p50_ms"),
    "added_first_ms": ("first_ms", "first_ms"),
}


class Results:
    def __init__(self) -> None:
        self._samples: dict[tuple[str, Case, str], list[Sample]] = defaultdict(list)

    def add(self, scenario: str, case: Case, subject: str, sample: Sample) -> None:
        self._samples[scenario, case, subject].append(sample)

    def has(self, scenario: str, case: Case, subject: str) -> bool:
        return (scenario, case, subject) in self._samples

    def values(self, scenario: str, case: Case, subject: str, metric: str) -> list[float]:
        samples = self._samples.get((scenario, case, subject), [])
        return [sample[metric] for sample in samples if metric in sample]

    def median(self, scenario: str, case: Case, subject: str, metric: str) -> float | None:
        if metric in _ADDED:
            own_metric, direct_metric = _ADDED[metric]
            own = self.median(scenario, case, subject, own_metric)
            direct = self.median(scenario, case, "direct", direct_metric)
            return None if own is None or direct is None else own - direct
        values = self.values(scenario, case, subject, metric)
        return statistics.median(values) if values else None

    def whole(self, scenario: str, case: Case, subject: str) -> tuple[int, int]:
        """Whole streams and all streams, summed over the runs: a median would hide a bad run."""
        whole, streams = (self.values(scenario, case, subject, m) for m in ("whole", "streams"))
        return int(sum(whole)), int(sum(streams))
