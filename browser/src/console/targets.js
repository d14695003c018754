// The view of the aliases' targets: which are healthy or skipped, and how quickly they answer.

import { element } from "../page/dom.js";
import { duration, NONE } from "./format.js";
import { badge, bar, emptyState, section, Table } from "./parts.js";

/** Shows each target's health, as the replica that answers has seen it. */
export class TargetsView {
  seconds = 5;
  #api;
  #slowest = 0;
  #table = new Table(
    [
      ["Alias", ({ alias }) => alias ?? NONE, "name"],
      ["Target", ({ target }) => target, "name long"],
      ["State", (health) => badge(...stateOf(health))],
      ["Why", explain, "wide"],
      ["First token", (health) => this.#firstToken(health), "number"],
    ],
    ({ alias, target }) => JSON.stringify([alias, target]),
  );
  #caveat = element(
    "p",
    "more",
    "This is what one process has seen. Other replicas and workers may differ.",
  );
  node = section("Targets", this.#table.node, this.#caveat);

  constructor(_, api) {
    this.#api = api;
  }

  async refresh() {
    try {
      const { data } = await this.#api.get("/v1/targets");
      const hint =
        "A model is listed once it has answered, or is a target of an alias under [models].";
      this.#show(data, emptyState("No targets yet", hint));
    } catch (error) {
      if (error.code !== "forbidden") throw error;
      this.seconds = 0;
      this.#show([], emptyState("This key may not see targets", error.message));
    }
  }

  #show(targets, empty) {
    this.#slowest = Math.max(...targets.map(({ firstTokenSeconds }) => firstTokenSeconds ?? 0));
    this.#table.show(targets, empty);
    this.#caveat.hidden = targets.length === 0;
  }

  #firstToken({ firstTokenSeconds: seconds }) {
    return seconds ? [duration(seconds * 1000), bar(seconds / this.#slowest)] : NONE;
  }
}

function stateOf({ skippedBecause, failures, firstTokenSeconds }) {
  if (skippedBecause) return ["Skipped", "bad"];
  if (failures > 0) return ["Failing", "warn"];
  return firstTokenSeconds == null ? ["Not tried yet", "quiet"] : ["Healthy", "good"];
}

function explain({ skippedBecause, skippedForSeconds, failures, lastFailure }) {
  const retry = `It is tried again in ${duration(skippedForSeconds * 1000)}.`;
  if (skippedBecause === "retry_after") return `The provider asked for a pause. ${retry}`;
  if (failures === 0) return "";
  const cause = failures === 1 ? "The last request failed" : `${failures} requests in a row failed`;
  return `${cause}${lastFailure ? ` (${lastFailure})` : ""}. ${skippedBecause ? retry : ""}`.trim();
}
