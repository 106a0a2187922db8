// The side panel. On a narrow screen it takes the chat's place, so there it starts closed.

import { part } from "./dom.js";

const wide = matchMedia("(min-width: 56rem)"); // as in layout.css

export class Panel {
  #toggle = part("#toggle-panel");

  constructor() {
    this.#toggle.addEventListener("click", () => this.#setOpen(this.#toggle.ariaExpanded !== "true"));
    wide.addEventListener("change", () => this.#setOpen(wide.matches));
    this.#setOpen(wide.matches);
  }

  open() {
    this.#setOpen(true);
  }

  uncoverChat() {
    if (!wide.matches) this.#setOpen(false);
  }

  /** @param {boolean} open */
  #setOpen(open) {
    this.#toggle.ariaExpanded = String(open);
    document.body.dataset.panel = open ? "open" : "closed";
  }
}
