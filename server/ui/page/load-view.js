// The live figures of the whole server: speed, queue and cache.

import { find, part, setText, showText } from "./dom.js";
import { formatNumber, formatShare } from "./format.js";

/** @import {Load} from "./api.js" */

const CHART = { points: 60, height: 40 }; // as the chart's viewBox
// Two samples that are closer give a noisy rate, and two that are further apart span a pause in polling.
const SPAN_SECONDS = { least: 0.5, most: 15 };

export class LoadView {
  /**
   * By instance, since a load balancer passes each poll to another replica.
   * @type {Map<string, {load: Load, seconds: number}>}
   */
  #previous = new Map();
  /** @type {number[]} */
  #rates = new Array(CHART.points).fill(0);

  /** @param {Load | null} load */
  show(load) {
    part("#load").hidden = load === null;
    showText(part("#no-load"), load ? "" : "The server was started with --no-slots, which hides its load.");
    if (!load) return;
    this.#showRates(load);
    setText(part("#running"), `${load.running} of ${load.slots}`);
    setText(part("#queued"), formatNumber(load.queued));
    setText(part("#reused"), formatShare(load.cached_tokens / Math.max(1, load.prompt_tokens)));
    for (const kind of /** @type {const} */ (["held", "cached"])) {
      const share = load.pages[kind] / load.pages.total;
      part(`#${kind}-bar`).style.width = `${share * 100}%`;
      setText(part(`#${kind}`), formatShare(share));
    }
  }

  /** Old figures would pass for live ones. */
  clear() {
    this.#previous.clear();
    part("#load").hidden = true;
    showText(part("#no-load"), "Waiting for the server.");
  }

  /** @param {Load} load */
  #showRates(load) {
    const [previous, seconds] = [this.#previous.get(load.instance), performance.now() / 1000];
    const span = seconds - (previous?.seconds ?? Number.NEGATIVE_INFINITY);
    if (span < SPAN_SECONDS.least) return;
    this.#previous.set(load.instance, { load, seconds });
    /** @param {(load: Load) => number} total */
    const rateOf = (total) =>
      previous && span <= SPAN_SECONDS.most ? Math.max(0, total(load) - total(previous.load)) / span : 0;

    const rate = rateOf((totals) => totals.generated_tokens);
    setText(part("#rate"), formatNumber(rate));
    setText(part("#prompt-rate"), formatNumber(rateOf((totals) => totals.prompt_tokens - totals.cached_tokens)));
    this.#rates = [...this.#rates.slice(1), rate];
    this.#drawChart();
  }

  #drawChart() {
    const peak = Math.max(...this.#rates);
    const line = this.#rates.map((rate, x) => `${x},${CHART.height * (1 - rate / (peak || 1))}`).join(" ");
    const floor = `${CHART.points - 1},${CHART.height} 0,${CHART.height}`;
    find("#chart polyline", SVGElement).setAttribute("points", line);
    find("#chart polygon", SVGElement).setAttribute("points", `${line} ${floor}`);
    setText(part("#peak"), formatNumber(peak));
  }
}
