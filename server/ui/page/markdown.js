// Shows Markdown as it arrives. Blocks that more text cannot change are neither parsed nor touched again.

import { parseBlocks } from "./markdown-blocks.js";
import { renderBlock } from "./markdown-render.js";
import { patch } from "./tree.js";

/** @import {Tree} from "./tree.js" */

// The last block may rest on half a line, and turn out to be a part of the one before it.
const OPEN_BLOCKS = 2;
// A line of markers alone waits for more: the dash that begins a list would make a heading of the line above.
const UNDECIDED = /^[\s\-=*_+#>`~|:]*(?:\d{1,9}[.)]?)?$/;

export class MarkdownView {
  #element;
  /** The source of the open blocks */
  #source = "";
  /** @type {Tree[]} What is shown for them */
  #shown = [];

  /** @param {Element} element An empty one */
  constructor(element) {
    this.#element = element;
  }

  /** @param {string} text */
  append(text) {
    if (text === "") return;
    this.#source += text;
    this.#draw((lastLine) => !UNDECIDED.test(lastLine));
  }

  finish() {
    this.#draw((lastLine) => lastLine !== "");
  }

  /** @param {(lastLine: string) => boolean} shows Whether a line that has not ended is shown */
  #draw(shows) {
    const lines = this.#source.split(/\r?\n/);
    const blocks = parseBlocks(shows(lines[lines.length - 1]) ? lines : lines.slice(0, -1));
    const trees = blocks.map(renderBlock);
    patch(this.#element, this.#shown, trees);
    this.#shown = trees.slice(-OPEN_BLOCKS);
    this.#source = lines.slice(blocks.at(-OPEN_BLOCKS)?.firstLine ?? 0).join("\n");
  }
}
