"""The results as Markdown, in the tables that `docs/performance.md` has."""

import os
import platform
import re
import subprocess
from collections.abc import Collection, Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks import targets
from benchmarks.capacity import Step
from benchmarks.markdown import checklist, number, table
from benchmarks.processes import PATH
from benchmarks.results import Results
from benchmarks.subjects import SUBJECTS

LIBRARIES = ("uvicorn", "uvloop", "starlette", "httpx", "aiohttp")
FIGURES = {
    "first_short_ms": "First token of a short request, ms",
    "first_history_ms": "First token after a 200 KB history, ms",
    "open_500_kb": "KB a stream, 500 open",
    "open_5000_kb": "KB a stream, 5,000 open",
    "rest_mb": "MB at rest",
    "start_s": "Seconds until ready",
}


def markdown(results: Results, subjects: Sequence[str]) -> str:
    sections = {
        "Streams carried": _headline(results, subjects),
        "At each number of streams": _steps(results, subjects),
        "First token, memory and start-up": _figures(results, subjects),
        "Targets": checklist("Target", targets.checks(results)),
        "Versions and hardware": _setting(subjects),
    }
    return "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items() if body)


def streams_carried(results: Results, subject: str) -> str:
    """The count, marked as a lower bound where the subject's own limit was not seen."""
    steps = results.steps(subject)
    most = results.most_carried(subject)
    if most is None:
        return f"under {min(steps):,}" if steps[min(steps)].load_fitted else "unknown"
    above = [step for count, step in steps.items() if count > most.streams]
    return f"{most.streams:,}" if above and above[0].load_fitted else f"{most.streams:,} or more"


def _headline(results: Results, subjects: Sequence[str]) -> str:
    rows = []
    for name in filter(results.steps, subjects):
        most = results.most_carried(name)
        costs = [number(most.cpu_us), number(most.p99_ms)] if most else ["", ""]
        rows.append([SUBJECTS[name].title, streams_carried(results, name), *costs])
    return table(["", "Streams carried", "CPU a token there, µs", "p99 added delay, ms"], rows)


def _steps(results: Results, subjects: Sequence[str]) -> str:
    steps = [(name, step) for name in subjects for step in results.steps(name).values()]
    steps.sort(key=lambda pair: pair[1].streams)
    headings = [
        *("Streams", "Through", "Tokens carried", "CPU a token, µs", "Added delay, p50 / p99, ms"),
        *("Memory, MB", "Refused / broken", "Load's core"),
    ]
    text = table(headings, [_step_row(name, step) for name, step in steps])
    if all(step.load_fitted for _, step in steps):
        return text
    return (
        f"{text}\n\nWhere the load **did not fit** on its core, the share carried and the delays "
        "may be its limit and not the subject's."
    )


def _step_row(subject: str, step: Step) -> list[str]:
    unfit = "" if step.load_fitted else f", {number(step.load_late_ms)} ms late: **did not fit**"
    return [
        f"{step.streams:,}",
        SUBJECTS[subject].title,
        f"{step.share:.0%}",
        number(step.cpu_us),
        f"{number(step.p50_ms)} / {number(step.p99_ms)}",
        number(step.rss_mb),
        f"{step.refused:,} / {step.broken:,}",
        f"{step.load_busy:.0%}{unfit}",
    ]


def _figures(results: Results, subjects: Sequence[str]) -> str:
    rows = []
    for metric, title in FIGURES.items():
        figures = [results.figure(name, metric) for name in subjects]
        if any(figures):
            rows.append([title, *("" if each is None else number(each) for each in figures)])
    return table(["", *(SUBJECTS[name].title for name in subjects)], rows)


def _program_version(program: str) -> str:
    run = subprocess.run([program, "-v"], capture_output=True, text=True, env={"PATH": PATH})
    return str(re.findall(r"\d+\.\d+\.\d+", run.stdout + run.stderr)[0])


def _setting(subjects: Collection[str]) -> str:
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
        f"{cpu[1] if cpu else platform.machine()}, {os.cpu_count()} cores, {memory_gib:.0f} GiB."
    )
