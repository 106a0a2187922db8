// Draws at most once a frame, and less often when drawing is slow, so that the page always answers to input.

const REST_PER_WORK = 4;

export class Pacer {
  #draw;
  #requested = false;
  #restUntil = 0;

  /** @param {() => void} draw */
  constructor(draw) {
    this.#draw = draw;
  }

  request() {
    if (this.#requested) return;
    this.#requested = true;
    requestAnimationFrame(() => this.#onFrame());
  }

  #onFrame() {
    this.#requested = false;
    const start = performance.now();
    if (start < this.#restUntil) {
      this.request();
      return;
    }
    this.#draw();
    const end = performance.now();
    this.#restUntil = end + REST_PER_WORK * (end - start);
  }
}
