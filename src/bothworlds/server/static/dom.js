// DOM construction and in-place updates. Users' text only becomes a text node or an attribute.

export const getElement = (id) => document.getElementById(id);

/** Create an element. `on*` attributes become handlers, and `style` maps CSS properties to values. */
export function createElement(tag, attributes, ...children) {
  const node = document.createElement(tag);
  node.handlers = {};
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) node.handlers[name] = node[name] = value;
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...filterChildren(children));
  return node;
}

/** `html.div(attributes, ...children)` creates a <div>, and likewise for every tag. */
export const html = new Proxy({}, { get: (_, tag) => createElement.bind(null, tag) });

function filterChildren(children) {
  return children
    .flat(Infinity)
    .filter((child) => child instanceof Node || (child && child !== true));
}

/**
 * Make the children of `parent` equal to `children`, reusing nodes so that focus, selection and
 * scroll positions survive. Nodes match by `data-key`, or else by tag in document order. A node
 * with `data-static` keeps its content.
 */
export function updateChildren(parent, ...children) {
  const getKey = (node) => `${node.nodeName} ${node.dataset?.key ?? node.id ?? ""}`;
  const reusable = Map.groupBy(parent.childNodes, getKey);
  const nodes = filterChildren(children).map((child) => {
    const target = child instanceof Node ? child : new Text(child);
    const existing = reusable.get(getKey(target))?.shift();
    if (existing) updateNode(existing, target);
    return existing ?? target;
  });
  for (const unused of reusable.values()) unused.forEach((node) => node.remove());
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

function updateNode(node, target) {
  if (node instanceof Text) return updateText(node, target.data);
  if ("static" in target.dataset) return;
  for (const name of node.getAttributeNames()) {
    if (!target.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of target.attributes) {
    if (node.getAttribute(name) === value) continue;
    // The Content-Security-Policy allows the style object, but not the attribute.
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  for (const name in node.handlers) node[name] = null;
  Object.assign(node, (node.handlers = target.handlers));
  updateChildren(node, ...target.childNodes);
}

/** Replace only the characters that differ, which keeps a selection that spans them. */
function updateText(node, text) {
  const old = node.data;
  if (old === text) return;
  const limit = Math.min(old.length, text.length);
  let prefix = 0;
  let suffix = 0;
  while (prefix < limit && old[prefix] === text[prefix]) prefix++;
  while (suffix < limit - prefix && old.at(-1 - suffix) === text.at(-1 - suffix)) suffix++;
  node.insertData(old.length - suffix, text.slice(prefix, text.length - suffix));
  node.deleteData(prefix, old.length - suffix - prefix);
}

/** Show `text` in the element with this id, or hide the element if `text` is empty. */
export function showMessage(id, text) {
  getElement(id).hidden = !text;
  updateChildren(getElement(id), text);
}
