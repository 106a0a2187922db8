// Pairs runs of *, _ and ~ by CommonMark's rules.

import { branch } from "./tree.js";

/** @import {Tree} from "./tree.js" */
/** @typedef {{mark: string, length: number, opens: boolean, closes: boolean}} Run */
/** @typedef {Run & {unused: number, index: number}} Opener */

// These two bound both the search for a partner and the depth of the tree.
const MAX_OPENERS = 24;
const MAX_RUN = 6;

/** @param {string} character Empty at either end of the text */
const isSpace = (character) => character.trim() === "";
/** @param {string} character */
const isPunctuation = (character) => /[\p{P}\p{S}]/u.test(character);

/**
 * Decides by its neighbours what a run of marks can do.
 * @param {string} before
 * @param {string} marks
 * @param {string} after
 * @returns {Run | string}
 */
export function classifyRun(before, marks, after) {
  const [mark, length] = [marks[0], marks.length];
  if (length > MAX_RUN || (mark === "~" && length !== 2)) return marks;
  const left = !isSpace(after) && (!isPunctuation(after) || isSpace(before) || isPunctuation(before));
  const right = !isSpace(before) && (!isPunctuation(before) || isSpace(after) || isPunctuation(after));
  if (mark !== "_") return { mark, length, opens: left, closes: right };
  // An underscore within a word is a part of it.
  const opens = left && (!right || isPunctuation(before));
  return { mark, length, opens, closes: right && (!left || isPunctuation(after)) };
}

/**
 * @param {Run} opener
 * @param {Run} closer
 */
function arePartners(opener, closer) {
  if (opener.mark !== closer.mark) return false;
  // The "rule of three", by which *a**b**c* nests.
  const ambiguous = opener.closes || closer.opens;
  return !ambiguous || (opener.length + closer.length) % 3 !== 0 || opener.length % 3 === 0;
}

/**
 * @param {(Tree | Run)[]} pieces
 * @returns {Tree[]} In which a run without a partner is text
 */
export function pairEmphasis(pieces) {
  /** @type {Tree[]} */
  const trees = [];
  /** @type {Opener[]} */
  const openers = [];
  for (const piece of pieces) {
    if (typeof piece === "string" || "tag" in piece) {
      trees.push(piece);
      continue;
    }
    let unused = piece.length;
    while (piece.closes && unused > 0) {
      const found = openers.findLastIndex((opener) => arePartners(opener, piece));
      if (found < 0) break;
      const opener = openers[found];
      const used = Math.min(2, unused, opener.unused);
      unused -= used;
      opener.unused -= used;
      openers.length = opener.unused > 0 ? found + 1 : found;
      trees[opener.index] = piece.mark.repeat(opener.unused);
      const tag = piece.mark === "~" ? "s" : used === 2 ? "strong" : "em";
      trees.push(branch(tag, joinTexts(trees.splice(opener.index + 1))));
    }
    if (piece.opens && unused > 0) openers.push({ ...piece, unused, index: trees.length });
    if (openers.length > MAX_OPENERS) openers.shift();
    trees.push(piece.mark.repeat(unused));
  }
  return joinTexts(trees);
}

/** @param {Tree[]} trees */
function joinTexts(trees) {
  /** @type {Tree[]} */
  const joined = [];
  for (const tree of trees) {
    const last = joined.at(-1);
    if (typeof tree === "string" && typeof last === "string") joined[joined.length - 1] = last + tree;
    else if (tree !== "") joined.push(tree);
  }
  return joined;
}
