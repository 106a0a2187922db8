// The API key. It lasts as long as the tab, unless its owner asks for more: whatever else is served at this origin
// later, such as another program on port 8080, can read localStorage. It is no cookie, which other ports would get.

import { Stored } from "./storage.js";

/** @type {Stored<string>} */
const inTab = new Stored("sessionStorage", "key");
/** @type {Stored<string>} */
const onDevice = new Stored("localStorage", "key");

let key = inTab.read() ?? onDevice.read();

export function hasKey() {
  return key !== null;
}

export function isKeyRemembered() {
  return onDevice.read() !== null;
}

/**
 * @param {string | null} value
 * @param {boolean} remember
 */
export function setKey(value, remember = false) {
  key = value;
  inTab.write(remember ? null : value);
  onDevice.write(remember ? value : null);
}

/** @returns {Record<string, string>} */
export function keyHeaders() {
  if (key === null) return {};
  // A header is bytes, and the server compares them with its key's UTF-8.
  return { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` };
}
