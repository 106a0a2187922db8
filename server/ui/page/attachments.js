// The pictures of the message being written: chosen, pasted or dropped.

import { announce, find, part, showText } from "./dom.js";
import { readPicture } from "./picture.js";
import { thumbnail } from "./thumbnail.js";

/** @import {Picture} from "./picture.js" */

/** @param {DataTransfer} data */
function isFormattedText(data) {
  // Office programs add a picture of the text that was copied.
  return data.types.includes("text/html") && data.getData("text/plain").trim() !== "";
}

export class Attachments {
  #button = part("#attach");
  #list = part("#attachments");
  #refusal = part("#refusal");
  #listener;
  /** @type {Picture[]} */
  #pictures = [];
  /** @type {boolean | null} Null until the server has told */
  #hasVision = null;
  /** Files are read one by one, which keeps their order and bounds the memory */
  #queue = Promise.resolve();
  #batchesUnread = 0;

  /** @param {{onChange: () => void, onFocusFree: () => void}} listener */
  constructor(listener) {
    this.#listener = listener;
    const chooser = find("#chooser", HTMLInputElement);
    this.#button.addEventListener("click", () => chooser.click());
    chooser.addEventListener("change", () => {
      this.#add([...(chooser.files ?? [])]);
      chooser.value = "";
      listener.onFocusFree();
    });
    document.addEventListener("paste", (event) => {
      const data = event.clipboardData;
      if (!data?.files.length || isFormattedText(data)) return;
      event.preventDefault();
      this.#add([...data.files]);
    });
    this.#takeDrops();
  }

  get pictures() {
    return this.#pictures;
  }

  /** Whether a picture is still on its way into `pictures` */
  get reading() {
    return this.#batchesUnread > 0;
  }

  /** @param {boolean} hasVision */
  setVision(hasVision) {
    this.#hasVision = hasVision;
    this.#button.hidden = !hasVision;
  }

  /** @param {Picture[]} pictures Go before any that are there */
  restore(pictures) {
    const kept = pictures.filter(({ url }) => url !== null);
    const lost = pictures.filter(({ url }) => url === null).map(({ name }) => name);
    this.#pictures = [...kept, ...this.#pictures];
    this.#list.prepend(...kept.map((picture) => this.#thumbnail(picture)));
    showText(this.#refusal, lost.length > 0 ? `The browser had no room to keep ${lost.join(", ")}. Attach again.` : "");
  }

  clear() {
    this.#pictures = [];
    this.#list.replaceChildren();
    showText(this.#refusal, "");
  }

  /** Even without vision, as the browser would otherwise leave the page to show the file. */
  #takeDrops() {
    const form = part("#composer");
    document.addEventListener("dragover", (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      form.classList.toggle("awaits-drop", this.#hasVision === true);
    });
    document.addEventListener("dragleave", () => form.classList.remove("awaits-drop"));
    document.addEventListener("drop", (event) => {
      form.classList.remove("awaits-drop");
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      this.#add([...event.dataTransfer.files]);
      this.#listener.onFocusFree();
    });
  }

  /** @param {File[]} files */
  #add(files) {
    if (!this.#hasVision) {
      const noVision = "This model takes no pictures. For one that does, start the server with --mmproj.";
      showText(this.#refusal, this.#hasVision === null ? "Pictures can be added once the server is ready." : noVision);
      return;
    }
    showText(this.#refusal, "");
    this.#batchesUnread++;
    this.#listener.onChange();
    this.#queue = this.#queue.then(async () => {
      await this.#read(files);
      this.#batchesUnread--;
      this.#listener.onChange();
    });
  }

  /** @param {File[]} files */
  async #read(files) {
    const refused = [];
    for (const file of files) {
      const picture = await readPicture(file).catch(() => null);
      if (!picture) {
        refused.push(file.name);
        continue;
      }
      this.#pictures.push(picture);
      this.#list.append(this.#thumbnail(picture));
      announce(`Attached ${picture.name}`);
    }
    if (refused.length === 0) return;
    showText(this.#refusal, `This browser cannot read ${refused.join(", ")} as a picture. JPEG and PNG work.`);
  }

  /** @param {Picture} picture */
  #thumbnail(picture) {
    const element = thumbnail(picture, () => {
      this.#pictures = this.#pictures.filter((other) => other !== picture);
      element.remove();
      announce(`Removed ${picture.name}`);
      this.#listener.onChange();
      this.#listener.onFocusFree();
    });
    return element;
  }
}
