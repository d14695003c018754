"""Runs the benchmark: `python -m benchmarks`. Markdown goes to stdout and progress to stderr.

The provider and the clients share one core, and the subject has another; all traffic is on
loopback. Each run starts every subject afresh. Subjects take turns, so that a noisy minute falls
on all alike.
"""

import sys
from collections.abc import Coroutine, Sequence
from time import monotonic

import click
import uvloop

from benchmarks import capacity, report, scenarios
from benchmarks.peers import ROOT
from benchmarks.processes import BenchmarkError, prepare_this_process, uncollected
from benchmarks.provider import fake_provider
from benchmarks.results import Results
from benchmarks.subjects import SUBJECTS, Upstream
from benchmarks.tls import temporary_certificate
from docs.blocks import fill

PARTS = ("streams", "first-token", "memory")


async def _climb(name: str, counts: Sequence[int], seconds: float, results: Results) -> None:
    with temporary_certificate() as certificate, capacity.paced_provider(certificate) as pacer:
        async with SUBJECTS[name].start(Upstream(pacer.url, certificate.authority)) as server:
            steps = capacity.climb(pacer, [server], counts, seconds)
    results.climbs[name].append(steps)
    results.add(name, {"start_s": server.start_seconds})
    for step in steps:
        click.echo(f"{name}, {step}", err=True)


async def _measure_once(name: str, parts: Sequence[str], results: Results) -> None:
    subject = SUBJECTS[name]
    async with fake_provider() as provider, subject.start(Upstream(provider.url)) as server:
        figures = {"start_s": server.start_seconds} | await scenarios.at_rest(provider, server)
        with uncollected():
            if "first-token" in parts:
                figures |= await scenarios.first_token(provider, server)
    if "memory" in parts:
        # Memory that the long histories took is seldom given back, and would hide the growth.
        async with fake_provider() as provider, subject.start(Upstream(provider.url)) as server:
            await scenarios.at_rest(provider, server)
            figures |= await scenarios.memory_a_stream(provider, server, subject.open_counts)
    results.add(name, figures)
    click.echo(f"{name}: {', '.join(f'{k} {v:.3g}' for k, v in figures.items())}", err=True)


class _Session:
    """Runs measurements in turn, until the time is up, and remembers whether one failed."""

    def __init__(self, minutes: float) -> None:
        self.failed = False
        self._deadline = monotonic() + 60 * minutes
        self._seconds: dict[str, float] = {}

    def run(self, name: str, measurement: Coroutine[None, None, None]) -> None:
        """One subject's trouble must not cost the minutes that the others took."""
        began = monotonic()
        try:
            uvloop.run(measurement)
        except (BenchmarkError, OSError) as error:
            click.echo(f"{name} failed: {str(error) or type(error).__name__}", err=True)
            self.failed = True
        self._seconds[name] = monotonic() - began

    def has_time_to_repeat(self, name: str) -> bool:
        return monotonic() + self._seconds[name] < self._deadline


@click.command(context_settings={"show_default": True})
@click.option("-u", "--subject", "subjects", multiple=True, type=click.Choice(list(SUBJECTS)))
@click.option("-p", "--part", "parts", multiple=True, type=click.Choice(PARTS), default=PARTS)
@click.option(
    "-n",
    "--streams",
    "counts",
    multiple=True,
    type=click.IntRange(1, 5000),
    help="A number of streams to try, in place of each subject's own.",
)
@click.option("-r", "--runs", default=3, type=click.IntRange(1, 25), help="Of streams carried.")
@click.option(
    "--window",
    default=capacity.WINDOW_SECONDS,
    type=click.IntRange(1, 60),
    help="Seconds measured at each number of streams.",
)
@click.option("--minutes", default=10.0, help="No run is repeated that would end later than this.")
@click.option("--write", is_flag=True, help="Put the figures in the two READMEs.")
def main(
    subjects: Sequence[str],
    parts: Sequence[str],
    counts: Sequence[int],
    runs: int,
    window: int,
    minutes: float,
    write: bool,
) -> None:
    """Measures the gateway beside its peers: everything, unless options narrow it.

    -u, -p and -n may be repeated.

    \b
    One figure, quickly:
      python -m benchmarks -p streams -u gateway -n 300 -n 600 -r 1
    """
    repeated = subjects or [name for name, subject in SUBJECTS.items() if subject.repeated]
    subjects = [name for name in SUBJECTS if name in (subjects or SUBJECTS)]
    for name in subjects:
        if peer := SUBJECTS[name].peer:
            peer.install()
    try:
        prepare_this_process()
    except BenchmarkError as error:
        raise click.ClickException(str(error)) from None
    results, session = Results(), _Session(minutes)
    for name in subjects if set(parts) != {"streams"} else ():
        if SUBJECTS[name].open_counts:
            session.run(name, _measure_once(name, parts, results))
    for run in range(runs if "streams" in parts else 0):
        for name in subjects:
            if run == 0 or (name in repeated and session.has_time_to_repeat(name)):
                session.run(name, _climb(name, counts or SUBJECTS[name].counts, window, results))
    click.echo(text := report.markdown(results, subjects))
    if write:
        fill(ROOT / "benchmarks/README.md", "results", text)
        fill(ROOT / "README.md", "speed", report.headline(results))
    sys.exit(session.failed)


if __name__ == "__main__":
    main()
