// A file that the model made. Its type is the model's word, so only a plain picture is drawn.

import { element, link } from "../page/dom.js";

const PICTURE = /^image\/(png|jpeg|gif|webp|avif)\b/i; // not SVG, which is a document with scripts
const EXTENSIONS = {
  "application/json": "json",
  "application/pdf": "pdf",
  "audio/mpeg": "mp3",
  "audio/wav": "wav",
  "text/csv": "csv",
  "text/plain": "txt",
};

/** Draws a picture, or else a link that saves the file. */
export function fileView({ id, mediaType, data, url }) {
  const [picture] = mediaType.match(PICTURE) ?? [];
  if (url) return element("p", "file", link(url, `Open a file (${mediaType})`));
  if (!data) return element("p", "note", `A file (${mediaType}) was too large to keep.`);
  if (picture) {
    const src = `data:${picture};base64,${data}`;
    return Object.assign(element("img", "picture"), { src, alt: "An image that the model made" });
  }
  const download = Object.assign(element("a", "", `Save a file (${mediaType})`), {
    href: `data:application/octet-stream;base64,${data}`, // a type that no browser opens
    download: `${id}.${EXTENSIONS[mediaType] ?? "bin"}`,
  });
  return element("p", "file", download);
}
