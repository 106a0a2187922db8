// The state of the connection: a word in the header, and a notice or the form for the key above the message box.

import { find, part, setText } from "./dom.js";
import { hasKey, isKeyRemembered, setKey } from "./key.js";
import { describe } from "./problems.js";

/** @import {ApiError} from "./api.js" */

/** @type {Record<string, string>} By the error's code */
const WAITING = { loading: "Loading", invalid_api_key: "Locked", shutting_down: "Stopping" };

export class ConnectionView {
  #status = part("#status");
  #notice = part("#notice");
  #keyForm = find("#key-form", HTMLFormElement);
  #keyInput = find("#key", HTMLInputElement);

  /** @param {() => void} onKeyChange */
  constructor(onKeyChange) {
    this.#keyForm.addEventListener("submit", (event) => {
      event.preventDefault();
      setText(part("#key-error"), "");
      setKey(this.#keyInput.value.trim(), find("#remember-key", HTMLInputElement).checked);
      onKeyChange();
    });
    part("#forget-key").addEventListener("click", () => {
      setKey(null);
      this.#showKeyPlace();
      onKeyChange();
    });
  }

  showReady() {
    this.#showStatus("Ready", "good");
    this.#notice.hidden = true;
    if (this.#keyForm.contains(document.activeElement)) part("#message").focus();
    this.#keyForm.hidden = true;
    this.#keyForm.reset();
    this.#showKeyPlace();
  }

  /** @param {ApiError} error */
  showError(error) {
    const waiting = WAITING[error.body.code ?? ""];
    this.#showStatus(waiting ?? "Offline", waiting ? "waiting" : "bad");
    const locked = error.body.code === "invalid_api_key";
    this.#notice.hidden = locked;
    this.#keyForm.hidden = !locked;
    if (locked) {
      this.#askForKey();
      return;
    }
    const { title, advice } = describe(error);
    this.#notice.dataset.tone = this.#status.dataset.tone;
    setText(part("strong", this.#notice), title);
    setText(part("p", this.#notice), advice);
  }

  #askForKey() {
    if (hasKey()) {
      setText(part("#key-error"), "The server refused that key.");
      setKey(null);
    }
    this.#showKeyPlace();
    this.#keyInput.focus();
    this.#keyInput.select();
  }

  /**
   * @param {string} word
   * @param {"good" | "waiting" | "bad"} tone
   */
  #showStatus(word, tone) {
    setText(this.#status, word);
    this.#status.dataset.tone = tone;
  }

  #showKeyPlace() {
    part("#key-settings").hidden = !hasKey();
    setText(part("#key-place"), isKeyRemembered() ? "Remembered on this device" : "Kept until this tab closes");
  }
}
