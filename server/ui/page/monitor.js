// Polls the server while the page can be seen.

import { ApiError, getLoad, getProps } from "./api.js";

/** @import {Load, Props} from "./api.js" */

/**
 * @typedef {object} Listener
 * @property {(props: Props) => void} onProps
 * @property {(load: Load | null) => void} onReady Null if the server keeps its load to itself
 * @property {(error: ApiError) => void} onError
 */

const INTERVAL_MS = 1000;

export class Monitor {
  #listener;
  /** @type {Props | null} Dropped after any gap, as the server may have restarted with another model */
  #props = null;
  #timer = 0;
  /** Tells the latest poll from those that it has overtaken */
  #round = 0;

  /** @param {Listener} listener */
  constructor(listener) {
    this.#listener = listener;
    document.addEventListener("visibilitychange", () => this.refresh());
  }

  refresh() {
    clearTimeout(this.#timer);
    this.#props = null;
    this.#round++;
    if (!document.hidden) this.#poll(this.#round);
  }

  /** @param {number} round */
  async #poll(round) {
    try {
      const props = this.#props?.endpoint_slots ? this.#props : await getProps();
      const load = props.endpoint_slots ? await getLoad() : null;
      if (round !== this.#round) return;
      if (!this.#props) this.#listener.onProps(props);
      this.#props = props;
      this.#listener.onReady(load);
    } catch (thrown) {
      if (round !== this.#round) return;
      const error = ApiError.from(thrown);
      this.#props = null;
      this.#listener.onError(error);
      // Only another key can help, and refusals would fill the server's log.
      if (error.body.code === "invalid_api_key") return;
    }
    this.#timer = setTimeout(() => this.#poll(round), INTERVAL_MS);
  }
}
