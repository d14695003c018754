// The side panel: the request as a curl line, and the raw events.

import { $, element } from "./dom.js";
import { withoutFiles } from "./storage.js";

const MAX_EVENT_ROWS = 500;
const MAX_STRING_LENGTH = 2000; // in an event's row, where an image would take megabytes
const ROW_KEYS = {
  ArrowDown: (row) => row?.nextElementSibling ?? row ?? $("events").firstElementChild,
  ArrowUp: (row) => row?.previousElementSibling ?? row ?? $("events").lastElementChild,
  Home: () => $("events").firstElementChild,
  End: () => $("events").lastElementChild,
};

let eventCount = 0;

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

export function showCurl(request, needsKey) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  $("curl").textContent = [
    `curl -N ${quoted(new URL("v1/stream", location.href).href)}`,
    ...(needsKey ? ['-H "Authorization: Bearer $GATEWAY_KEY"'] : []),
    `-d ${quoted(spaced(request, withoutFiles))}`, // a shell refuses so long an argument
  ].join(" \\\n  ");
  $("key-hint").hidden = !needsKey;
  $("copy").textContent = "Copy";
}

/** At phone width the inspector takes the conversation's place. */
export function inspect(isOn) {
  $("inspect").ariaPressed = document.body.classList.toggle("inspecting", isOn);
}

/** JSON on one line, with spaces to wrap at. */
function spaced(value, replacer) {
  const json = JSON.stringify(value, replacer, 1);
  return json.replace(/(,)?\n */g, (_, comma) => (comma ? ", " : ""));
}

function clipped(key, value) {
  const isLong = typeof value === "string" && value.length > MAX_STRING_LENGTH;
  return isLong ? `${value.slice(0, MAX_STRING_LENGTH)}… (${value.length} characters)` : value;
}

async function copyCurl() {
  getSelection().selectAllChildren($("curl")); // plain HTTP has no clipboard, but has Ctrl+C
  $("copy").textContent = "Selected";
  await navigator.clipboard?.writeText($("curl").textContent).then(
    () => ($("copy").textContent = "Copied"),
    () => {}, // the browser said no
  );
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
