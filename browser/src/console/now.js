// The view of open and recent streams. It holds no content.

import { element, updateChildren } from "../page/dom.js";
import { count, describeState, dollars, duration, NONE, runningTime } from "./format.js";
import { badge, emptyState, field, parameterForm, section, Table, viewLink } from "./parts.js";
import { SuspensionList } from "./suspensions.js";

const PAGE_SIZE = 50;
const FILTERS = { key: "Key", subject: "User", model: "Model" };

const COLUMNS = [
  ["Stream", ({ id }) => viewLink("stream", { id }, element("code", "", id.slice(0, 10)))],
  ["State", (stream) => badge(...describeState(stream))],
  ["Key", ({ key }) => viewLink("now", { key }, key), "name"],
  [
    "User",
    ({ key, subject }) => (subject ? viewLink("now", { key, subject }, subject) : NONE),
    "name",
  ],
  ["Model", ({ model, agent }) => (agent ? `agent ${agent}` : (model ?? NONE)), "name"],
  ["Age", ({ startedAt }) => duration(runningTime({ startedAt })), "number"],
  ["Tokens in", ({ usage }) => count(usage?.input), "number"],
  ["Tokens out", ({ usage }) => count(usage?.output), "number"],
  ["Cost", ({ usage }) => dollars(usage?.costUsd), "number"],
];

/** Lists the streams that match the filters. With `state` and `after`, it shows one older page. */
export class NowView {
  seconds = 3;
  #parts;

  constructor(parameters, api) {
    const filters = Object.fromEntries(
      [...parameters].filter(([name]) => Object.hasOwn(FILTERS, name)),
    );
    const states = ["running", "ended"].filter((s) => s === (parameters.get("state") ?? s));
    const after = parameters.get("after") ?? undefined;
    this.#parts = [
      new SuspensionList(api),
      ...states.map((state) => new StreamList(api, state, filters, after)),
    ];
    const form = filterForm(filters, parameters.size > 0);
    this.node = element("div", "", form, ...this.#parts.map(({ node }) => node));
  }

  refresh() {
    return Promise.all(this.#parts.map((part) => part.refresh()));
  }
}

function filterForm(filters, canClear) {
  const fields = Object.entries(FILTERS).map(([name, label]) => {
    const properties = { name, value: filters[name] ?? "", placeholder: "Any", spellcheck: false };
    return field(label, Object.assign(element("input"), properties, { autocapitalize: "off" }));
  });
  const submit = element("button", "", "Filter");
  return parameterForm("now", ...fields, submit, canClear ? viewLink("now", {}, "Show all") : "");
}

/** One page of the streams in one state. */
class StreamList {
  #api;
  #query;
  #empty;
  #table = new Table(COLUMNS, ({ id }) => id);
  #more = element("p", "more");

  constructor(api, state, filters, after) {
    this.#api = api;
    this.#query = { ...filters, state, after };
    this.#empty = whyEmpty(state, Object.keys(filters).length > 0);
    this.node = section(state === "running" ? "Open" : "Recent", this.#table.node, this.#more);
    this.node.className = "streams";
  }

  async refresh() {
    const query = { ...this.#query, limit: PAGE_SIZE };
    const { data, next } = await this.#api.get("/v1/streams", query);
    this.#table.show(data, this.#empty);
    const older = viewLink("now", { ...this.#query, after: next }, "Older streams");
    updateChildren(this.#more, next ? [older] : []);
  }
}

function whyEmpty(state, isFiltered) {
  if (isFiltered) return emptyState("None match", "A filter matches a whole name, exactly.");
  if (state === "ended") {
    return emptyState("None have ended lately", "A stream is listed for as long as it is kept.");
  }
  const playground = Object.assign(element("a", "", "playground"), { href: ".", target: "_blank" });
  return emptyState(
    "Nothing is streaming",
    "Ask something in the ",
    playground,
    " to see it here.",
  );
}
