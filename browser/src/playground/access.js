// The key or token: asking for one, trying it, and saying what is wrong with it.

import { Gateway } from "../client/index.js";
import { $ } from "./dom.js";
import { loadForm, saveForm } from "./storage.js";

const NO_KEY = "This gateway needs an API key or a token. Enter one above.";
const WRONG_KEY =
  "The gateway does not know this key, or this token has expired. " +
  "Its keys are in GATEWAY_API_KEYS, or under [keys] in its configuration.";

export class Access {
  isConnected = false;
  #credential = loadForm().credential ?? ""; // the last that the gateway accepted

  constructor() {
    $("credential").value = this.#credential;
    $("access").hidden = !this.#credential;
  }

  get credential() {
    return this.#credential;
  }

  get isNeeded() {
    return !$("access").hidden;
  }

  /** A browser token is a JSON Web Token, which can use only what it was granted. */
  get isToken() {
    return /^eyJ[\w-]*\.[\w-]+\.[\w-]+$/.test(this.#credential);
  }

  /** Tries what is in the field. Returns what it may use, or else null, having said why. */
  async connect({ quietly = false } = {}) {
    const token = unwrapped($("credential").value);
    const [odd] = token.match(/[^ -~]/u) ?? [];
    if (odd) return this.#refuse(`A key cannot hold the character “${odd}”. Copy it again.`);
    try {
      const models = await new Gateway({ token }).models();
      this.#credential = token;
      this.isConnected = true;
      saveForm({ credential: token });
      showNotice("");
      return models;
    } catch (error) {
      if (error.code === "unauthorized")
        return this.#refuse(token ? WRONG_KEY : quietly ? "" : NO_KEY);
      showNotice(error.code === "connection" ? "The gateway cannot be reached." : error.message);
      return null;
    }
  }

  /** For when the gateway stops accepting what it once did. */
  revoke() {
    this.#refuse(this.#credential ? WRONG_KEY : NO_KEY);
  }

  /** The focus stays in the field, so that a retyped key cannot land in the message box. */
  #refuse(message) {
    this.isConnected = false;
    showNotice(message);
    $("access").hidden = false;
    $("credential").focus();
    $("credential").select();
    return null;
  }
}

/** Keys are pasted with the quotes of a document or a shell, or as a whole header's value. */
function unwrapped(text) {
  return text.replace(/^[\s"'`‘’“”\u200b]+|[\s"'`‘’“”\u200b]+$/g, "").replace(/^Bearer\s+/i, "");
}

function showNotice(message) {
  $("notice").textContent = message;
  $("notice").hidden = !message;
}
