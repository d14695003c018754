// The view of one stream: whose it is, its timeline, its text as it arrives, and Stop.

import { AnswerView } from "../answer/answer-view.js";
import { element, updateChildren } from "../page/dom.js";
import { count, describeState, dollars, duration, runningTime, time } from "./format.js";
import { actionButton, badge, emptyState, section, viewLink } from "./parts.js";
import { suspend, SuspensionList } from "./suspensions.js";
import { drawTimeline } from "./timeline.js";

/** Shows the stream whose `id` the address names. */
export class StreamView {
  seconds = 2;
  node = element("div");
  #api;
  #id;
  #path;
  #state = element("span");
  #facts = element("dl", "facts");
  #timeline = element("div", "card timeline");
  #stop = actionButton("Stop", "danger", () => this.#act(this.#api.send("DELETE", this.#path)));
  #suspensions = null;

  constructor(parameters, api) {
    this.#api = api;
    this.#id = parameters.get("id") ?? "";
    this.#path = `/v1/streams/${encodeURIComponent(this.#id)}`;
  }

  async refresh() {
    let stream;
    try {
      stream = await this.#api.get(`${this.#path}/timeline`);
    } catch (error) {
      if (error.code !== "not_found") throw error;
      return this.#showGone();
    }
    if (!this.#suspensions) this.#build(stream);
    const isRunning = stream.state === "running";
    if (!isRunning) this.seconds = 0;
    if (!isRunning && document.activeElement === this.#stop) this.node.closest("main").focus();
    this.#stop.hidden = !isRunning;
    updateChildren(this.#state, [badge(...describeState(stream))]);
    updateChildren(this.#facts, factsOf(stream));
    updateChildren(this.#timeline, drawTimeline(stream.timeline, runningTime(stream)));
    await this.#suspensions.refresh();
  }

  #build({ id, key, subject, model, agent }) {
    const coversCaller = (other) => other.key === key && (other.subject ?? subject) === subject;
    this.#suspensions = new SuspensionList(this.#api, coversCaller);
    const suspendButton = (label, caller) =>
      this.#api.isAdmin ? actionButton(label, "", () => this.#act(suspend(this.#api, caller))) : "";
    const buttons = [
      this.#stop,
      subject ? suspendButton("Suspend user", { key, subject }) : "",
      suspendButton("Suspend key", { key }),
    ];
    const title = element("h2", "", element("code", "", id));
    const answer = element("div", "card answer");
    this.node.append(
      element("div", "heading", title, this.#state, element("div", "actions", ...buttons)),
      this.#facts,
      this.#suspensions.node,
      element("div", "columns", section("Timeline", this.#timeline), section("Answer", answer)),
    );
    this.#watch(answer, agent ? `agent ${agent}` : (model ?? ""));
  }

  async #watch(container, author) {
    const view = new AnswerView({ author });
    container.append(view.node);
    try {
      const ending = await this.#api.watch(this.#id, (event) => view.show(event));
      view.close({ finishReason: "error", ...ending });
    } catch (error) {
      view.node.classList.remove("live");
      container.append(emptyState("The rest of its text cannot be shown", error.message));
    }
  }

  async #act(request) {
    await request;
    await this.refresh();
  }

  #showGone() {
    this.seconds = 0;
    const hint = [
      "The gateway's log has a line for it. See the ",
      viewLink("now", {}, "others"),
      ".",
    ];
    this.node.prepend(emptyState("This stream is no longer kept", ...hint));
  }
}

function factsOf(stream) {
  const { key, subject, usage } = stream;
  const facts = [
    ["Key", viewLink("now", { key }, key)],
    ["User", subject && viewLink("now", { key, subject }, subject)],
    ["Model", stream.model],
    ["Agent", stream.agent],
    ["Chat", stream.chatId],
    ["Started", time(stream.startedAt)],
    ["Duration", duration(runningTime(stream))],
    ["Tokens", usage && `${count(usage.input)} in, ${count(usage.output)} out`],
    ["Cost", usage?.costUsd !== undefined && dollars(usage.costUsd)],
    ["Readers", stream.readers?.toString()],
    [
      "Metadata",
      Object.entries(stream.metadata ?? {})
        .map((pair) => pair.join(": "))
        .join(", "),
    ],
  ];
  return facts
    .filter(([, value]) => value)
    .map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value)));
}
