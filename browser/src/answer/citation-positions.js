// Putting a citation's number into drawn Markdown, given its offset in the source.
//
// A placeholder in the source would change how it parses: after `**` or in a link's address, say.
// markdown-it knows only the line of each block, so each piece of text is looked for from there on.

/** Knows where each drawn piece of text stands in the source. */
export class CitationPositions {
  #source;
  #lineStarts = [0];
  #cursor = 0;
  #pieces = [];

  constructor(source) {
    this.#source = source;
    for (const { 0: lineEnd, index } of source.matchAll(/\r\n?|\n/g)) {
      this.#lineStarts.push(index + lineEnd.length);
    }
  }

  /** Takes each token in order, with its node if it holds no others. */
  addToken({ type, map, markup, content }, node) {
    if (map) this.#cursor = this.#lineStarts[map[0]];
    if (node && content) {
      // The source has `&amp;` for `&`, and a block of code starts at its line.
      const written = type === "text_special" ? markup : map ? "" : content;
      const start = this.#source.indexOf(written, this.#cursor);
      if (start < 0) return;
      this.#cursor = start + written.length;
      this.#pieces.push({ node, start, canSplit: type === "text" });
    }
    if (type === "image" || (type === "link_close" && !markup)) this.#skipAddress();
  }

  /** Inserts each citation's `node` at its offset `at`. They must be in order. */
  insert(citations) {
    for (const { at, node: number } of citations.toReversed()) {
      const { node, start, canSplit } = this.#pieces.findLast((piece) => piece.start < at) ?? {};
      if (!node) continue;
      const anchor = node.parentElement.closest("a"); // a link cannot hold another
      if (!anchor && canSplit && at - start < node.length) node.splitText(at - start);
      if (node.tagName === "PRE") node.firstChild.after(number.cloneNode(true));
      else (anchor ?? node).after(number.cloneNode(true));
    }
  }

  #skipAddress() {
    const address = /[*_`~]*\]\([^)]*\)/y;
    address.lastIndex = this.#cursor;
    if (address.test(this.#source)) this.#cursor = address.lastIndex;
  }
}
