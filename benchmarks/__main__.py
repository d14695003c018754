"""Runs the benchmark: `python -m benchmarks`. Markdown goes to stdout and progress to stderr.

A fake provider and a load client share one core, and the subject has another; all traffic is on
loopback. Each run starts every subject afresh. Subjects take turns at each case, in an order that
rotates from run to run, so that a noisy minute falls on all alike.
"""

import gc
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import click
import uvloop

from benchmarks import chart, report
from benchmarks.processes import BenchmarkError, prepare_this_process
from benchmarks.provider import Provider, fake_provider
from benchmarks.results import Results
from benchmarks.scenarios import CASES, SCENARIOS, Case, Trial, warm_up
from benchmarks.subjects import SUBJECTS
from benchmarks.wires import Content, Wire

Turn = tuple[str, Case, str]  # scenario, case and subject


@dataclass(frozen=True)
class Plan:
    scenarios: Sequence[str]
    cases: Sequence[Case]
    subjects: Sequence[str]
    by_name: bool  # both scenarios and subjects were named, so no pair is skipped

    def rounds(self, run: int) -> list[list[Turn]]:
        """A run's turns, grouped by those that share a process."""
        first = run % len(self.subjects)
        subjects = [*self.subjects[first:], *self.subjects[:first]]
        apart = [name for name in self.scenarios if SCENARIOS[name].needs_fresh_process]
        together = [name for name in self.scenarios if name not in apart]
        return [self._turns(names, subjects) for names in (together, *([name] for name in apart))]

    def _turns(self, scenarios: Sequence[str], subjects: Sequence[str]) -> list[Turn]:
        return [
            (name, case, subject)
            for name in scenarios
            for case in SCENARIOS[name].cases
            for subject in subjects
            if case in self.cases and SCENARIOS[name].includes(subject, case, by_name=self.by_name)
        ]


async def _take_turns(provider: Provider, turns: Sequence[Turn], results: Results) -> None:
    async with AsyncExitStack() as stack:
        servers = {}
        for subject in dict.fromkeys(subject for _, _, subject in turns):
            servers[subject] = await stack.enter_async_context(
                SUBJECTS[subject].start(provider.port)
            )
            await warm_up(provider, servers[subject])
        for name, case, subject in turns:
            gc.collect()
            began = time.monotonic()
            sample = await SCENARIOS[name].measure(Trial(provider, servers[subject], case))
            results.add(name, case, subject, sample)
            figures = " ".join(f"{key}={value:.4g}" for key, value in sample.items())
            seconds = time.monotonic() - began
            click.echo(f"  {name}, {case}, {subject} ({seconds:.0f} s): {figures}", err=True)


async def _measure(plan: Plan, runs: int) -> Results:
    results = Results()
    gc.freeze()
    gc.disable()  # a collection in the load's process would pass for the subject's delay
    async with fake_provider() as provider:
        for run in range(runs):
            click.echo(f"run {run + 1} of {runs}", err=True)
            for turns in plan.rounds(run):
                await _take_turns(provider, turns, results)
    return results


@click.command()
@click.option("-s", "--scenario", "scenarios", multiple=True, type=click.Choice(list(SCENARIOS)))
@click.option("-u", "--subject", "subjects", multiple=True, type=click.Choice(list(SUBJECTS)))
@click.option("-w", "--wire", type=click.Choice(get_args(Wire)))
@click.option("-c", "--content", type=click.Choice(get_args(Content)))
@click.option("-r", "--runs", default=3, show_default=True, type=click.IntRange(1, 25))
@click.option("--chart", "chart_path", type=click.Path(dir_okay=False, path_type=Path))
def main(
    scenarios: Sequence[str],
    subjects: Sequence[str],
    wire: Wire | None,
    content: Content | None,
    runs: int,
    chart_path: Path | None,
) -> None:
    """Measures the gateway beside its peers: everything, unless options narrow it.

    -s and -u may be repeated. The default skips some slow pairs of scenario and subject; naming
    both runs them.

    \b
    One figure, quickly:
      python -m benchmarks -s paced -u gateway -u nginx -w openai-chat -c text -r 1
    """
    plan = Plan(
        [name for name in SCENARIOS if name in (scenarios or SCENARIOS)],
        [case for case in CASES if wire in (None, case.wire) and content in (None, case.content)],
        [name for name in SUBJECTS if name in (*(subjects or SUBJECTS), "direct")],
        by_name=bool(scenarios and subjects),
    )
    subjects = [subject for turns in plan.rounds(0) for _, _, subject in turns]
    if not subjects:
        raise click.UsageError("those scenarios do not run with that subject, wire and content")
    for name in subjects:
        if peer := SUBJECTS[name].peer:
            peer.install()
    try:
        prepare_this_process()
        results = uvloop.run(_measure(plan, runs))
    except BenchmarkError as error:
        raise click.ClickException(str(error)) from None
    click.echo(report.markdown(results, subjects, runs))
    if chart_path:
        chart_path.write_text(chart.svg(results))


if __name__ == "__main__":
    main()
