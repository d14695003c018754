// The side panel: the request as a curl line, and the raw events.

import { asSent } from "../client/checkpoint.js";
import { $, element } from "../page/dom.js";
import { withoutFiles } from "./storage.js";

const MAX_EVENT_ROWS = 500;
const MAX_STRING_LENGTH = 2000; // in an event's row, where an image would take megabytes
const MAX_SHOWN_LENGTH = 4000; // of the command, which is laid out again at every keystroke
const MAX_ARGUMENT_LENGTH = 30_000; // Linux takes 128 KB, and a character can need three bytes
const ROW_KEYS = {
  ArrowDown: (row) => row?.nextElementSibling ?? row ?? $("events").firstElementChild,
  ArrowUp: (row) => row?.previousElementSibling ?? row ?? $("events").lastElementChild,
  Home: () => $("events").firstElementChild,
  End: () => $("events").lastElementChild,
};

let eventCount = 0;
let command = "";

export function listEvent({ type, partialInput, delta, callId, runId, rootRunId, ...rest }) {
  const fields = { delta, ...rest, callId, runId, rootRunId }; // ids last, where a row is clipped
  const line = element("summary", "", element("b", "", type), spaced(fields, clipped));
  line.tabIndex = -1; // the list is one tab stop, and the arrow keys move within it
  const row = element("li", "", element("details", "", line));
  row.dataset.type = type;
  $("events").append(row);
  const isOver = ++eventCount > MAX_EVENT_ROWS;
  if (isOver) $("events").firstChild.remove();
  $("count").textContent = isOver ? `last ${MAX_EVENT_ROWS} of ${eventCount}` : eventCount;
}

export function clearEvents() {
  eventCount = 0;
  $("events").replaceChildren();
  $("count").textContent = "";
}

/** Shows the command for a request, or a hint if there is no request yet. */
export function showCurl(request, needsKey) {
  command = request ? curlCommand(request, needsKey) : "";
  const rest = command.length - MAX_SHOWN_LENGTH;
  const shown = rest > 0 ? `${command.slice(0, MAX_SHOWN_LENGTH)}…\n\n` : command;
  $("curl").textContent =
    shown + (rest > 0 ? `# Copy gives the other ${rest} characters too.` : "");
  $("key-hint").hidden = !request || !needsKey;
  $("copy").textContent = "Copy";
  $("copy").disabled = !request;
}

function curlCommand(request, needsKey) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const body = spaced(asSent(request), withoutFiles);
  return [
    `curl -N ${quoted(new URL("v1/stream", location.href).href)}`,
    ...(needsKey ? ['-H "Authorization: Bearer $GATEWAY_KEY"'] : []),
    body.length > MAX_ARGUMENT_LENGTH ? `-d @- <<'EOF'\n${body}\nEOF\n` : `-d ${quoted(body)}`,
  ].join(" \\\n  ");
}

/** Shows the inspector in the conversation's place, or not. It matters only at phone width. */
export function inspect(isOn) {
  $("inspect").ariaPressed = document.body.classList.toggle("inspecting", isOn);
}

/** Writes JSON on one line, with spaces to wrap at. */
function spaced(value, replacer) {
  const json = JSON.stringify(value, replacer, 1);
  return json.replace(/(,)?\n */g, (_, comma) => (comma ? ", " : ""));
}

function clipped(key, value) {
  const isLong = typeof value === "string" && value.length > MAX_STRING_LENGTH;
  return isLong ? `${value.slice(0, MAX_STRING_LENGTH)}… (${value.length} characters)` : value;
}

async function copyCurl() {
  try {
    await navigator.clipboard.writeText(command);
    $("copy").textContent = "Copied";
  } catch {
    // Plain HTTP has no clipboard, and a browser may say no. Ctrl+C still works.
    $("curl").textContent = command;
    getSelection().selectAllChildren($("curl"));
    $("copy").textContent = "Selected";
  }
}

function moveAmongRows(event) {
  const row = ROW_KEYS[event.key]?.(event.target.closest("li"));
  if (!row) return;
  event.preventDefault();
  row.querySelector("summary").focus();
}

$("copy").addEventListener("click", copyCurl);
$("inspect").addEventListener("click", () => inspect($("inspect").ariaPressed !== "true"));
$("events").parentElement.addEventListener("keydown", moveAmongRows);
