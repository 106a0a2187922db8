// Markdown's block structure. As in CommonMark, each line continues some of the open blocks and may open new ones.

/**
 * @typedef {object} Block
 * @property {"root" | "quote" | "list" | "item" | "paragraph" | "heading" | "fence" | "indented" | "table" | "rule"} kind
 * @property {number} firstLine
 * @property {number} lastLine The last that is not blank
 * @property {Block[]} children
 * @property {string[]} lines
 * @property {string} marker What opened a list, an item, a heading or a fence
 * @property {number} indent Of an item's content, or of a fence
 * @property {string} language Of a fence
 */

// Deeper markers stay text, which bounds the work for a line and the depth of the tree.
const MAX_DEPTH = 32;
const TAB = 4;

const QUOTE = /^ {0,3}> ?/;
const ITEM = /^ {0,3}([-+*]|\d{1,9}[.)])(?=[ \t]|$)/;
const HEADING = /^(#{1,6})(?:[ \t]|$)/;
const FENCE = /^(?:(`{3,})([^`]*)$|(~{3,})(.*))/s;
const UNDERLINE = /^(?:=+|-+)$/;
const RULE = /^(?:-{3,}|\*{3,}|_{3,})$/;
const ALIGNMENT = /^:?-+:?$/;

/**
 * @param {string[]} lines
 * @returns {Block[]}
 */
export function parseBlocks(lines) {
  const parser = new BlockParser();
  for (const line of lines) parser.read(line);
  return parser.root.children;
}

