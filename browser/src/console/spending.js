// The view of who spent what: a chart by day, totals by key, model and user, and the budgets.

import { element } from "../page/dom.js";
import { DailyChart } from "./chart.js";
import { compact, count, dollars, duration } from "./format.js";
import {
  actionButton,
  bar,
  emptyState,
  field,
  parameterForm,
  section,
  select,
  Table,
} from "./parts.js";

const DAY_MILLISECONDS = 86_400_000;
const MAX_PAGES = 5; // of 10,000 lines each
const RANKED_ROWS = 10;

const CHOICES = {
  period: { "7d": "Last 7 days", "30d": "Last 30 days", week: "This week", month: "This month" },
  by: { key: "Key", model: "Model", subject: "User" },
  measure: { cost: "Cost", tokens: "Tokens", requests: "Requests" },
};
const MEASURES = {
  cost: { of: ({ costUsd }) => costUsd ?? 0, format: dollars },
  tokens: { of: ({ input, output }) => input + output, format: compact },
  requests: { of: ({ requests }) => requests, format: compact },
};
// Two keys may each have a user of the same name.
const GROUPS = {
  key: { fields: "key", nameOf: ({ key }) => key },
  model: { fields: "model", nameOf: ({ model }) => model ?? "No model" },
  subject: {
    fields: "key,subject",
    nameOf: ({ key, subject }) => `${subject ?? "No user"} (${key})`,
  },
};

/** Shows one period's usage. It loads once, since a report can be large. */
export class SpendingView {
  node = element("div");
  #api;
  #chosen = {};
  #days;
  #content = element("div");
  #isPartial = false;

