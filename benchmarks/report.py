"""The results as Markdown: targets, a table for each scenario, then versions and hardware."""

import os
import platform
import re
import subprocess
from collections.abc import Collection, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks.processes import PATH
from benchmarks.results import Results
from benchmarks.scenarios import SCENARIOS, Case
from benchmarks.subjects import SUBJECTS
from benchmarks.targets import TARGETS

# Each metric's heading and unit.
COLUMNS = {
    "cpu_us": ("CPU a token", "µs"),
    "added_p50_ms": ("Added delay, p50", "ms"),
    "added_p99_ms": ("Added delay, p99", "ms"),
    "added_first_ms": ("Added to first token", "ms"),
    "tokens_a_second": ("Tokens a second", ""),
    "subject_busy": ("Its core", "%"),
    "load_busy": ("Load's core", "%"),
    "stream_kb": ("Memory a stream", "KB"),
    "rss_mb": ("Memory", "MB"),
    "start_s": ("Ready in", "s"),
    "whole": ("Streams whole", ""),
}
LIBRARIES = ("uvicorn", "uvloop", "starlette", "httpx", "aiohttp")


def number(value: float) -> str:
    size = abs(value)
    return f"{value:,.{0 if size >= 100 else 1 if size >= 10 else 2}f}"


def quantity(metric: str, value: float) -> str:
    unit = COLUMNS[metric][1]
    return f"{value:.0%}" if unit == "%" else f"{number(value)} {unit}".strip()


def markdown(results: Results, subjects: Collection[str], runs: int) -> str:
    sections = {
        "Targets": table(
            ["Load", "Target", "Worst case", "Allowed", "Result"],
            [*_target_rows(results), *_wholeness_rows(results)],
        ),
        **{each.title: _scenario_table(results, name) for name, each in SCENARIOS.items()},
        "Versions and hardware": _setting(subjects, runs),
    }
    return "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items() if body)


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def _target_rows(results: Results) -> Iterator[list[str]]:
    for target in TARGETS:
        scenario = SCENARIOS[target.scenario]
        if readings := list(target.readings(results)):
            case, figure, allowed = min(readings, key=lambda each: each[2] / max(each[1], 1e-9))
            where = f" ({case})" if len(scenario.cases) > 1 else ""
            yield [
                scenario.title,
                target.wording,
                quantity(target.metric, figure) + where,
                quantity(target.metric, allowed),
                verdict(figure <= allowed),
            ]


def _wholeness_rows(results: Results) -> Iterator[list[str]]:
    counts = [
        results.whole(name, case, subject)
        for name, scenario in SCENARIOS.items()
        for case in scenario.cases
        for subject in ("gateway", "gateway-redis")
    ]
    whole, streams = map(sum, zip(*counts, strict=True))
    if streams:
        lost = f"{streams - whole:,} broken of {streams:,}"
        yield ["Every load", "All streams whole", lost, "0", verdict(whole == streams)]


def _scenario_table(results: Results, name: str) -> str:
    scenario = SCENARIOS[name]
    rows = []
    for case in scenario.cases:
        label = str(case)
        for subject in SUBJECTS:
            # Going direct adds nothing, but its tail shows the noise in the others'.
            shown = subject != "direct" or "added_p99_ms" in scenario.columns
            if shown and results.has(name, case, subject):
                cells = [_cell(results, name, case, subject, each) for each in scenario.columns]
                rows.append([label, SUBJECTS[subject].title, *cells])
                label = ""
    headings = ["Stream", "Through", *(COLUMNS[each][0] for each in scenario.columns)]
    first = 0 if len(scenario.cases) > 1 else 1
    return table(headings[first:], [row[first:] for row in rows])


def _cell(results: Results, scenario: str, case: Case, subject: str, metric: str) -> str:
    if metric == "whole":
        return "{:,} of {:,}".format(*results.whole(scenario, case, subject))
    figure = results.median(scenario, case, subject, metric)
    if not figure:
        return "-"
    values = results.values(scenario, case, subject, metric)
    if metric == "cpu_us" and len(values) > 1:
        return f"{quantity(metric, figure)} ({number(min(values))} to {number(max(values))})"
    return quantity(metric, figure)


def _program_version(program: str) -> str:
    run = subprocess.run([program, "-v"], capture_output=True, text=True, env={"PATH": PATH})
    return str(re.findall(r"\d+\.\d+\.\d+", run.stdout + run.stderr)[0])


def _setting(subjects: Collection[str], runs: int) -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    versions = [f"This gateway {version('llm-stream-gateway')} ({libraries})"]
    if "nginx" in subjects:
        versions.append(f"nginx {_program_version('nginx')}")
    if "gateway-redis" in subjects:
        versions.append(f"Redis {_program_version('redis-server')}")
    versions += [
        f"{s.title} {s.peer.version}" for n, s in SUBJECTS.items() if n in subjects and s.peer
    ]
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"- {'; '.join(versions)}.\n"
        f"- Python {platform.python_version()} on Linux {platform.release().partition('-')[0]}; "
        f"{cpu[1] if cpu else platform.machine()}, {os.cpu_count()} cores, {memory_gib:.0f} GiB.\n"
        f"- Runs: {runs}. Figures are medians, with the range in brackets; stream counts are sums."
    )
