// Typed access to the elements of index.html.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} within
 * @returns {T}
 */
export function find(selector, type, within = document) {
  const element = within.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} at ${selector}`);
  return element;
}

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
export function part(selector, within = document) {
  return find(selector, HTMLElement, within);
}

/** @param {string} selector Of a template with one element in it */
export function instantiate(selector) {
  return document.importNode(part("*", find(selector, HTMLTemplateElement).content), true);
}

/**
 * Leaves equal text alone, so that a selection stays and a screen reader does not repeat itself.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Hides the element if there is no text.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function showText(element, text) {
  setText(element, text);
  element.hidden = text === "";
}

/** @param {string} text For screen readers */
export function announce(text) {
  part("#announcement").textContent = text;
}

/** On a touch screen, focus raises a keyboard, and that has no Shift+Enter. */
export function isTouchScreen() {
  return matchMedia("(pointer: coarse)").matches;
}
