// Markup as plain data, and the one way in which it reaches the DOM. A string is always a text node.

/** @typedef {{tag: string, attributes: Record<string, string>, children: Tree[]}} Branch */
/** @typedef {Branch | string} Tree */

/**
 * @param {string} tag
 * @param {Tree[]} children
 * @param {Record<string, string>} attributes
 * @returns {Branch}
 */
export function branch(tag, children = [], attributes = {}) {
  return { tag, attributes, children };
}

/**
 * @param {Tree} tree
 * @returns {string}
 */
export function textOf(tree) {
  return typeof tree === "string" ? tree : tree.children.map(textOf).join("");
}

/**
 * @param {Tree} tree
 * @returns {Element | Text}
 */
export function build(tree) {
  if (typeof tree === "string") return new Text(tree);
  const element = document.createElement(tree.tag);
  for (const [name, value] of Object.entries(tree.attributes)) element.setAttribute(name, value);
  for (const child of tree.children) element.append(build(child));
  return element;
}

/**
 * Turns the last children of `parent`, which show `before`, into `after`. Nodes are kept where they can be, and
 * with them the reader's selection, focus and sideways scroll.
 * @param {Node} parent
 * @param {Tree[]} before
 * @param {Tree[]} after
 */
export function patch(parent, before, after) {
  let node = parent.lastChild;
  for (let index = before.length - 1; node && index >= 0; index--) {
    const previous = node.previousSibling;
    if (index < after.length) update(node, before[index], after[index]);
    else node.remove();
    node = previous;
  }
  for (const tree of after.slice(before.length)) parent.appendChild(build(tree));
}

/**
 * @param {ChildNode} node
 * @param {Tree} before
 * @param {Tree} after
 */
function update(node, before, after) {
  if (before === after) return;
  if (typeof before === "string" || typeof after === "string") {
    if (node instanceof Text && typeof after === "string" && after.startsWith(node.data)) {
      node.appendData(after.slice(node.length));
      return;
    }
  } else if (before.tag === after.tag && JSON.stringify(before.attributes) === JSON.stringify(after.attributes)) {
    patch(node, before.children, after.children);
    return;
  }
  node.replaceWith(build(after));
}
