// The Markdown within a block: code, links, emphasis and line breaks. It reads the text once, from left to right.

import { classifyRun, pairEmphasis } from "./markdown-emphasis.js";
import { branch, textOf } from "./tree.js";

/** @import {Run} from "./markdown-emphasis.js" */
/** @import {Tree} from "./tree.js" */

const SPECIAL = /[\\`*_~[\]<\n]|!\[|\bhttps?:\/\//g;
const ESCAPE = /\\([!-/:-@[-`{-~])/y;
const MARKS = /\*+|_+|~+/y;
const BACKTICKS = /`+/y;
const AUTOLINK = /<((?:https?|mailto):[^\s<>]+)>/iy;
const BARE_URL = /https?:\/\/(?:[^\s<>()[\]`"\u3000-\u303f\uff00-\uffef]|\([^\s<>()]*\)){1,4096}/y;
const LINK_TARGET = /\]\(\s*(?:<([^<>\n]+)>|((?:[^\s()\\]|\\.|\([^\s()\\]*\)){1,4096}))(?:\s+"[^"]*")?\s*\)/y;
const SAFE_PROTOCOLS = ["http:", "https:", "mailto:"];

/**
 * @param {string} text
 * @returns {Tree[]}
 */
export function parseInline(text) {
  return new InlineParser(text).parse();
}

/**
 * @param {string} target
 * @param {Tree[]} label
 * @returns {Tree | null} Null for a relative address, or one that could run code
 */
function link(target, label) {
  if (!URL.canParse(target)) return null;
  const { protocol, href } = new URL(target);
  if (!SAFE_PROTOCOLS.includes(protocol)) return null;
  // The title shows where a link leads, whatever its label claims.
  return branch("a", label, { href, title: href, target: "_blank", rel: "noopener noreferrer" });
}

/** @param {Tree | Run} piece */
function withoutLink(piece) {
  return typeof piece !== "string" && "tag" in piece && piece.tag === "a" ? textOf(piece) : piece;
}

class InlineParser {
  #text;
  #position = 0;
  /** @type {(Tree | Run)[]} */
  #pieces = [];
  /** @type {number[]} The pieces that may yet turn out to open a link */
  #brackets = [];
  /** @type {Map<number, number>} Where the last run of so many backticks is, which spares searches that would fail */
  #lastBackticks = new Map();

  /** @param {string} text */
  constructor(text) {
    this.#text = text;
    for (const run of text.matchAll(/`+/g)) this.#lastBackticks.set(run[0].length, run.index);
  }

  parse() {
    while (this.#position < this.#text.length) {
      const special = this.#match(SPECIAL);
      const plain = this.#take((special?.index ?? this.#text.length) - this.#position);
      this.#pieces.push(special?.[0] === "\n" ? plain.trimEnd() : plain);
      if (special) this.#pieces.push(this.#readSpecial(special[0]) ?? this.#take(special[0].length));
    }
    return pairEmphasis(this.#pieces);
  }

  /** @param {RegExp} pattern */
  #match(pattern) {
    pattern.lastIndex = this.#position;
    return pattern.exec(this.#text);
  }

  /** @param {number} length */
  #take(length) {
    this.#position += length;
    return this.#text.slice(this.#position - length, this.#position);
  }

  /** @param {RegExp} pattern */
  #takeMatch(pattern) {
    return this.#take(this.#match(pattern)?.[0].length ?? 0);
  }

  /**
   * @param {string} special
   * @returns {Tree | Run | null} Null leaves it as text
   */
  #readSpecial(special) {
    switch (special) {
      case "\n":
        this.#take(1);
        return branch("br");
      case "\\":
        return this.#readEscape();
      case "`":
        return this.#readCode();
      case "*":
      case "_":
      case "~":
        return this.#readRun();
      case "[":
      case "![":
        this.#brackets.push(this.#pieces.length);
        return null;
      case "]":
        return this.#closeLink();
      case "<":
        return this.#readAutolink();
      default:
        return this.#readBareUrl();
    }
  }

  #readEscape() {
    if (this.#text[this.#position + 1] !== "\n") return this.#takeMatch(ESCAPE).at(1) ?? null;
    this.#take(2);
    return branch("br");
  }

  #readCode() {
    const fence = this.#takeMatch(BACKTICKS);
    if ((this.#lastBackticks.get(fence.length) ?? -1) < this.#position) return fence;
    let code = "";
    for (;;) {
      code += this.#take(this.#text.indexOf("`", this.#position) - this.#position);
      const run = this.#takeMatch(BACKTICKS);
      if (run === fence) break;
      code += run;
    }
    code = code.replaceAll("\n", " ");
    const padded = code.startsWith(" ") && code.endsWith(" ") && code.trim() !== "";
    return branch("code", [padded ? code.slice(1, -1) : code]);
  }

  #readRun() {
    // Two code units on either side, as a character may take both.
    const before = [...this.#text.slice(Math.max(0, this.#position - 2), this.#position)].at(-1) ?? "";
    const marks = this.#takeMatch(MARKS);
    const [after = ""] = this.#text.slice(this.#position, this.#position + 2);
    return classifyRun(before, marks, after);
  }

  /** An image becomes a link too: loading it would tell another site what the model put in its address. */
  #closeLink() {
    const opening = this.#brackets.pop();
    if (opening === undefined) return null;
    const match = this.#match(LINK_TARGET);
    if (!match) return null;
    const target = (match[1] ?? match[2]).replace(new RegExp(ESCAPE, "g"), "$1");
    if (!link(target, [])) return null;
    this.#take(match[0].length);
    this.#brackets = [];
    const label = pairEmphasis(this.#pieces.splice(opening).slice(1).map(withoutLink));
    return link(target, label.length > 0 ? label : [target]);
  }

  #readAutolink() {
    const match = this.#match(AUTOLINK);
    const tree = match && link(match[1], [match[1]]);
    if (tree) this.#take(match[0].length);
    return tree;
  }

  #readBareUrl() {
    const match = this.#match(BARE_URL);
    if (!match) return null;
    let length = match[0].length;
    while (".,;:!?'*_~".includes(match[0][length - 1])) length--;
    const url = this.#take(length);
    return link(url, [url]) ?? url;
  }
}
