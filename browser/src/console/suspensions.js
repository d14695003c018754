// Suspending a caller, and the list of those who are suspended.

import { describeCaller, time } from "./format.js";
import { actionButton, section, Table } from "./parts.js";

/** Suspends a key, or one user of it, if the operator confirms. */
export async function suspend(api, caller) {
  const effect = "Its streams are stopped, and its requests are refused until you lift this.";
  if (confirm(`Suspend ${describeCaller(caller)}?\n\n${effect}`)) await change(api, "PUT", caller);
}

function change(api, method, { key, subject }) {
  const path = `/v1/suspensions/${encodeURIComponent(key)}`;
  return api.send(method, path, { subject: subject ?? undefined });
}

/** The suspended callers. It is hidden while there are none, and from a key that is no admin. */
export class SuspensionList {
  #api;
  #isWanted;
  #table = new Table(
    [
      ["Key", ({ key }) => key],
      ["User", ({ subject }) => subject ?? "Every user"],
      ["Since", ({ since }) => time(since)],
      ["", (caller) => actionButton("Lift", "", () => this.#lift(caller)), "number"],
    ],
    ({ key, subject }) => JSON.stringify([key, subject]),
  );
  node = section("Suspended", this.#table.node);

  /** It lists only those for which `isWanted` holds. */
  constructor(api, isWanted = () => true) {
    this.#isWanted = isWanted;
    this.#api = api;
    this.node.hidden = true;
  }

  async refresh() {
    if (!this.#api.isAdmin) return;
    const data = (await this.#api.get("/v1/suspensions")).data.filter(this.#isWanted);
    this.#table.show(data);
    this.node.hidden = data.length === 0;
  }

  async #lift(caller) {
    await change(this.#api, "DELETE", caller);
    await this.refresh();
    this.node.closest("main")?.focus({ preventScroll: true }); // The button has gone.
  }
}
