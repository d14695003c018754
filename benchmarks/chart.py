"""The headline figures as one SVG: three panels of bars, each on a linear scale from zero.

The background is clear and every colour is a mid-tone, so it reads on a light page or a dark one
without having to know which.
"""

from collections.abc import Iterator

from benchmarks.report import quantity
from benchmarks.results import Results
from benchmarks.scenarios import CASES
from benchmarks.subjects import SUBJECTS

INK, OURS, THEIRS = "#737d89", "#2f81f7", "#8c959f"
LABEL_WIDTH, PANEL_WIDTH, BAR_WIDTH = 170, 230, 140
TOP, ROW_HEIGHT, BAR_HEIGHT = 56, 30, 16
CASE = CASES[0]

# Title, load, scenario and metric.
PANELS = (
    ("CPU a token", "100 streams at 50 tokens/s", "paced", "cpu_us"),
    ("Added time to first token", "200 KB history", "history", "added_first_ms"),
    ("Memory a stream", "500 open streams", "open-500", "stream_kb"),
)
ROWS = ("nginx", "gateway", "tensorzero", "litellm")


def svg(results: Results) -> str:
    width, height = LABEL_WIDTH + PANEL_WIDTH * len(PANELS), TOP + ROW_HEIGHT * len(ROWS) + 30
    shapes = [
        _text(
            LABEL_WIDTH - 12,
            _baseline(row),
            SUBJECTS[name].title,
            _style(name),
            'text-anchor="end"',
        )
        for row, name in enumerate(ROWS)
    ]
    for column, panel in enumerate(PANELS):
        shapes += _panel(results, LABEL_WIDTH + column * PANEL_WIDTH, *panel)
    note = f"Shorter is better. One process on one core; {CASE}."
    shapes.append(_text(LABEL_WIDTH, height - 8, note, 'font-size="12"'))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" role="img" fill="{INK}" font-size="14" '
            'font-family="system-ui, -apple-system, Helvetica, Arial, sans-serif">',
            "<title>What this gateway costs, beside nginx, TensorZero and LiteLLM</title>",
            *shapes,
            "</svg>\n",
        ]
    )


def _panel(
    results: Results, x: int, title: str, load: str, scenario: str, metric: str
) -> Iterator[str]:
    yield _text(x, 20, title, 'font-weight="600"')
    yield _text(x, 38, load, 'font-size="12"')
    yield f'<path d="M{x} {TOP - 4}v{ROW_HEIGHT * len(ROWS)}" stroke="{THEIRS}" opacity=".6"/>'
    figures = [results.median(scenario, CASE, name, metric) for name in ROWS]
    longest = max(filter(None, figures), default=1)
    for row, (name, figure) in enumerate(zip(ROWS, figures, strict=True)):
        if figure is None:
            yield _text(x + 8, _baseline(row), "not run")
            continue
        length = max(BAR_WIDTH * figure / longest, 1)
        yield (
            f'<rect x="{x}" y="{_baseline(row) - 13}" width="{length:.1f}" height="{BAR_HEIGHT}" '
            f'fill="{OURS if name == "gateway" else THEIRS}"/>'
        )
        yield _text(x + length + 7, _baseline(row), quantity(metric, figure), _style(name))


def _baseline(row: int) -> int:
    return TOP + row * ROW_HEIGHT + 16


def _style(name: str) -> str:
    return f'fill="{OURS}" font-weight="600"' if name == "gateway" else ""


def _text(x: float, y: float, text: str, *attributes: str) -> str:
    opening = " ".join(filter(None, [f'text x="{x:.0f}" y="{y:.0f}"', *attributes]))
    return f"<{opening}>{text}</text>"
