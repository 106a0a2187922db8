// The markup of each kind of block.

import { cellsOf } from "./markdown-blocks.js";
import { parseInline } from "./markdown-inline.js";
import { branch } from "./tree.js";

/** @import {Block} from "./markdown-blocks.js" */
/** @import {Branch} from "./tree.js" */

// Short rows are filled up, so without a limit a little text could ask for millions of cells.
const MAX_COLUMNS = 64;

/**
 * @param {Block} block
 * @returns {Branch}
 */
export function renderBlock(block) {
  switch (block.kind) {
    case "paragraph":
      return branch("p", inlineOf(block));
    case "heading":
      return branch(`h${block.marker.length}`, inlineOf(block));
    case "fence":
      return renderCode(block.lines, block.language);
    case "indented":
      return renderCode(block.lines.slice(0, block.lastLine - block.firstLine + 1), "");
    case "list":
      return renderList(block);
    case "table":
      return renderTable(block.lines);
    case "rule":
      return branch("hr");
    default:
      return branch("blockquote", block.children.map(renderBlock));
  }
}

/** @param {Block} block */
function inlineOf(block) {
  return parseInline(block.lines.join("\n").trim());
}

/**
 * @param {string[]} lines
 * @param {string} language
 */
function renderCode(lines, language) {
  const copy = branch("button", ["Copy code"], { type: "button", class: "quiet", "data-action": "copy-code" });
  const caption = branch("figcaption", [branch("span", [language]), copy]);
  return branch("figure", [caption, branch("pre", [branch("code", [lines.join("\n")])])]);
}

/** @param {Block[]} blocks */
function haveGaps(blocks) {
  return blocks.some((block, index) => index > 0 && block.firstLine > blocks[index - 1].lastLine + 1);
}

/** @param {Block} list */
function renderList({ children, marker }) {
  const loose = haveGaps(children) || children.some((item) => haveGaps(item.children));
  /** @param {Block} block */
  const renderPart = (block) => (block.kind === "paragraph" && !loose ? inlineOf(block) : renderBlock(block));
  const items = children.map((item) => branch("li", item.children.flatMap(renderPart)));
  const start = Number.parseInt(marker, 10);
  return Number.isNaN(start) ? branch("ul", items) : branch("ol", items, { start: String(start) });
}

/** @param {string} dashes */
function alignmentOf(dashes) {
  if (!dashes.endsWith(":")) return "left";
  return dashes.startsWith(":") ? "center" : "right";
}

/** @param {string[]} lines */
function renderTable(lines) {
  const [header, dashes, ...body] = lines.map(cellsOf);
  if (header.length > MAX_COLUMNS) return renderCode(lines, "");
  const columns = dashes.map((cell) => ({ class: alignmentOf(cell) }));
  /**
   * @param {string} tag
   * @param {string[]} cells
   */
  const row = (tag, cells) => {
    const filled = columns.map((attributes, index) => branch(tag, parseInline(cells[index] ?? ""), attributes));
    return branch("tr", filled);
  };
  const rows = body.map((cells) => row("td", cells));
  return branch("table", [branch("thead", [row("th", header)]), branch("tbody", rows)]);
}
