// The side panel: the request as a curl line, and the raw events.

import { $, element } from "./dom.js";

const MAX_EVENT_ROWS = 500;
const ROW_KEYS = {
  ArrowDown: (row) => row?.nextElementSibling ?? row ?? $("events").firstElementChild,
  ArrowUp: (row) => row?.previousElementSibling ?? row ?? $("events").lastElementChild,
  Home: () => $("events").firstElementChild,
  End: () => $("events").lastElementChild,
};

let eventCount = 0;

export function listEvent({ type, partialInput, delta, callId, runId, rootRunId, ...rest }) {
  const fields = { delta, ...rest, callId, runId, rootRunId }; // ids last, where a row is clipped
  const line = element("summary", "", element("b", "", type), spaced(fields));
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
    `-d ${quoted(spaced(request))}`,
  ].join(" \\\n  ");
  $("key-hint").hidden = !needsKey;
  $("copy").textContent = "Copy";
}

/** At phone width the inspector takes the conversation's place. */
export function inspect(isOn) {
  $("inspect").ariaPressed = document.body.classList.toggle("inspecting", isOn);
}

/** JSON on one line, with spaces to wrap at. */
function spaced(value) {
  return JSON.stringify(value, null, 1).replace(/(,)?\n */g, (_, comma) => (comma ? ", " : ""));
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
