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

    def streams_carried(self, subject: str) -> str:
        """The count in words, as a lower bound where the subject's own limit was not seen."""
        steps, most = self.steps(subject), self.most_carried(subject)
        if most is None:
            return f"under {min(steps):,}" if steps[min(steps)].load_fitted else "unknown"
        above = [step for count, step in steps.items() if count > most.streams]
        at_limit = above and above[0].load_fitted
        return f"{most.streams:,}" if at_limit else f"{most.streams:,} or more"

    def times_default(self, subject: str, streams: int) -> float | None:
        """The subject's CPU a token, as a multiple of this gateway's on its defaults."""
        step, default = self.steps(subject).get(streams), self.steps("gateway").get(streams)
        return step.cpu_us / default.cpu_us if step and default else None
