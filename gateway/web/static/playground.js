// The playground. An exchange is a request and the events that answered it: the page is drawn from
// those alone, so what it keeps in sessionStorage is enough to carry on after a reload.

import { Gateway } from "./client.js";

const MAX_EVENT_ROWS = 500;

const FILE_TOOL = {
  name: "write_file",
  description: "Show the user a text file.",
  parameters: {
    type: "object",
    properties: { path: { type: "string" }, content: { type: "string" } },
    required: ["path", "content"],
  },
  run: ({ path, content }) => `Showed ${path} (${content.length} characters)`,
};

const EXAMPLES = [
  ["Plain answer", "Thinking, then text", "model:sandbox/demo", "Hello! What are you?"],
  ["Tool in the page", "A file, as it is written", "model:sandbox/demo", "Write a haiku.", true],
  ["Agent", "A tool loop in the gateway", "agent:sandbox", "Use your tool, then report back."],
  ["Cut stream", "A failure that says so", "model:sandbox/cut", "Tell me a long story."],
];

const $ = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children); // a string becomes text, never HTML
  return node;
}

// Drawing an answer

/** A model's or an agent's output, in the order that it came. */
class RunView {
  node = element("div", "run");
  #calls = new Map();
  #open = null; // the block that more text of the same kind would join

  write(kind, piece) {
    if (this.#open?.kind !== kind) {
      const text = new Text();
      const block = element("p", kind, text);
      this.add(kind === "thinking" ? folded("Thinking", block) : block);
      this.#open = { kind, text };
    }
    this.#open.text.appendData(piece);
  }

  add(node) {
    this.#open = null;
    this.node.append(node);
  }

