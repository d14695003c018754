// The console: it shows the view that the address names, and keeps it fresh while the tab is shown.
//
// A view has a `node` and `refresh()`, which is called again every `seconds` if it has those. It is
// made from the address's parameters and a ConsoleApi, whose requests end when the view is left.

import { Access, showNotice } from "../page/access.js";
import { $ } from "../page/dom.js";
import { ConsoleApi } from "./api.js";
import { NowView } from "./now.js";
import { emptyState } from "./parts.js";
import { SpendingView } from "./spending.js";
import { StreamView } from "./stream.js";
import { TargetsView } from "./targets.js";

const VIEWS = new Map([
  ["now", NowView],
  ["stream", StreamView],
  ["spending", SpendingView],
  ["targets", TargetsView],
]);
const RETRY_SECONDS = 5;

const access = new Access({ onSubmit: connect, onRemove: showView });
let caller = null;
let leaving = new AbortController();

async function connect(options) {
  caller = await access.connect("/v1/caller", options);
  showView();
}

function showView() {
  leaving.abort();
  leaving = new AbortController();
  const [wanted, query] = location.hash.slice(1).split("?");
  const name = VIEWS.has(wanted) ? wanted : "now";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name === "stream" ? "now" : name}` ? "page" : null;
  }
  const isConnected = access.isConnected && caller;
  $("scope").hidden = !isConnected || caller.admin;
  $("scope").textContent = "This is not an admin's key, so the console shows only what is its own.";
  if (!isConnected) {
    const hint = "A key with admin = true sees every key's streams and spending.";
    return $("view").replaceChildren(emptyState("Connect with an API key", hint));
  }
  showNotice("");
  const api = new ConsoleApi(access.credential, caller, leaving.signal);
  const view = new (VIEWS.get(name))(new URLSearchParams(query), api);
  $("view").replaceChildren(view.node);
  keepFresh(view, leaving.signal);
}

async function keepFresh(view, signal) {
  let hasFailed = false;
  while (!signal.aborted) {
    try {
      await view.refresh();
      if (hasFailed) showNotice("");
      hasFailed = false;
      if (!view.seconds) return;
    } catch (error) {
      if (signal.aborted) return;
      if (error.code === "unauthorized") {
        access.revoke();
        return showView();
      }
      if (!error.retryable) return showNotice(error.message);
      const reason = error.code === "connection" ? "The gateway cannot be reached" : error.message;
      showNotice(`${reason}. What is shown may be out of date. Trying again…`);
      hasFailed = true;
    }
    await pause(hasFailed ? RETRY_SECONDS : view.seconds);
  }
}

/** Waits for `seconds`, and then for as long as the tab is hidden. */
async function pause(seconds) {
  await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  if (!document.hidden) return;
  await new Promise((shown) =>
    document.addEventListener("visibilitychange", shown, { once: true }),
  );
}

addEventListener("hashchange", () => {
  // The new view has a control of the same name, if a filter was changed.
  const { name } = document.activeElement;
  showView();
  const control = name && document.getElementsByName(name)[0];
  (control || $("view")).focus({ preventScroll: true });
  if (!control) scrollTo(0, 0);
});
await connect({ quietly: true });
