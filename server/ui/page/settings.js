// The system prompt and the sampling settings. An empty field is not sent, so the server's default applies.

import { find, part } from "./dom.js";
import { Stored } from "./storage.js";

/** @import {Props} from "./api.js" */

/** @type {Stored<Record<string, string>>} */
const stored = new Stored("localStorage", "settings");

export class Settings {
  #form = find("#settings", HTMLFormElement);
  #system = find("#system", HTMLTextAreaElement);
  #thinking = find("#thinking", HTMLSelectElement);
  /** Each is named after its field of a request */
  #numbers = [...this.#form.querySelectorAll("input")];

  constructor() {
    const fields = [this.#system, this.#thinking, ...this.#numbers];
    const saved = stored.read();
    for (const field of fields) field.value = saved?.[field.name] ?? "";
    this.#form.addEventListener("input", () => {
      stored.write(Object.fromEntries(fields.map((field) => [field.name, field.value])));
    });
    this.#form.addEventListener("reset", () => stored.write(null));
  }

  /** @param {Props} props */
  showDefaults(props) {
    for (const input of this.#numbers) {
      const value = props.default_generation_settings.params[input.name];
      // The server's numbers are single precision, in which 0.8 is 0.800000012.
      input.placeholder = value === -1 ? (input.dataset.unset ?? "") : String(Number(value.toPrecision(7)));
    }
    part("#thinking-field").hidden = !props.chat_template.includes("enable_thinking");
  }

  get valid() {
    return this.#form.checkValidity();
  }

  pointAtMistake() {
    this.#form.reportValidity();
  }

  get systemPrompt() {
    return this.#system.value.trim();
  }

  get requestFields() {
    const filled = this.#numbers.filter((input) => input.value !== "");
    const numbers = Object.fromEntries(filled.map((input) => [input.name, input.valueAsNumber]));
    if (this.#thinking.value === "") return numbers;
    return { ...numbers, chat_template_kwargs: { enable_thinking: this.#thinking.value === "on" } };
  }
}
