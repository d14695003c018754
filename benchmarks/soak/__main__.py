"""Runs the soak. Markdown goes to stdout and progress to stderr, and a missed check exits 1."""

import sys
from collections.abc import Sequence

import click
import uvloop

from benchmarks.markdown import Check, checklist
from benchmarks.processes import BenchmarkError, prepare_this_process
from benchmarks.soak import overload, recovery, steady

PARTS = ("steady", "overload", "recovery")


def _report(title: str, checks: Sequence[Check]) -> bool:
    click.echo(checklist(title, checks) + "\n")
    return all(check.met for check in checks)


@click.command(context_settings={"show_default": True})
@click.option("-p", "--part", "parts", multiple=True, type=click.Choice(PARTS), default=PARTS)
@click.option(
    "--seconds",
    default=180,
    type=click.IntRange(steady.FILLED_SECONDS + 12, 3600),
    help="Of the steady part.",
)
@click.option("--overload-seconds", default=60, type=click.IntRange(1, 300))
@click.option(
    "--capacity",
    type=click.IntRange(1, 2000),
    help="The streams that the two replicas carry together. Measured unless given.",
)
@click.option("--streams", default=200, type=click.IntRange(1, 2000), help="Of the recovery part.")
@click.option("--faults", default=9, type=click.IntRange(1, 99), help="Of the recovery part.")
def main(
    parts: Sequence[str],
    seconds: int,
    overload_seconds: int,
    capacity: int | None,
    streams: int,
    faults: int,
) -> None:
    """Soaks the gateway in disconnects and failures, overloads it, and kills its replicas."""
    passed = True
    try:
        prepare_this_process()
        if "steady" in parts:
            passed &= _report(f"Steady for {seconds} s", uvloop.run(steady.run(seconds)))
        if "overload" in parts:
            capacity = capacity or uvloop.run(overload.find_capacity())
            title = f"{overload.TIMES_CAPACITY} times {capacity:,} streams for {overload_seconds} s"
            passed &= _report(title, uvloop.run(overload.run(capacity, overload_seconds)))
        if "recovery" in parts:
            title = f"{faults} kills, pauses and handovers under {streams} streams"
            passed &= _report(title, uvloop.run(recovery.run(streams, faults)))
    except BenchmarkError as error:
        raise click.ClickException(str(error)) from None
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
