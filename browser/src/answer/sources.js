// The numbered sources under an answer, and the numbers in its text that lead to them.

import { element, folded, link } from "../page/dom.js";

/** The list of an answer's sources. */
export class SourceList {
  #list = element("ol");
  #sources = new Map();
  node = folded("Sources", this.#list, "sources");

  get length() {
    return this.#sources.size;
  }

  add({ id, url = "", title = "" }) {
    if (this.#sources.has(id)) return; // an earlier round found it too
    const name = link(url, title || url || "Untitled");
    this.#sources.set(id, { number: this.length + 1, url, title });
    // The model chose the title, so the host says where the link really leads.
    this.#list.append(element("li", "", name, " ", element("span", "host", name.host)));
  }

  truncate(length) {
    this.#sources = new Map([...this.#sources].slice(0, length));
    for (const item of [...this.#list.children].slice(length)) item.remove();
  }

  linkFor({ sourceId, quote }) {
    const { number, url, title } = this.#sources.get(sourceId);
    const anchor = link(url, String(number));
    anchor.ariaLabel = `Source ${number}`;
    anchor.title = [title, url, quote && `“${quote}”`].filter(Boolean).join("\n");
    return element("sup", "cite", anchor);
  }
}
