// What the console's views are built from: sections, tables, badges, controls and links.

import { showNotice } from "../page/access.js";
import { button, element, updateChildren } from "../page/dom.js";

/** The console's address for a view, with those of the parameters that have a value. */
export function addressOf(view, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return query.size > 0 ? `#${view}?${query}` : `#${view}`;
}

export function viewLink(view, parameters, ...children) {
  return Object.assign(element("a", "", ...children), { href: addressOf(view, parameters) });
}

export function section(title, ...children) {
  const node = element("section", "", element("h2", "", title), ...children);
  node.ariaLabel = title;
  return node;
}

/** Says why there is nothing to show, and what to do about it. */
export function emptyState(title, ...hint) {
  return element("p", "empty", element("b", "", title), element("span", "", ...hint));
}

/** A dot and a word. `tone` is live, good, quiet, warn or bad. */
export function badge(text, tone) {
  return element("span", `badge ${tone}`, text);
}

/** A bar that is filled to `share`, from 0 to 1. It only repeats a number that stands beside it. */
export function bar(share, tone = "") {
  const fill = element("span", tone);
  fill.style.width = `${Math.min(share, 1) * 100}%`;
  return element("span", "bar", fill);
}

export function field(label, control) {
  return element("label", "", element("span", "", label), control);
}

/** `choices` maps each value to its label. */
export function select(name, choices, value) {
  const options = Object.entries(choices).map(([value, label]) => new Option(label, value));
  return Object.assign(element("select", "", ...options), { name, value });
}

/** A form whose values become the parameters of a view's address. */
export function parameterForm(view, ...children) {
  const form = element("form", "filters", ...children);
  const apply = () => (location.hash = addressOf(view, Object.fromEntries(new FormData(form))));
  form.addEventListener("change", ({ target }) => target.matches("select") && apply());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    apply();
  });
  return form;
}

/** A button for a request to the gateway. A failure is shown at the top of the page. */
export function actionButton(label, className, act) {
  const node = button(label, className, () =>
    act().then(
      () => showNotice(""),
      (error) => showNotice(`${label} failed: ${error.message}`),
    ),
  );
  node.type = "button";
  return node;
}

/** A table whose rows stay in place when it is refreshed, so that the focus is not lost. */
export class Table {
  node = element("div", "table");
  #columns;
  #keyOf;
  #body = element("tbody");
  #table;
  #rows = new Map();

  /** Each column is a title, a function that gives an item's cell, and perhaps a class. */
  constructor(columns, keyOf) {
    this.#columns = columns;
    this.#keyOf = keyOf;
    const titles = columns.map(([title, , className]) => element("th", className, title));
    this.#table = element("table", "", element("thead", "", element("tr", "", ...titles)));
    this.#table.append(this.#body);
  }

  /** Shows the items, or `empty` if there are none. */
  show(items, empty = "") {
    const earlier = this.#rows;
    this.#rows = new Map();
    for (const item of items) {
      const key = this.#keyOf(item);
      const row = earlier.get(key) ?? element("tr");
      updateChildren(row, this.#cellsOf(item));
      this.#rows.set(key, row);
    }
    for (const [key, row] of earlier) if (!this.#rows.has(key)) row.remove();
    [...this.#rows.values()].forEach((row, index) => {
      const present = this.#body.children[index] ?? null;
      if (present !== row) this.#body.insertBefore(row, present);
    });
    if (items.length === 0) this.node.replaceChildren(empty);
    else if (!this.#table.parentNode) this.node.replaceChildren(this.#table);
  }

  #cellsOf(item) {
    return this.#columns.map(([title, cellOf, className]) => {
      const cell = element("td", className, ...[cellOf(item)].flat());
      cell.dataset.title = title; // On a phone, each cell shows its own title.
      return cell;
    });
  }
}
