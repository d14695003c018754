// A chart of stacked bars, one for each day, drawn by uPlot.

import uPlot from "uplot";
import { element } from "../page/dom.js";

const MAX_SERIES = 6; // Any more are added up as the last.
const HEIGHT = 260;
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

/** Draws `points`, each a `day`, a `name` and a `value`. It follows its width and the theme. */
export class DailyChart {
  node = element("div", "card chart");
  #labels;
  #series;
  #format;
  #plot = null;

  constructor(days, points, format, signal) {
    this.#labels = days.map((day) => DAY.format(new Date(day)));
    this.#series = seriesOf(days, points);
    this.#format = format;
    const totals = stacked(this.#series).at(-1);
    this.node.role = "img";
    this.node.ariaLabel = this.#labels.map((day, at) => `${day}: ${format(totals[at])}`).join(", ");

    let width;
    const observer = new ResizeObserver(([{ contentRect }]) => {
      if (contentRect.width === width) return;
      width = contentRect.width;
      requestAnimationFrame(() => signal.aborted || this.#draw(width));
    });
    observer.observe(this.node);
    const theme = matchMedia("(prefers-color-scheme: dark)");
    theme.addEventListener("change", () => this.#draw(width), { signal });
    signal.addEventListener("abort", () => {
      observer.disconnect();
      this.#plot?.destroy();
    });
  }

  #draw(width) {
    const colour = (name) => getComputedStyle(this.node).getPropertyValue(name);
    const axis = {
      stroke: colour("--faint"),
      font: `12px ${colour("--sans")}`,
      ticks: { show: false },
    };
    const bars = this.#series.map(({ name, values, total }, index) => ({
      label: name,
      fill: colour(`--series-${index + 1}`),
      width: 0,
      paths: uPlot.paths.bars({ size: [0.7, 72] }),
      points: { show: false },
      value: (plot, top, series, day) => this.#format(day === null ? total : values[day]),
    }));
    const days = { label: "Day", value: (plot, day) => this.#labels[day] ?? "all" };
    const options = {
      width,
      height: HEIGHT,
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      scales: {
        x: { time: false, range: [-0.5, this.#labels.length - 0.5] },
        y: { range: (plot, low, high) => [0, high * 1.05 || 1] },
      },
      axes: [
        {
          ...axis,
          size: 30,
          space: 56,
          incrs: [1, 2, 3, 5, 7, 14],
          grid: { show: false },
          values: (plot, splits) => splits.map((day) => this.#labels[day] ?? ""),
        },
        {
          ...axis,
          size: 64,
          space: 44,
          grid: { stroke: colour("--line"), width: 1 },
          values: (plot, splits) => splits.map((value) => this.#format(value)),
        },
      ],
      // Each bar reaches from zero to its top, so the tallest is drawn first.
      series: [days, ...bars.toReversed()],
    };
    this.#plot?.destroy();
    const data = [this.#labels.map((_, day) => day), ...stacked(this.#series).toReversed()];
    this.#plot = new uPlot(options, data, this.node);
  }
}

/** Gives each name its `values` by day and its `total`, largest first. */
function seriesOf(days, points) {
  const byName = new Map();
  const blank = (name) => ({ name, values: days.map(() => 0), total: 0 });
  for (const { day, name, value } of points) {
    if (!byName.has(name)) byName.set(name, blank(name));
    byName.get(name).values[days.indexOf(day)] += value;
    byName.get(name).total += value;
  }
  const ranked = [...byName.values()].sort((a, b) => b.total - a.total);
  if (ranked.length <= MAX_SERIES) return ranked;
  const rest = ranked.splice(MAX_SERIES - 1);
  const values = stacked(rest).at(-1);
  return [...ranked, { name: "Others", values, total: values.reduce((a, b) => a + b) }];
}

/** Gives the top of each series' bars, when each stands on those before it. */
function stacked(series) {
  let tops = [];
  return series.map(({ values }) => (tops = values.map((value, day) => value + (tops[day] ?? 0))));
}
