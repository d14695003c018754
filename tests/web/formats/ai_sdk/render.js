// Renders the JSX component on stdin with React, clicks its first button, and prints its
// paragraphs once they include the text given as an argument.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { transformSync } from "esbuild";
import { JSDOM } from "jsdom";

const { window } = new JSDOM("<div></div>");
Object.assign(globalThis, { window, document: window.document });
globalThis.navigator ??= window.navigator;

const require = createRequire(import.meta.url);
const options = { loader: "jsx", jsx: "automatic", format: "cjs" };
const example = { exports: {} };
const { code } = transformSync(readFileSync(0, "utf8"), options);
new Function("require", "module", code)(require, example);

const until = (selector, text = "") =>
  new Promise((resolve) => {
    const check = () => {
      const element = document.querySelector(selector);
      if (element?.textContent.includes(text)) resolve(element);
    };
    const changes = { childList: true, characterData: true, subtree: true };
    new window.MutationObserver(check).observe(document, changes);
  });

const component = require("react").createElement(example.exports.default, { id: "chat-1" });
require("react-dom/client").createRoot(document.querySelector("div")).render(component);
(await until("button")).click();
await until("main", process.argv[2]);
console.log(JSON.stringify([...document.querySelectorAll("p")].map((p) => p.textContent)));
process.exit();
