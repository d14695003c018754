// A model's Markdown, drawn as it arrives. markdown-it parses it, and its tokens become elements
// here, so raw HTML stays text, an image is only a link, and a link leads only to the web or mail.

import markdownit from "markdown-it";
import { element, link, oncePerFrame, updateChildren } from "../page/dom.js";
import { CitationPositions } from "./citation-positions.js";

// Without `text_join`, a token's text is as the source has it, so citations can be placed.
const parser = markdownit({ html: false, breaks: true }).disable("text_join");

// More text can still join the last two blocks: after a list, "2" is a paragraph and "2." an item.
const OPEN_BLOCKS = 2;

/** One block of a model's text, which grows. */
export class MarkdownView {
  node = element("div", "text");
  #source = "";
  #tail = ""; // the source of the blocks that may still change, which is all that a frame parses
  #settledCount = 0;
  #citations = [];
  #drawSoon = oncePerFrame(() => this.#drawTail());

  append(piece) {
    this.#source += piece;
    this.#tail += piece;
    this.#drawSoon();
  }

  /** Whether `piece` belongs to a block of code, a table or a sentence that is unfinished. */
  isContinuedBy(piece) {
    const last = parser.parse(this.#tail, {}).findLast(({ level, map }) => level === 0 && map);
    if (last?.type === "fence") return !this.#tail.trimEnd().endsWith(`\n${last.markup}`);
    if (last?.type === "table_open") return /^\s*\|/.test(piece);
    return !/[.!?:\n] ?$/.test(this.#tail) && /^[ \p{Ll}]/u.test(piece);
  }

  /** Shows `node` after the first `at` characters of the source. */
  cite(at, node) {
    // Spans that overlap may end at the same place, and cite the same source.
    const isSame = (other) => other.at === at && other.node.textContent === node.textContent;
    if (this.#citations.some(isSame)) return;
    this.#citations.splice(this.#citations.findLastIndex((other) => other.at <= at) + 1, 0, {
      at,
      node,
    });
    if (at > this.#tailStart) this.#drawSoon();
    else this.#reopen();
  }

  /** Parses the whole once more, since a link may refer to a definition far below it. */
  finish() {
    this.#reopen();
  }

  get #tailStart() {
    return this.#source.length - this.#tail.length;
  }

  #reopen() {
    this.#tail = this.#source;
    this.#settledCount = 0;
    this.#drawSoon();
  }

  #drawTail() {
    const tokens = parser.parse(this.#tail, {});
    const citations = this.#citations
      .filter(({ at }) => at > this.#tailStart)
      .map(({ at, node }) => ({ at: at - this.#tailStart, node }));
    const positions = citations.length > 0 ? new CitationPositions(this.#tail) : null;
    const blocks = [...build(tokens, element("div"), positions).children];
    positions?.insert(citations);
    updateChildren(this.node, blocks, this.#settledCount);

    if (blocks.length <= OPEN_BLOCKS) return;
    const starts = tokens.filter(({ level, map, hidden }) => level === 0 && map && !hidden);
    const lines = this.#tail.split(/(?<=\n|\r(?!\n))/);
    this.#tail = lines.slice(starts.at(-OPEN_BLOCKS).map[0]).join("");
    this.#settledCount += blocks.length - OPEN_BLOCKS;
  }
}

function build(tokens, root, positions) {
  const open = [root];
  for (const token of tokens) {
    const node = token.nesting === 0 && token.type !== "inline" ? leaf(token) : null;
    positions?.addToken(token, node);
    if (token.hidden) continue; // the paragraphs of a tight list
    if (token.nesting === 1) open.push(open.at(-1).appendChild(container(token)));
    else if (token.nesting === -1) open.pop();
    else if (node) open.at(-1).append(node);
    else build(token.children, open.at(-1), positions);
  }
  return root;
}

function container(token) {
  if (token.tag === "a") return link(token.attrGet("href"));
  const node = element(token.tag);
  if (token.tag === "ol") node.start = token.attrGet("start") ?? 1;
  const alignment = token.attrGet("style")?.split(":")[1]; // of a table's column
  if (alignment) node.style.textAlign = alignment;
  return node;
}

function leaf(token) {
  switch (token.type) {
    case "fence":
    case "code_block":
      return codeBlock(token);
    case "code_inline":
      return element("code", "", token.content);
    case "softbreak":
    case "hardbreak":
    case "hr":
      return element(token.tag);
    case "image":
      return link(token.attrGet("src"), `Image: ${token.content || token.attrGet("src")}`);
    default:
      return new Text(token.content);
  }
}

function codeBlock({ content, info }) {
  const node = element("pre", "", element("code", "", content.replace(/\n$/, "")));
  const [language] = info.trim().split(/\s/);
  if (language) node.dataset.language = language;
  return node;
}
