// The choice of a model or an agent, and the examples that it allows.

import { $, element } from "../page/dom.js";

const EXAMPLES = [
  ["Plain answer", "Thinking, then text", "model:sandbox/demo", "Hello! What are you?"],
  ["Tool in the page", "A file, as it is written", "model:sandbox/demo", "Write a haiku.", "tool"],
  ["Search", "Sources and an image", "model:sandbox/search", "What is Lisbon like?", "search"],
  ["Agent", "A tool loop in the gateway", "agent:sandbox", "Use your tool, then report back."],
  [
    "Broken stream",
    "The provider breaks off, and the answer goes on",
    "model:sandbox/cut",
    "Tell me a long story.",
  ],
];

/** Lists what may be asked, and chooses `wanted` or else the first. `send` takes an example. */
export function listTargets({ data, agents, providers }, wanted, send) {
  const real = providers.filter(({ type }) => type !== "sandbox");
  const groups = {
    Models: data.filter(({ agent }) => !agent).map(({ id }) => new Option(id, `model:${id}`)),
    Agents: agents.map(({ name }) => new Option(`agent ${name}`, `agent:${name}`)),
    "Type an id": [
      ...real.map(({ name }) => new Option(`${name}/…`, `other:${name}/`)),
      new Option("Any model…", "other:"),
    ],
  };
  const optgroups = Object.entries(groups)
    .filter(([, options]) => options.length)
    .map(([label, options]) => Object.assign(element("optgroup", "", ...options), { label }));
  $("target").replaceChildren(...optgroups);
  const offered = [...$("target").options].map(({ value }) => value);
  $("target").value = offered.includes(wanted) ? wanted : offered[0];
  const examples = EXAMPLES.filter(([, , target]) => offered.includes(target));
  $("examples").replaceChildren(...examples.map((example) => exampleButton(example, send)));
  showModelField();
}

export function clearTargets() {
  $("target").replaceChildren();
  $("examples").replaceChildren();
  showModelField();
}

/** Gives the request's `model` or `agent`. */
export function chosenTarget() {
  const { kind, name } = selection();
  if (kind === "agent") return { agent: name };
  return { model: kind === "model" ? name : $("model").value.trim() };
}

function selection() {
  const [kind, ...name] = $("target").value.split(":");
  return { kind, name: name.join(":") };
}

function showModelField() {
  $("model").required = selection().kind === "other";
  $("model").hidden = !$("model").required;
}

function exampleButton([title, detail, target, prompt, switchedOn], send) {
  const node = element("button", "", element("b", "", title), element("span", "", detail));
  node.addEventListener("click", () => {
    $("target").value = target;
    for (const id of ["search", "tool"]) $(id).checked = id === switchedOn;
    showModelField();
    send(prompt);
  });
  return node;
}

$("target").addEventListener("input", () => {
  if (selection().kind === "other") $("model").value = selection().name;
  showModelField();
});
