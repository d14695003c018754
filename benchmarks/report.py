"""The results as Markdown, in the tables that the manual and `benchmarks/README.md` have."""

import os
import platform
import re
import subprocess
import sysconfig
from collections.abc import Collection, Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks import targets
from benchmarks.capacity import MOST_P99_MS, Step
from benchmarks.markdown import checklist, number, table
from benchmarks.processes import PATH
from benchmarks.results import Results
from benchmarks.subjects import MODERATE_STREAMS, SUBJECTS

LIBRARIES = ("uvicorn", "uvloop", "starlette", "httpx", "aiohttp")
FIGURES = {
    "first_short_ms": "First token of a short request, ms",
    "first_history_ms": "First token after a 200 KB history, ms",
    "open_2000_kb": "KB a stream, 2,000 open",
    "rest_mb": "MB at rest",
    "start_s": "Seconds until ready",
}
COMPARED = ("gateway", "tensorzero", "claude", "litellm-rust")
BUSY_STREAMS = 300


def markdown(results: Results, subjects: Sequence[str]) -> str:
    sections = {
        "Streams carried, and added delay": headline(results),
        "What each route and feature costs": _features(results),
        "At each number of streams": _steps(results, subjects),
        "First token, memory and start-up": _figures(results, subjects),
        "Targets": checklist("Target", targets.checks(results)),
        "Versions and hardware": _setting(subjects),
    }
    return "\n\n".join(f"### {title}\n\n{body}" for title, body in sections.items() if body)


def headline(results: Results) -> str:
    """Streams carried, beside the delay at lighter loads, which that figure alone would hide."""
    counts = MODERATE_STREAMS, BUSY_STREAMS
    rows = []
    for name in filter(results.steps, COMPARED):
        steps = results.steps(name)
        delays = [_delays(steps[count]) if count in steps else "" for count in counts]
        rows.append([SUBJECTS[name].title, results.streams_carried(name), *delays])
    headings = [f"Added delay at {count} streams, p50 / p99, ms" for count in counts]
    return table(["On one core", f"Streams carried within {MOST_P99_MS} ms", *headings], rows)


def _features(results: Results) -> str:
    rows = []
    for name, subject in SUBJECTS.items():
        ratio = results.times_default(name, MODERATE_STREAMS)
        if ratio and not subject.peer and name != "nginx":
            step = results.steps(name)[MODERATE_STREAMS]
            rows.append([subject.title, number(step.cpu_us), f"{ratio:.2f}", _delays(step)])
    headings = ["CPU a token, µs", "Times the first row", "Added delay, p50 / p99, ms"]
    return table([f"At {MODERATE_STREAMS} streams", *headings], rows)


def _delays(step: Step) -> str:
    return f"{number(step.p50_ms)} / {number(step.p99_ms)}"


def _steps(results: Results, subjects: Sequence[str]) -> str:
    steps = [(name, step) for name in subjects for step in results.steps(name).values()]
    steps.sort(key=lambda pair: pair[1].streams)
    headings = [
        *("Streams", "Through", "Tokens carried", "CPU a token, µs", "Added delay, p50 / p99, ms"),
        *("Memory, MB", "Refused / broken", "Load's core", "Runs"),
    ]
    rows = [[*_step_row(name, step), str(len(results.climbs[name]))] for name, step in steps]
    text = table(headings, rows)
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
        _delays(step),
        number(step.rss_mb),
        f"{step.refused:,} / {step.broken:,}",
        f"{step.load_busy:.0%}{unfit}",
    ]


def _figures(results: Results, subjects: Sequence[str]) -> str:
    subjects = [name for name in subjects if results.figure(name, "rest_mb")]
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
    if "redis" in subjects:
        versions.append(f"Redis {_program_version('redis-server')}")
    peers = {peer for name in subjects if (peer := SUBJECTS[name].peer)}
    versions += sorted(f"{peer.package} {peer.version}" for peer in peers)
    is_optimised = "--enable-optimizations" in sysconfig.get_config_var("CONFIG_ARGS")
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"- {'; '.join(versions)}.\n"
        f"- Python {platform.python_version()}, built {'with' if is_optimised else 'without'} "
        f"profile-guided optimisation, on Linux {platform.release().partition('-')[0]}; "
        f"{cpu[1] if cpu else platform.machine()}, {os.cpu_count()} cores, {memory_gib:.0f} GiB."
    )
