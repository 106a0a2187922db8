// JSON in the browser's storage. Where that is forbidden or full, the page works and forgets.

/** @template T */
export class Stored {
  #area;
  #name;

  /**
   * @param {"localStorage" | "sessionStorage"} area
   * @param {string} name
   */
  constructor(area, name) {
    this.#area = area;
    // One origin may have several servers behind path prefixes.
    this.#name = `vkserve:${location.pathname}:${name}`;
  }

  /** @returns {T | null} */
  read() {
    try {
      return JSON.parse(window[this.#area].getItem(this.#name) ?? "null");
    } catch {
      return null;
    }
  }

  /**
   * @param {T | null} value
   * @returns {boolean} Whether it was saved
   */
  write(value) {
    try {
      window[this.#area].removeItem(this.#name);
      if (value !== null) window[this.#area].setItem(this.#name, JSON.stringify(value));
      return true;
    } catch (error) {
      console.warn(`${this.#name} was not saved`, error);
      return false;
    }
  }
}