  constructor(parameters, api) {
    this.#api = api;
    const labels = { period: "Period, in UTC", by: "Chart by", measure: "Measure" };
    const fields = Object.entries(CHOICES).map(([name, choices]) => {
      const wanted = parameters.get(name);
      this.#chosen[name] = Object.hasOwn(choices, wanted) ? wanted : Object.keys(choices)[0];
      return field(labels[name], select(name, choices, this.#chosen[name]));
    });
    this.#days = daysOf(this.#chosen.period);
    const download = actionButton("Download CSV", "", () => this.#download());
    this.node.append(parameterForm("spending", ...fields, download), this.#content);
  }

  async refresh() {
    const groupings = [
      ...Object.values(GROUPS),
      { fields: `day,${GROUPS[this.#chosen.by].fields}` },
    ];
    try {
      const reports = groupings.map(({ fields }) => this.#report(fields));
      this.#draw(...(await Promise.all([this.#api.get("/v1/budget"), ...reports])));
    } catch (error) {
      if (error.code !== "not_found") throw error;
      this.node.replaceChildren(emptyState("Cost is not counted", error.message));
    }
  }

  get #range() {
    return { from: this.#days[0], to: this.#days.at(-1) };
  }

  async #report(groupBy) {
    const lines = [];
    let after;
    for (let page = 0; page < MAX_PAGES; page++) {
      const { data, next } = await this.#api.get("/v1/usage", { ...this.#range, groupBy, after });
      lines.push(...data);
      if (!(after = next)) return lines;
    }
    this.#isPartial = true;
    return lines;
  }

  #draw(budgets, byKey, byModel, byUser, byDay) {
    if (byKey.length === 0) {
      const empty = emptyState("Nothing was spent in this period", "Choose a longer one above.");
      return this.#content.replaceChildren(empty, budgetSection(budgets.data));
    }
    const measure = MEASURES[this.#chosen.measure];
    const { nameOf } = GROUPS[this.#chosen.by];
    const points = byDay.map((line) => ({
      day: line.day,
      name: nameOf(line),
      value: measure.of(line),
    }));
    const chart = new DailyChart(this.#days, points, measure.format, this.#api.signal);
    const rankings = [
      ranking("Key", byKey, GROUPS.key, measure),
      ranking("Model", byModel, GROUPS.model, measure),
      ranking("User", byUser, GROUPS.subject, measure),
    ];
    this.#content.replaceChildren(
      totalsOf(byKey),
      ...this.#caveats(byKey).map((text) => element("p", "note", text)),
      section("By day", chart.node),
      element("div", "rankings", ...rankings),
      budgetSection(budgets.data),
    );
  }

  #caveats(lines) {
    const unpriced = sum(lines, ({ unpricedRequests }) => unpricedRequests ?? 0);
    return [
      unpriced > 0 &&
        `Requests with no price count as $0, and there were ${count(unpriced)}. ` +
          "Add their models under [prices] in the configuration.",
      this.#isPartial && "There are too many users to show, so some are missing. The CSV has all.",
    ].filter(Boolean);
  }

  async #download() {
    const query = { ...this.#range, groupBy: "day,key,model,subject", format: "csv" };
    const response = await this.#api.send("GET", "/v1/usage", query);
    const href = URL.createObjectURL(await response.blob());
    Object.assign(element("a"), { href, download: `usage-${query.from}-${query.to}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}

/** The days of a period that ends today, such as "2026-12-31". A week starts on Monday. */
function daysOf(period) {
  const now = new Date();
  const lengths = { week: now.getUTCDay() || 7, month: now.getUTCDate() };
  const length = lengths[period] ?? parseInt(period);
  const dayAt = (_, index) => new Date(now - (length - 1 - index) * DAY_MILLISECONDS);
  return Array.from({ length }, dayAt).map((day) => day.toISOString().slice(0, 10));
}

function sum(lines, valueOf) {
  return lines.reduce((total, line) => total + valueOf(line), 0);
}

function totalsOf(lines) {
  const totals = [
    ["Cost", dollars(sum(lines, MEASURES.cost.of))],
    ["Requests", count(sum(lines, MEASURES.requests.of))],
    ["Tokens in", compact(sum(lines, ({ input }) => input))],
    ["Tokens out", compact(sum(lines, ({ output }) => output))],
  ];
  const tile = ([name, value]) =>
    element("div", "card", element("dt", "", name), element("dd", "", value));
  return element("dl", "totals", ...totals.map(tile));
}

function ranking(title, lines, { nameOf }, measure) {
  const ranked = lines.toSorted((a, b) => measure.of(b) - measure.of(a));
  const most = measure.of(ranked[0]) || 1;
  const row = (name, value, ...more) => {
    const amount = element("b", "", measure.format(value));
    return element("li", "", element("span", "", name), amount, ...more);
  };
  const rows = ranked
    .slice(0, RANKED_ROWS)
    .map((line) => row(nameOf(line), measure.of(line), bar(measure.of(line) / most)));
  const rest = ranked.slice(RANKED_ROWS);
  if (rest.length > 0) rows.push(row(`${count(rest.length)} more`, sum(rest, measure.of)));
  return section(`By ${title.toLowerCase()}`, element("ol", "card ranking", ...rows));
}

function budgetSection(budgets) {
  const used = ({ usd, leftUsd }) => {
    const share = usd > 0 ? 1 - leftUsd / usd : 1;
    return bar(share, share >= 1 ? "bad" : share >= 0.8 ? "warn" : "");
  };
  const table = new Table(
    [
      ["Key", ({ key, subject }) => (subject ? `${subject} (${key})` : key), "name"],
      ["Budget", ({ usd, period }) => `${dollars(usd)} a ${period}`],
      ["Spent", (budget) => [dollars(budget.spentUsd), used(budget)], "number"],
      ["Reserved", ({ reservedUsd }) => dollars(reservedUsd), "number"],
      ["Left", ({ leftUsd }) => dollars(leftUsd), "number"],
      ["Resets in", ({ resetsAt }) => duration(Date.parse(resetsAt) - Date.now()), "number"],
    ],
    (budget) => budget,
  );
  const hint =
    'Give a key a budget, such as { usd = 50, period = "month" }, to cap what it spends.';
  table.show(budgets, emptyState("No budgets", hint));
  return section("Budgets", table.node);
}
