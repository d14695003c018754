// The key bar: it asks for a key or a token, tries it, and says what is wrong with it.

import { Api } from "../client/api.js";
import { $ } from "./dom.js";
import { storage } from "./storage.js";

export const GATEWAY_URL = new URL(".", location.href).href.slice(0, -1);

// The playground and the console share it, but two gateways on one origin do not.
const STORAGE_KEY = `credential ${GATEWAY_URL}`;
const NO_KEY = "This gateway needs an API key or a token. Enter one above.";
const WRONG_KEY =
  "The gateway does not know this key, or this token has expired. " +
  "Its keys are in GATEWAY_API_KEYS, or under [keys] in its configuration.";

/** The page's credential, and the form in which it is entered and removed. */
export class Access {
  isConnected = false;
  #credential = storage.getItem(STORAGE_KEY) ?? ""; // the last that the gateway accepted

  /** `onSubmit` should call `connect`. `onRemove` is called once the credential is forgotten. */
  constructor({ onSubmit, onRemove }) {
    $("credential").value = this.#credential;
    $("access").hidden = !this.#credential;
    $("credential").addEventListener("input", () => this.#showState());
    $("access").addEventListener("submit", (event) => {
      event.preventDefault();
      onSubmit();
    });
    $("remove").addEventListener("click", () => {
      $("credential").value = "";
      this.#remember("");
      this.#refuse("");
      onRemove();
    });
  }

  get credential() {
    return this.#credential;
  }

  get isNeeded() {
    return !$("access").hidden;
  }

  /** Whether it is a JSON Web Token, which can use only what it was granted. */
  get isToken() {
    return /^eyJ[\w-]*\.[\w-]+\.[\w-]+$/.test(this.#credential);
  }

  /** Gets `path` with what is in the field. Returns its JSON, or else null, having said why. */
  async connect(path, { quietly = false } = {}) {
    const token = unwrapped($("credential").value);
    const [odd] = token.match(/[^ -~]/u) ?? [];
    if (odd) return this.#refuse(`A key cannot hold the character “${odd}”. Copy it again.`);
    try {
      const answer = await Api.get(GATEWAY_URL, token, path);
      this.isConnected = true;
      this.#remember(token);
      this.#showState();
      showNotice("");
      return answer;
    } catch (error) {
      if (error.code === "unauthorized") {
        return this.#refuse(token ? WRONG_KEY : quietly ? "" : NO_KEY);
      }
      showNotice(error.code === "connection" ? "The gateway cannot be reached." : error.message);
      return null;
    }
  }

  /** Asks for another credential, because the gateway has stopped accepting this one. */
  revoke() {
    this.#refuse(this.#credential ? WRONG_KEY : NO_KEY);
  }

  #remember(credential) {
    this.#credential = credential;
    try {
      storage.removeItem(STORAGE_KEY);
      if (credential) storage.setItem(STORAGE_KEY, credential);
    } catch {
      // Storage is full, so a reload will ask for the key again.
    }
  }

  #showState() {
    const isInUse = this.isConnected && unwrapped($("credential").value) === this.#credential;
    $("connected").textContent = isInUse ? "Connected" : "";
    $("connect").hidden = isInUse;
    $("remove").hidden = !this.#credential;
  }

  /** Says why, and keeps the focus in the field so that a retyped key cannot land elsewhere. */
  #refuse(message) {
    this.isConnected = false;
    this.#showState();
    showNotice(message);
    $("access").hidden = false;
    $("credential").focus();
    $("credential").select();
    return null;
  }
}

export function showNotice(message) {
  $("notice").textContent = message;
  $("notice").hidden = !message;
}

/** Strips what a key is pasted with: the quotes of a document or a shell, or `Bearer`. */
function unwrapped(text) {
  return text.replace(/^[\s"'`‘’“”\u200b]+|[\s"'`‘’“”\u200b]+$/g, "").replace(/^Bearer\s+/i, "");
}
