// Copying, with a word of feedback on the button.

import { announce } from "./dom.js";

const FEEDBACK_MS = 1500;

/**
 * @param {string} text
 * @param {HTMLElement} button
 */
export async function copy(text, button) {
  const outcome = (await write(text)) ? "Copied" : "Not copied";
  announce(outcome);
  button.dataset.feedback = outcome;
  setTimeout(() => delete button.dataset.feedback, FEEDBACK_MS);
}

/** @param {string} text */
async function write(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Plain HTTP to another machine, which is how this server is often reached, has no navigator.clipboard.
    /** @param {ClipboardEvent} event */
    const fill = (event) => {
      event.preventDefault();
      event.clipboardData?.setData("text/plain", text);
    };
    document.addEventListener("copy", fill);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    return copied;
  }
}
