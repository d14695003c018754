// The playground: it joins the form to the conversation.

import { Gateway } from "../client/index.js";
import { Access } from "../page/access.js";
import { isStorageBlocked } from "../page/storage.js";
import { Chat } from "./chat.js";
import { $ } from "../page/dom.js";
import { FILE_TOOL } from "./file-tool.js";
import { inspect, showCurl } from "./inspector.js";
import { loadForm, saveForm } from "./storage.js";
import { chosenTarget, clearTargets, listTargets } from "./targets.js";

const access = new Access({ onSubmit: loadTargets, onRemove: forgetTargets });
const chat = new Chat(new Gateway({ token: () => access.credential }), {
  isReady: () => $("composer").reportValidity(),
  requestFor,
  onRequest: (request) => showCurl(request, access.isNeeded),
  onStatus: showStatus,
  onFailure: ({ code }) => code === "unauthorized" && access.revoke(),
});

function requestFor(messages) {
  const target = chosenTarget();
  return {
    ...target,
    ...(messages.length === 1 ? { prompt: messages[0].content } : { messages }),
    // An agent may be set up to think. A model is not sent "none", which some of them refuse.
    reasoning: $("thinking").checked || (target.agent && { effort: "none" }),
    estimateUsage: true,
    recover: true,
    ...(!access.isToken && { restart: true }), // a token may not have been granted it
    ...($("search").checked && { providerTools: ["web_search"] }),
    ...($("tool").checked && { tools: [FILE_TOOL] }),
  };
}

function showDraftsCurl() {
  const content = $("prompt").value.trim() || "Hello";
  const request = requestFor([...chat.history, { role: "user", content }]);
  showCurl(request.model || request.agent ? request : null, access.isNeeded);
}

async function loadTargets(options) {
  const models = await access.connect("/v1/models", options);
  if (models) {
    listTargets(models, loadForm().target, sendExample);
    $("prompt").focus();
  }
  showDraftsCurl();
}

function forgetTargets() {
  chat.stop();
  clearTargets();
  showDraftsCurl();
}

function sendExample(prompt) {
  saveDraft();
  chat.send(prompt);
  $("prompt").focus();
}

async function sendDraft() {
  if (!access.isConnected) await loadTargets();
  if (!access.isConnected || chat.isBusy) return;
  const prompt = $("prompt").value.trim();
  $("prompt").focus();
  if (!prompt) return;
  $("prompt").value = "";
  saveDraft();
  chat.send(prompt);
}

function showStatus(status) {
  if ($("status").textContent === status) return;
  $("status").textContent = $("status").dataset.status = status;
  if (!chat.isBusy && document.activeElement === $("stop")) $("prompt").focus();
  $("send").hidden = chat.isBusy;
  $("stop").hidden = !chat.isBusy;
}

/** Whether a key belongs to an input method. Safari says so only by the key code. */
function isComposing({ isComposing, keyCode }) {
  return isComposing || keyCode === 229;
}

function saveDraft() {
  saveForm({
    prompt: $("prompt").value,
    model: $("model").value,
    thinking: $("thinking").checked,
    search: $("search").checked,
    tool: $("tool").checked,
    ...($("target").value && { target: $("target").value }), // there is none without a key
  });
}

function restoreDraft() {
  const { prompt = "", model = "", thinking = true, search = false, tool = false } = loadForm();
  $("prompt").value = prompt;
  $("model").value = model;
  $("thinking").checked = thinking;
  $("search").checked = search;
  $("tool").checked = tool;
}

$("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  sendDraft();
});
$("composer").addEventListener("input", () => {
  saveDraft();
  showDraftsCurl();
});
$("prompt").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
  event.preventDefault();
  $("composer").requestSubmit();
});
// Send and Stop take each other's place, so the second click of a double click is ignored.
$("send").addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
$("stop").addEventListener("click", ({ detail }) => {
  if (detail < 2) chat.stop();
  $("prompt").focus();
});
$("clear").addEventListener("click", () => {
  chat.clear();
  showDraftsCurl();
  inspect(false);
  $("prompt").focus();
});
addEventListener(
  "keydown",
  (event) => event.key === "Escape" && !isComposing(event) && chat.stop(),
);
addEventListener("pagehide", () => chat.saveProgress());
document.addEventListener("visibilitychange", () => chat.saveProgress()); // a phone has no pagehide

$("blocked").hidden = !isStorageBlocked;
restoreDraft();
showStatus("Ready");
chat.restore();
await loadTargets({ quietly: true });
