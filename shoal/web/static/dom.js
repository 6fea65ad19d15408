// Creates and patches DOM elements. Strings become text nodes, so user text is never parsed as HTML.

const SVG_TAGS = new Set(["svg", "path"]);
const EVENT_HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown"];

/**
 * Return a new element. The name and signature follow the hyperscript convention.
 *
 * @param {string} tag The HTML tag name, or one of SVG_TAGS.
 * @param {object | null} attributes Attributes and EVENT_HANDLERS. `true` sets an empty attribute; a falsy
 *   value other than 0 omits it. `data-key` identifies the element among its siblings for `patchContent`.
 * @param {...any} children Nodes and strings, in nested arrays. Null, undefined, false and "" are skipped.
 */
export function h(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (EVENT_HANDLERS.includes(name)) element[name] = value;
    else if (value || value === 0) setAttribute(element, name, value === true ? "" : value);
  }
  element.append(...flattenChildren(children));
  return element;
}

/**
 * Update the content of `parent` to match `children`, which take the same forms as in `h`.
 * Nodes with the same tag and `data-key` are reused, which preserves focus, selection and typed text.
 */
export function patchContent(parent, ...children) {
  const focused = document.activeElement;
  patchChildNodes(parent, [...h("div", null, children).childNodes]);
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function flattenChildren(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}

function setAttribute(element, name, value) {
  // The content security policy blocks the style attribute, but allows the style property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
  // After the user has changed a <select>, only the property changes its selection.
  if (name === "selected") element.selected = true;
}

function getNodeKey(node) {
  return `${node.nodeName} ${node.dataset?.key ?? ""}`;
}

function patchChildNodes(parent, newNodes) {
  const unusedNodesByKey = Map.groupBy(parent.childNodes, getNodeKey);
  const nodes = newNodes.map((node) => patchNode(unusedNodesByKey.get(getNodeKey(node))?.shift(), node));
  for (const node of [...unusedNodesByKey.values()].flat()) node.remove();
  let nextNode = parent.firstChild;
  for (const node of nodes) {
    if (node === nextNode) nextNode = nextNode.nextSibling;
    else parent.insertBefore(node, nextNode);
  }
}

/** Return `oldNode` updated to match `newNode`, or `newNode` if there is no `oldNode`. */
function patchNode(oldNode, newNode) {
  if (!oldNode) return newNode;
  if (oldNode.nodeType === Node.TEXT_NODE) {
    if (oldNode.data !== newNode.data) oldNode.data = newNode.data;
    return oldNode;
  }
  for (const name of oldNode.getAttributeNames()) {
    // `open` is set by the user, who expands a <details> element.
    if (name !== "open" && !newNode.hasAttribute(name)) oldNode.removeAttribute(name);
  }
  for (const { name, value } of newNode.attributes) {
    if (oldNode.getAttribute(name) !== value) setAttribute(oldNode, name, value);
  }
  for (const name of EVENT_HANDLERS) oldNode[name] = newNode[name];
  patchChildNodes(oldNode, [...newNode.childNodes]);
  return oldNode;
}