/** @param {string} row A line of a table */
export function cellsOf(row) {
  const cells = row.trim().split(/(?<!\\)\|/);
  if (cells[0] === "") cells.shift();
  if (cells.at(-1) === "") cells.pop();
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/** @param {string} line */
function indentOf(line) {
  let columns = 0;
  for (const character of line) {
    if (character === " ") columns++;
    else if (character === "\t") columns += TAB - (columns % TAB);
    else break;
  }
  return columns;
}

/**
 * @param {string} line
 * @param {number} columns
 */
function unindent(line, columns) {
  let [index, column] = [0, 0];
  for (; column < columns && (line[index] === " " || line[index] === "\t"); index++) {
    column += line[index] === " " ? 1 : TAB - (column % TAB);
  }
  return " ".repeat(Math.max(0, column - columns)) + line.slice(index);
}

/** @param {string} text What follows a heading's opening hashes */
function withoutClosingHashes(text) {
  const words = text.trim().split(" ");
  if (/^#+$/.test(words[words.length - 1])) words.pop();
  return words.join(" ");
}

/**
 * @param {string} header
 * @param {string} alignments
 */
function beginTable(header, alignments) {
  if (!header.includes("|") || ITEM.test(alignments)) return false;
  const cells = cellsOf(alignments);
  return cells.length > 0 && cells.every((cell) => ALIGNMENT.test(cell)) && cells.length === cellsOf(header).length;
}

/**
 * @param {Block["kind"]} kind
 * @param {number} line
 * @returns {Block}
 */
function emptyBlock(kind, line) {
  return { kind, firstLine: line, lastLine: line, children: [], lines: [], marker: "", indent: 0, language: "" };
}

class BlockParser {
  root = emptyBlock("root", 0);
  /** From the root to the innermost block that can take more lines */
  #open = [this.root];
  /** How many of those the current line belongs to */
  #continued = 1;
  #number = -1;
  /** The current line, less the markers that have been read */
  #rest = "";

  /** @param {string} line */
  read(line) {
    this.#number++;
    this.#rest = line;
    this.#continued = 1;
    while (this.#continued < this.#open.length && this.#continues(this.#open[this.#continued])) this.#continued++;

    if (this.#current.kind === "fence") this.#readFenced();
    else if (this.#current.kind === "indented") this.#current.lines.push(this.#rest);
    else {
      while (this.#continued < MAX_DEPTH && (this.#openQuote() || this.#openItem()));
      if (this.#rest.trim() !== "" && !this.#readLeaf()) this.#readText();
    }
    this.#open.length = this.#continued;
    this.#noteLastLine();
  }

  get #current() {
    return this.#open[this.#continued - 1];
  }

  get #innermost() {
    return this.#open[this.#open.length - 1];
  }

  /** A line that is blank within a quote is not blank to the blocks around the quote. */
  #noteLastLine() {
    let filled = this.#rest.trim() !== "";
    for (const block of this.#open.toReversed()) {
      filled ||= block.kind === "quote" || block.firstLine === this.#number;
      if (filled) block.lastLine = this.#number;
    }
  }

  /** @param {Block} block */
  #continues(block) {
    const blank = this.#rest.trim() === "";
    switch (block.kind) {
      case "quote":
        return this.#skip(QUOTE);
      case "item":
        return !(blank && block.children.length === 0) && this.#skipIndent(block, blank);
      case "indented":
        return this.#skipIndent(block, blank);
      case "list":
      case "fence":
        return true;
      case "paragraph":
      case "table":
        return !blank;
      default:
        return false;
    }
  }

  /** @param {RegExp} marker */
  #skip(marker) {
    const match = marker.exec(this.#rest);
    if (match) this.#rest = this.#rest.slice(match[0].length);
    return match !== null;
  }

  /**
   * @param {Block} block
   * @param {boolean} blank
   */
  #skipIndent(block, blank) {
    if (!blank && indentOf(this.#rest) < block.indent) return false;
    this.#rest = unindent(this.#rest, block.indent);
    return true;
  }

  /**
   * Closes what cannot hold the new block.
   * @param {Block["kind"]} kind
   * @param {Partial<Block>} details
   */
  #add(kind, details = {}) {
    const holders = kind === "item" ? ["list"] : ["root", "quote", "item"];
    while (!holders.includes(this.#current.kind)) this.#continued--;
    const block = Object.assign(emptyBlock(kind, this.#number), details);
    this.#current.children.push(block);
    this.#open.length = this.#continued++;
    this.#open.push(block);
  }

  #isRule() {
    return indentOf(this.#rest) < TAB && RULE.test(this.#rest.replace(/[ \t]/g, ""));
  }

  #openQuote() {
    if (!this.#skip(QUOTE)) return false;
    this.#add("quote");
    return true;
  }

  #openItem() {
    const match = ITEM.exec(this.#rest);
    if (!match || this.#isRule()) return false;
    const [{ length }, marker] = match;
    const content = " ".repeat(length) + this.#rest.slice(length);
    const empty = content.trim() === "";
    // A sentence may wrap before a year or a dash.
    if (this.#current.kind === "paragraph" && (empty || !/^(?:\D|1\D)/.test(marker))) return false;

    const indent = empty || indentOf(content) > length + TAB ? length + 1 : indentOf(content);
    if (this.#current.kind !== "list" || this.#current.marker.at(-1) !== marker.at(-1)) this.#add("list", { marker });
    this.#add("item", { indent });
    this.#rest = unindent(content, indent);
    return true;
  }

  #readFenced() {
    const fence = this.#current;
    const text = this.#rest.trim();
    const closes = indentOf(this.#rest) < TAB && text.startsWith(fence.marker) && /^(?:`+|~+)$/.test(text);
    if (closes) {
      fence.lastLine = this.#number;
      this.#continued--;
    } else fence.lines.push(unindent(this.#rest, fence.indent));
  }

  /** @returns {boolean} Whether the line is more than text */
  #readLeaf() {
    const indent = indentOf(this.#rest);
    if (indent >= TAB) {
      if (this.#innermost.kind === "paragraph") return false;
      this.#add("indented", { indent: TAB, lines: [unindent(this.#rest, TAB)] });
      return true;
    }
    const text = this.#rest.trim();
    if (this.#current.kind === "paragraph" && this.#convertParagraph(text)) return true;

    const [heading, fence] = [HEADING.exec(text), FENCE.exec(text)];
    if (heading) {
      this.#add("heading", { marker: heading[1], lines: [withoutClosingHashes(text.slice(heading[0].length))] });
    } else if (fence) {
      const [language] = (fence[2] ?? fence[4]).trim().split(/\s/, 1);
      this.#add("fence", { marker: fence[1] ?? fence[3], indent, language });
    } else if (this.#isRule()) this.#add("rule");
    else return false;
    return true;
  }

  /** @param {string} text A line that may make a heading or a table of what is above it */
  #convertParagraph(text) {
    const paragraph = this.#current;
    const header = paragraph.lines[paragraph.lines.length - 1];
    if (beginTable(header, text)) {
      paragraph.lines.pop();
      paragraph.lastLine--;
      if (paragraph.lines.length === 0) this.#open[this.#continued - 2].children.pop();
      this.#add("table", { firstLine: this.#number - 1, lines: [header, text] });
      return true;
    }
    if (!UNDERLINE.test(text)) return false;
    paragraph.kind = "heading";
    paragraph.marker = text[0] === "=" ? "#" : "##";
    return true;
  }

  #readText() {
    // A paragraph goes on even where the line lacks the markers of the blocks around it.
    if (this.#innermost.kind === "paragraph") this.#continued = this.#open.length;
    else if (this.#current.kind !== "table") this.#add("paragraph");
    this.#current.lines.push(this.#rest.trimStart());
  }
}
