// The message box, with its buttons and keys.

import { Attachments } from "./attachments.js";
import { find, isTouchScreen, part } from "./dom.js";

/** @import {Message} from "./turn.js" */

/** @param {KeyboardEvent} event */
function belongsToInputMethod(event) {
  // Safari ends the composition before it sends the key that did so, and marks that key by its code alone.
  return event.isComposing || event.keyCode === 229;
}

export class Composer {
  #form = find("#composer", HTMLFormElement);
  #input = find("#message", HTMLTextAreaElement);
  #send = find("#send", HTMLButtonElement);
  #stop = part("#stop");
  #attachments = new Attachments({ onChange: () => this.#refreshSend(), onFocusFree: () => this.focus() });
  #ready = false;

  /** @param {{onSend: (message: Message) => boolean, onStop: () => void}} listener `onSend` says if it took it */
  constructor({ onSend, onStop }) {
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (this.#send.disabled || !onSend(this.#message)) return;
      this.#attachments.clear();
      this.#setText("");
    });
    this.#input.addEventListener("input", () => this.#refresh());
    this.#input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || belongsToInputMethod(event) || isTouchScreen()) return;
      event.preventDefault();
      this.#form.requestSubmit();
    });
    this.#stop.addEventListener("click", (event) => {
      // Stop takes Send's place, and so gets the second half of a double click.
      if (event.detail < 2) onStop();
    });
    document.addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !belongsToInputMethod(event)) onStop();
    });
  }

  /** @param {boolean} ready Whether the server can take a request */
  setReady(ready) {
    this.#ready = ready;
    this.#refreshSend();
  }

  /** @param {boolean} hasVision Whether the model takes pictures */
  setVision(hasVision) {
    this.#attachments.setVision(hasVision);
  }

  /** @param {boolean} busy Whether an answer is under way */
  setBusy(busy) {
    if (this.#form.contains(document.activeElement)) this.focus();
    this.#send.hidden = busy;
    this.#stop.hidden = !busy;
    this.#refreshSend();
  }

  /** @param {Message} message Goes before any draft */
  restore({ question, pictures }) {
    this.#attachments.restore(pictures);
    this.#setText([question, this.#input.value].filter(Boolean).join("\n\n"));
    this.#input.focus();
  }

  focus() {
    if (!isTouchScreen()) this.#input.focus();
  }

  /** @returns {Message} */
  get #message() {
    const text = this.#input.value;
    return { question: text.trim() === "" ? "" : text, pictures: this.#attachments.pictures };
  }

  /** @param {string} text */
  #setText(text) {
    this.#input.value = text;
    this.#refresh();
  }

  #refresh() {
    this.#input.style.height = "auto";
    this.#input.style.height = `${this.#input.scrollHeight}px`;
    this.#refreshSend();
  }

  #refreshSend() {
    const { question, pictures } = this.#message;
    const isEmpty = question === "" && pictures.length === 0;
    this.#send.disabled = !this.#ready || this.#send.hidden || this.#attachments.reading || isEmpty;
  }
}
