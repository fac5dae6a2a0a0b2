// Brings the page up to date in place, so that focus, scrolling, open panels and typed text stay as they are.

const FILLED_IN = ["data-src", "data-follow"];

function isInUse(node, fresh) {
  return (
    node.matches("form[data-edited], dialog[open], [data-local]") ||
    FILLED_IN.some((name) => node.hasAttribute(name) && node.getAttribute(name) === fresh.getAttribute(name))
  );
}

// A form's `id` property would be its field of that name.
const idOf = (node) => node.getAttribute?.("id") ?? null;
const isAlike = (node, fresh) => node.nodeName === fresh.nodeName && idOf(node) === idOf(fresh);

export function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (isInUse(node, fresh) || node.isEqualNode(fresh)) return;
  if (FILLED_IN.some((name) => node.hasAttribute(name))) return node.replaceWith(fresh);
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  morphChildren(node, fresh);
}

function morphChildren(parent, fresh) {
  const unmatched = [...parent.childNodes];
  const pairs = [...fresh.childNodes].map((wanted) => {
    const index = unmatched.findIndex((node) => isAlike(node, wanted));
    return [index < 0 ? null : unmatched.splice(index, 1)[0], wanted];
  });
  // An open dialog outlives its task's moving on, so that its text can still be copied.
  for (const node of unmatched) if (!node.contains(document.querySelector("dialog[open]"))) node.remove();
  let next = parent.firstChild;
  for (const [node, wanted] of pairs) {
    // Moving an element would take its focus away, so the text around it gives way instead.
    while (node?.nodeType === Node.ELEMENT_NODE && next !== node && next.nodeType === Node.TEXT_NODE) {
      const text = next;
      next = next.nextSibling;
      text.remove();
    }
    if (node && node === next) next = next.nextSibling;
    else parent.insertBefore(node ?? wanted, next);
    if (node) morph(node, wanted);
  }
}