  call(id, name) {
    if (!this.#calls.has(id)) {
      this.#calls.set(id, new CallView(name));
      this.add(this.#calls.get(id).node);
    }
    return this.#calls.get(id);
  }

  /** Some providers number their calls afresh on each trip. */
  nextTrip() {
    this.close();
    this.#calls.clear();
    this.#open = null;
  }

  close() {
    for (const call of this.#calls.values()) call.close();
  }
}

class CallView {
  #state = element("span", "state");
  #arguments = element("dl", "arguments");
  #input = null;

  constructor(name) {
    const title = element("div", "title", element("code", "", name || "(no name)"), this.#state);
    this.node = element("div", "call", title, this.#arguments);
  }

  show(state, input) {
    this.#enter(state);
    if (!this.#input && input) requestAnimationFrame(() => this.#draw()); // once a frame
    this.#input = input ?? this.#input;
  }

  finish(state, outcome) {
    this.#enter(state);
    this.node.append(element("p", "outcome", outcome));
  }

  close() {
    if (["writing", "running"].includes(this.node.dataset.state)) this.#enter("unfinished");
  }

  #enter(state) {
    this.node.dataset.state = this.#state.textContent = state;
  }

  #draw() {
    const rows = Object.entries(this.#input).map(([key, value]) => {
      const text = typeof value === "string" ? value : JSON.stringify(value);
      return element("div", "", element("dt", "", key), element("dd", "", text));
    });
    this.#arguments.replaceChildren(...rows);
    this.#input = null;
  }
}

class ExchangeView {
  #root = new RunView();
  #nested = new Map();
  #usage = new Map(); // the latest count of each model call
  #round = 0;
  #author;
  #finish = element("span", "finish");
  #tokens = element("span", "tokens");

  constructor({ prompt, request }) {
    this.#author = element("span", "author", request.model ?? `agent ${request.agent}`);
    const footer = element("footer", "", this.#author, this.#finish, this.#tokens);
    this.node = element("article", "live", element("p", "prompt", prompt), this.#root.node, footer);
  }

  show(event) {
    const run = this.#runOf(event);
    const call = () => run.call(event.callId ?? event.id, event.name);
    switch (event.type) {
      case "start":
        this.#round++;
        return run.nextTrip();
      case "agent.trip.started":
        return run.nextTrip();
      case "delta":
      case "agent.trip.streaming":
        return run.write("text", event.content ?? event.delta);
      case "reasoning":
      case "agent.trip.reasoning":
        return run.write("thinking", event.delta);
      case "tool-args":
      case "agent.tool.streaming":
        return call().show("writing", event.partialInput);
      case "tool-call":
      case "agent.tool.calling":
        return call().show("running", event.input);
      case "tool-result":
        call().show("running", event.input); // an agent may not have shown a call to the page
        return call().finish(event.isError ? "failed" : "done", event.content);
      case "agent.tool.called":
        return call().finish("done", event.output);
      case "agent.tool.failed":
        return call().finish("failed", event.error);
      case "usage":
      case "agent.trip.usage":
      case "agent.trip.completed":
        return this.#count(event);
      case "done":
        return this.#showDone(event);
      case "error":
      case "agent.error":
        return run.add(problem(event));
    }
  }

  close(finishReason) {
    for (const run of [this.#root, ...this.#nested.values()]) run.close();
    this.#finish.textContent = this.#finish.dataset.reason = finishReason;
    this.node.classList.remove("live");
  }

  /** A nested run is drawn inside the call that started it. */
  #runOf({ runId, parentRunId, callId, agent }) {
    if (parentRunId && agent) {
      const nested = new RunView();
      const caller = this.#runOf({ runId: parentRunId }).call(callId, agent);
      caller.node.append(folded(`Agent ${agent}`, nested.node, "nested"));
      this.#nested.set(runId, nested);
    }
    return this.#nested.get(runId) ?? this.#root;
  }

  #showDone(done) {
    if (done.provider) this.#author.textContent = `${done.provider}/${done.model}`;
    this.#count(done);
    for (const { id, name, reason, arguments: raw } of done.invalidToolCalls ?? []) {
      this.#root.call(id, name).finish("invalid", `${reason}\n${raw}`);
    }
  }

  #count({ runId, tripIndex, usage }) {
    if (!usage) return;
    this.#usage.set(`${this.#round} ${runId} ${tripIndex}`, usage);
    const sum = (kind) => [...this.#usage.values()].reduce((n, counts) => n + counts[kind], 0);
    this.#tokens.textContent = `${sum("input")} tokens in, ${sum("output")} out`;
  }
}

function folded(title, content, className = "") {
  const details = element("details", className, element("summary", "", title), content);
  details.open = true;
  return details;
}

function problem({ code, message, retryable }) {
  const advice = retryable ? [element("small", "", "Trying again may help.")] : [];
  const node = element("p", "problem", element("code", "", code), message, ...advice);
  node.setAttribute("role", "alert");
  return node;
}

// The inspector

/** JSON on one line, with spaces to wrap at. */
function spaced(value) {
  return JSON.stringify(value, null, 1).replace(/(,)?\n */g, (_, comma) => (comma ? ", " : ""));
}

function listEvent({ type, partialInput, delta, callId, runId, rootRunId, ...rest }, number) {
  const fields = { delta, ...rest, callId, runId, rootRunId }; // ids last, where a row is clipped
  const line = element("summary", "", element("b", "", type), spaced(fields));
  const row = element("li", "", element("details", "", line));
  row.dataset.type = type;
  $("events").append(row);
  if (number > MAX_EVENT_ROWS) $("events").firstChild.remove();
  $("count").textContent = number > MAX_EVENT_ROWS ? `last ${MAX_EVENT_ROWS} of ${number}` : number;
}

/** At phone width the inspector takes the conversation's place. */
function inspect(isOn) {
  $("inspect").ariaPressed = document.body.classList.toggle("inspecting", isOn);
}

function clearEvents() {
  $("events").replaceChildren();
  $("count").textContent = "";
}

/** For the message being written, or else for the last one sent. */
function showCurl() {
  const draft = $("prompt").value.trim();
  const request = (!draft && exchanges.at(-1)?.request) || requestFor(draft || "Hello");
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  $("curl").textContent = [
    `curl -N ${quoted(new URL("v1/stream", location.href).href)}`,
    ...($("access").hidden ? [] : ['-H "Authorization: Bearer $GATEWAY_KEY"']),
    `-d ${quoted(spaced(request))}`,
  ].join(" \\\n  ");
  $("copy").textContent = "Copy";
}

async function copyCurl() {
  getSelection().selectAllChildren($("curl")); // plain HTTP has no clipboard, but has Ctrl+C
  $("copy").textContent = "Selected";
  await navigator.clipboard?.writeText($("curl").textContent).then(
    () => ($("copy").textContent = "Copied"),
    () => {}, // the browser said no
  );
}

// Choosing a model

async function loadTargets(wanted) {
  try {
    listTargets(await gateway.models(), wanted);
    $("notice").hidden = true;
  } catch (error) {
    const wantsKey = error.code === "unauthorized";
    if (wantsKey) $("access").hidden = false;
    $("notice").textContent = error.message;
    $("notice").hidden = wantsKey && !$("credential").value;
    listTargets({ data: [], agents: [], providers: [] }, wanted);
  }
  $(!$("access").hidden && !$("credential").value ? "credential" : "prompt").focus();
}

function listTargets({ data, agents, providers }, wanted) {
  const real = providers.filter(({ type }) => type !== "sandbox");
  const groups = {
    Models: data.map(({ id }) => new Option(id, `model:${id}`)),
    Agents: agents.map(({ name }) => new Option(`agent ${name}`, `agent:${name}`)),
    "Type an id": [
      ...real.map(({ name }) => new Option(`${name}/…`, `other:${name}/`)),
      new Option("Any model…", "other:"),
    ],
  };
  $("target").replaceChildren();
  for (const [label, options] of Object.entries(groups)) {
    if (options.length)
      $("target").append(Object.assign(element("optgroup", "", ...options), { label }));
  }
  const offers = (target) => [...$("target").options].some(({ value }) => value === target);
  if (offers(wanted)) $("target").value = wanted;
  $("examples").replaceChildren(...EXAMPLES.filter((e) => offers(e[2])).map(exampleButton));
  showTarget();
}

function exampleButton([title, detail, target, prompt, withTool = false]) {
  const button = element("button", "", element("b", "", title), element("span", "", detail));
  button.addEventListener("click", () => {
    $("target").value = target;
    $("tool").checked = withTool;
    $("prompt").value = prompt;
    showTarget();
    $("composer").requestSubmit();
  });
  return button;
}

function chosenTarget() {
  const [kind, ...name] = $("target").value.split(":");
  return { kind, name: name.join(":") };
}

function showTarget() {
  $("model").required = chosenTarget().kind === "other";
  $("model").hidden = !$("model").required;
  showCurl();
}

// The conversation

function requestFor(prompt) {
  const { kind, name } = chosenTarget();
  // An exchange that failed before any turn was finished is left out.
  const history = exchanges.flatMap(({ prompt, turns }) =>
    turns.length ? [{ role: "user", content: prompt }, ...turns] : [],
  );
  return {
    ...(kind === "agent" ? { agent: name } : { model: kind === "model" ? name : $("model").value }),
    ...(history.length
      ? { messages: [...history, { role: "user", content: prompt }] }
      : { prompt }),
    ...($("thinking").checked && { reasoning: true }),
    ...($("tool").checked && { tools: [FILE_TOOL] }),
  };
}

function submit() {
  const prompt = $("prompt").value.trim();
  $("prompt").focus();
  if (!prompt) return;
  $("prompt").value = "";
  exchanges.push({ prompt, request: requestFor(prompt), turns: [], events: [] });
  present(exchanges.at(-1));
  $("transcript").parentElement.scrollTop = 0; // the end, since the column is reversed
}

/** Draws what is known of an exchange, and then streams the rest. */
async function present(exchange) {
  const view = new ExchangeView(exchange);
  const show = (event, index) => {
    view.show(event);
    listEvent(event, index + 1);
  };
  $("transcript").append(view.node);
  clearEvents();
  showCurl();
  exchange.events.forEach(show);
  if (!exchange.finishReason) await follow(exchange, show);
  view.close(exchange.finishReason);
}

async function follow(exchange, show) {
  const { request, turns, events, streamId } = exchange;
  const { prompt, messages = [{ role: "user", content: prompt }], tools, ...rest } = request;
  const stream = gateway.run(
    { ...rest, messages: [...messages, ...turns], tools: tools && [FILE_TOOL] },
    { attach: streamId },
  );
  const checkpoint = (progress) => {
    const settled = { turns: [...turns, ...stream.messages], settledEvents: events.length };
    Object.assign(exchange, settled, progress);
    save();
  };
  stream.on({ start: ({ id }) => checkpoint({ streamId: id }) });
  setActive(stream, "Streaming");
  try {
    for await (const event of stream) {
      if (active !== stream) return; // New chat
      setActive(stream, event.type === "reconnecting" ? "Reconnecting" : "Streaming");
      show(event, events.push(event) - 1);
    }
    checkpoint({ finishReason: (await stream.result).finishReason });
  } catch (error) {
    if (error.name !== "GatewayError") throw error;
    checkpoint({ finishReason: "error" }); // its event has been shown
  } finally {
    if (active === stream) setActive(null, "Ready");
  }
}

function setActive(stream, status) {
  active = stream;
  if ($("status").textContent === status) return;
  $("status").textContent = $("status").dataset.status = status;
  if (!stream && document.activeElement === $("stop")) $("prompt").focus();
  $("send").hidden = Boolean(stream);
  $("stop").hidden = !stream;
}

function newChat() {
  active?.stop();
  setActive(null, "Ready");
  exchanges = [];
  $("transcript").replaceChildren();
  clearEvents();
  showCurl();
  save();
  inspect(false);
  $("prompt").focus();
}

function save() {
  const form = {
    target: $("target").value,
    model: $("model").value,
    thinking: $("thinking").checked,
    tool: $("tool").checked,
    credential: $("credential").value,
  };
  // A call's fragments share one input. Saved with each of them, its size would be squared.
  const seen = new Set();
  const once = ({ partialInput, ...event }) =>
    seen.has(partialInput) ? event : (seen.add(partialInput), { ...event, partialInput });
  const kept = exchanges.map((exchange) => ({ ...exchange, events: exchange.events.map(once) }));
  try {
    sessionStorage.setItem("playground", JSON.stringify({ form, exchanges: kept }));
  } catch (error) {
    if (error.name !== "QuotaExceededError") throw error;
    sessionStorage.removeItem("playground"); // a reload then starts afresh, not from stale state
  }
}

async function restore() {
  const saved = JSON.parse(sessionStorage.getItem("playground"));
  if (saved) {
    $("model").value = saved.form.model;
    $("thinking").checked = saved.form.thinking;
    $("tool").checked = saved.form.tool;
    $("credential").value = saved.form.credential;
    $("access").hidden = !saved.form.credential;
    // A reload never asks again. It attaches, which replays the unfinished stream's events.
    exchanges = saved.exchanges.filter(({ streamId, finishReason }) => streamId || finishReason);
    for (const exchange of exchanges) exchange.events.length = exchange.settledEvents;
  }
  setActive(null, "Ready");
  exchanges.forEach(present);
  await loadTargets(saved?.form.target);
}

const gateway = new Gateway({ token: () => $("credential").value.trim() });
let exchanges = [];
let active = null;

$("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  if (!active) submit();
});
$("stop").addEventListener("click", ({ detail }) => {
  if (detail < 2) active?.stop(); // not for a double click on Send, whose place this takes
  $("prompt").focus();
});
$("prompt").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("composer").requestSubmit();
});
$("target").addEventListener("change", () => {
  if (chosenTarget().kind === "other") $("model").value = chosenTarget().name;
  showTarget();
});
$("access").addEventListener("submit", (event) => {
  event.preventDefault();
  loadTargets(exchanges.length ? $("target").value : undefined).then(save);
});
$("inspect").addEventListener("click", () => inspect($("inspect").ariaPressed !== "true"));
$("composer").addEventListener("input", showCurl);
$("clear").addEventListener("click", newChat);
$("copy").addEventListener("click", copyCurl);
addEventListener("keydown", (event) => event.key === "Escape" && active?.stop());

await restore();
