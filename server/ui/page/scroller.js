// Keeps the end of the chat in view, until the reader scrolls away from it.

import { part } from "./dom.js";

// The end moves while an answer grows, so a reader who aims for it falls short.
const NEAR_END_PX = 48;

export class Scroller {
  #element = part("#scroller");
  #jump = part("#jump");
  #following = true;
  #lastTop = 0;

  constructor() {
    this.#element.addEventListener("scroll", () => this.#noteReader(), { passive: true });
    this.#jump.addEventListener("click", () => {
      this.#element.focus();
      this.toEnd();
    });
    // A notice, a longer draft or a phone's keyboard would cover the end.
    new ResizeObserver(() => this.#following && this.toEnd()).observe(this.#element);
  }

  /** @param {() => void} change Alters the chat's height */
  around(change) {
    this.#noteReader();
    change();
    if (this.#following) this.toEnd();
    else this.#noteReader();
  }

  toEnd() {
    this.#element.scrollTop = this.#element.scrollHeight;
    this.#lastTop = this.#element.scrollTop;
    this.#following = true;
    this.#jump.hidden = true;
  }

  #noteReader() {
    const { scrollTop, scrollHeight, clientHeight } = this.#element;
    const gap = scrollHeight - clientHeight - scrollTop;
    // A chat that shrinks also moves up, but stays at its end.
    if (scrollTop < this.#lastTop) this.#following = gap <= 1;
    if (scrollTop > this.#lastTop) this.#following = gap <= NEAR_END_PX;
    this.#lastTop = scrollTop;
    this.#jump.hidden = this.#following || gap <= NEAR_END_PX;
  }
}
