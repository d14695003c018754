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

/** A link to the web or to mail. None leads to the gateway, where a GET can start a stream. */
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

/**
 * Makes the children of `parent` equal to `wanted`, and keeps the nodes that it can.
 *
 * A node that stays keeps its focus, its scroll position and the user's selection. It also keeps
 * its listeners, so the wanted nodes should have none.
 */
export function updateChildren(parent, wanted, start = 0) {
  const present = [...parent.childNodes].slice(start);
  wanted.forEach((node, index) => {
    if (present[index]) update(present[index], node);
    else parent.append(node);
  });
  for (const node of present.slice(wanted.length)) node.remove();
}

function update(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (!node.cloneNode().isEqualNode(wanted.cloneNode())) {
    const hasGrown = node instanceof Text && wanted.data?.startsWith(node.data);
    if (hasGrown) node.appendData(wanted.data.slice(node.length));
    else node.replaceWith(wanted);
  } else {
    updateChildren(node, [...wanted.childNodes]);
  }
}
