// Building the page's elements. No string ever becomes HTML: the page's policy forbids it.

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export function button(label, className, onClick) {
  const node = element("button", className, label);
  node.addEventListener("click", onClick);
  return node;
}

/** Only to the web or mail, and never to the gateway itself, where a GET can start a stream. */
export function link(href, ...children) {
  const node = element("a", "", ...children);
  const isAddress = /^(https?:\/\/|mailto:)/i.test(href) && URL.canParse(href);
  if (!isAddress || new URL(href).origin === location.origin) return node;
  return Object.assign(node, { href, title: href, target: "_blank", rel: "noreferrer" });
}

export function folded(title, content, className = "") {
  const details = element("details", className, element("summary", "", title), content);
  details.open = true;
  return details;
}

/** A function that asks for `draw` in the next frame, however often it is called until then. */
export function oncePerFrame(draw) {
  let isAsked = false;
  return () => {
    if (isAsked) return;
    isAsked = true;
    requestAnimationFrame(() => {
      isAsked = false;
      draw();
    });
  };
}
