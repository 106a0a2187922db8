// Shows one turn as it grows.

import { copy } from "./clipboard.js";
import { instantiate, part, setText, showText } from "./dom.js";
import { formatDuration, formatNumber, formatTokens } from "./format.js";
import { MarkdownView } from "./markdown.js";
import { thumbnail } from "./thumbnail.js";

/** @import {Timings} from "./api.js" */
/** @import {Turn} from "./turn.js" */

const GLIMPSE_LENGTH = 160;

/** @param {Timings} timings */
function describeTimings({ predicted_n, predicted_per_second, prompt_n, prompt_ms, cache_n }) {
  const speed = predicted_n > 1 ? ` at ${formatNumber(predicted_per_second)}/s` : "";
  const cached = cache_n > 0 ? `, ${formatNumber(cache_n)} cached` : "";
  const prompt = `prompt of ${formatNumber(prompt_n + cache_n)} in ${formatDuration(prompt_ms)}${cached}`;
  return `${formatTokens(predicted_n)}${speed} · ${prompt}`;
}

/** @param {Turn} turn One that has ended */
function describeEnding({ problem, finishReason, content }) {
  if (problem) return "";
  if (finishReason === null) return "Stopped.";
  if (finishReason === "length") return "The answer reached the limit on tokens, or the end of the context.";
  return content.trim() === "" ? "The model gave an empty answer." : "";
}

export class TurnView {
  element = instantiate("#turn-template");
  #reasoning = new MarkdownView(this.#part(".reasoning .markdown"));
  #content = new MarkdownView(this.#part(".content"));
  /** How much of each text its view has been given */
  #drawn = { reasoning: 0, content: 0 };

  /**
   * @param {Turn} turn
   * @param {{onRegenerate: () => void, onEdit: () => void}} listener
   */
  constructor(turn, { onRegenerate, onEdit }) {
    this.turn = turn;
    this.#part(".pictures").append(...turn.pictures.map((picture) => thumbnail(picture)));
    showText(this.#part(".question"), turn.question);
    this.element.addEventListener("click", ({ target }) => {
      if (!(target instanceof HTMLButtonElement)) return;
      const { action } = target.dataset;
      if (action === "regenerate") onRegenerate();
      if (action === "edit") onEdit();
      if (action === "copy") copy(turn.content, target);
      if (action === "copy-code") copy(target.closest("figure")?.querySelector("code")?.textContent ?? "", target);
    });
  }

  draw() {
    const { reasoning, content, timings } = this.turn;
    this.#reasoning.append(reasoning.slice(this.#drawn.reasoning));
    this.#content.append(content.slice(this.#drawn.content));
    this.#drawn = { reasoning: reasoning.length, content: content.length };
    this.#part(".waiting").hidden = reasoning !== "" || content !== "";
    this.#part(".reasoning").hidden = reasoning === "";
    setText(this.#part(".glimpse span"), content === "" ? reasoning.slice(-GLIMPSE_LENGTH) : "");
    setText(this.#part(".timings"), timings?.predicted_n ? describeTimings(timings) : "");
  }

  finish() {
    const { content, problem } = this.turn;
    this.draw();
    this.#reasoning.finish();
    this.#content.finish();
    this.element.ariaBusy = "false";
    this.#part(".waiting").hidden = true;
    setText(this.#part(".glimpse span"), "");
    showText(this.#part(".ending"), describeEnding(this.turn));
    this.#part("[data-action=copy]").hidden = content === "";
    if (!problem) return;
    this.#part(".problem").hidden = false;
    setText(this.#part(".problem strong"), problem.title);
    setText(this.#part(".problem p"), problem.advice);
    showText(this.#part(".problem small"), problem.requestId && `Request ${problem.requestId}`);
    setText(this.#part("[data-action=regenerate]"), "Try again");
  }

  /** @param {string} selector */
  #part(selector) {
    return part(selector, this.element);
  }
}
