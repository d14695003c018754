// Renders the JSX component on stdin with React, and prints its paragraphs at the end. The arguments
// are its token, and then pairs: the label of a button to click, and a text to wait for.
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

const until = (selector, text) =>
  new Promise((resolve) => {
    const check = () => {
      const found = [...document.querySelectorAll(selector)];
      const element = found.find(({ textContent }) => textContent.includes(text));
      if (element) resolve(element);
    };
    const changes = { childList: true, characterData: true, subtree: true };
    new window.MutationObserver(check).observe(document, changes);
    check();
  });

const [token, ...steps] = process.argv.slice(2);
const component = require("react").createElement(example.exports.default, { id: "chat-1", token });
require("react-dom/client").createRoot(document.querySelector("div")).render(component);
while (steps.length) {
  (await until("button", steps.shift())).click();
  await until("main", steps.shift());
}
console.log(JSON.stringify([...document.querySelectorAll("p")].map((p) => p.textContent)));
process.exit();
