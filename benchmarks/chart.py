"""The headline figures as one SVG: three panels of bars, each on a linear scale from zero.

The background is clear and every colour is a mid-tone, so it reads on a light page or a dark one
without having to know which.
"""

from collections.abc import Iterator, Sequence

from benchmarks.capacity import LEAST_SHARE, MOST_P99_MS
from benchmarks.markdown import number
from benchmarks.report import streams_carried
from benchmarks.results import Results
from benchmarks.subjects import SUBJECTS

Bar = tuple[float, str] | None  # its size and its label, if it was measured

INK, OURS, THEIRS = "#737d89", "#2f81f7", "#8c959f"
LABEL_WIDTH, PANEL_WIDTH, BAR_WIDTH = 130, 250, 140
TOP, ROW_HEIGHT, BAR_HEIGHT = 56, 30, 16


def svg(results: Results, subjects: Sequence[str]) -> str:
    panels = {
        ("Streams carried on one core", "Longer is better"): _streams,
        ("CPU a token", "At that number of streams"): _cpu,
        ("Memory a stream", "500 open streams"): _memory,
    }
    width, height = LABEL_WIDTH + PANEL_WIDTH * len(panels), TOP + ROW_HEIGHT * len(subjects) + 30
    shapes = [
        _text(
            LABEL_WIDTH - 12,
            _baseline(row),
            SUBJECTS[name].title,
            _style(name),
            'text-anchor="end"',
        )
        for row, name in enumerate(subjects)
    ]
    for column, (headings, bar) in enumerate(panels.items()):
        bars = {name: bar(results, name) for name in subjects}
        shapes += _panel(LABEL_WIDTH + column * PANEL_WIDTH, *headings, bars)
    note = (
        f"Carried: {LEAST_SHARE:.0%} of the tokens offered at 50 a second, "
        f"with p99 added delay within {MOST_P99_MS} ms."
    )
    shapes.append(_text(LABEL_WIDTH, height - 8, note, 'font-size="12"'))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img" fill="{INK}" font-size="14" '
            'font-family="system-ui, -apple-system, Helvetica, Arial, sans-serif">',
            "<title>What this gateway carries and costs, beside its peers</title>",
            *shapes,
            "</svg>\n",
        ]
    )


def _streams(results: Results, subject: str) -> Bar:
    if not results.steps(subject):
        return None
    most = results.most_carried(subject)
    return most.streams if most else 0, streams_carried(results, subject)


def _cpu(results: Results, subject: str) -> Bar:
    most = results.most_carried(subject)
    return (most.cpu_us, f"{number(most.cpu_us)} µs") if most else None


def _memory(results: Results, subject: str) -> Bar:
    size = results.figure(subject, "open_500_kb")
    return (size, f"{number(size)} KB") if size else None


def _panel(x: int, title: str, subtitle: str, bars: dict[str, Bar]) -> Iterator[str]:
    yield _text(x, 20, title, 'font-weight="600"')
    yield _text(x, 38, subtitle, 'font-size="12"')
    yield f'<path d="M{x} {TOP - 4}v{ROW_HEIGHT * len(bars)}" stroke="{THEIRS}" opacity=".6"/>'
    longest = max([1, *(bar[0] for bar in bars.values() if bar)])
    for row, (name, bar) in enumerate(bars.items()):
        if bar is None:
            yield _text(x + 8, _baseline(row), "not measured", 'font-size="12"')
            continue
        size, label = bar
        length = max(BAR_WIDTH * size / longest, 1)
        yield (
            f'<rect x="{x}" y="{_baseline(row) - 13}" width="{length:.1f}" height="{BAR_HEIGHT}" '
            f'fill="{OURS if name.startswith("gateway") else THEIRS}"/>'
        )
        yield _text(x + length + 7, _baseline(row), label, _style(name))


def _baseline(row: int) -> int:
    return TOP + row * ROW_HEIGHT + 16


def _style(name: str) -> str:
    return f'fill="{OURS}" font-weight="600"' if name.startswith("gateway") else ""


def _text(x: float, y: float, text: str, *attributes: str) -> str:
    opening = " ".join(filter(None, [f'text x="{x:.0f}" y="{y:.0f}"', *attributes]))
    return f"<{opening}>{text}</text>"
