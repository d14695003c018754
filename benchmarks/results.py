"""Samples from every run, and the figures drawn from them."""

import statistics
from collections import defaultdict

from benchmarks.capacity import Step


class Results:
    def __init__(self) -> None:
        self.climbs: dict[str, list[list[Step]]] = defaultdict(list)  # by subject, one a run
        self._samples: dict[tuple[str, str], list[float]] = defaultdict(list)

    def add(self, subject: str, figures: dict[str, float]) -> None:
        for metric, value in figures.items():
            self._samples[subject, metric].append(value)

    def figure(self, subject: str, metric: str) -> float | None:
        values = self._samples.get((subject, metric))
        return statistics.median(values) if values else None

    def steps(self, subject: str) -> dict[int, Step]:
        """Over all runs, by the number of streams."""
        steps = map(Step.over, zip(*self.climbs.get(subject, []), strict=True))
        return {step.streams: step for step in steps}

    def most_carried(self, subject: str) -> Step | None:
        carried = [step for step in self.steps(subject).values() if step.carried]
        return carried[-1] if carried else None
