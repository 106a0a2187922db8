// The turns in the browser's storage, which holds a few megabytes. Pictures give way to text.

import { Stored } from "./storage.js";

/** @import {Turn} from "./turn.js" */

/** In characters of all pictures' URLs. Each is tried in turn; the first leaves room for the key. */
const PICTURE_BUDGETS = [4_000_000, 2_000_000, 500_000, 0];

/** @type {Stored<Turn[]>} */
const stored = new Stored("sessionStorage", "chat");

/** @returns {Turn[]} */
export function loadTurns() {
  // A tab may have been opened on a version of the page without pictures.
  return (stored.read() ?? []).map((turn) => ({ ...turn, pictures: turn.pictures ?? [] }));
}

/** @param {Turn[]} turns */
export function saveTurns(turns) {
  for (const budget of PICTURE_BUDGETS) if (stored.write(withinBudget(turns, budget))) return;
}

/**
 * The latest turns' pictures have the first claim.
 * @param {Turn[]} turns
 * @param {number} budget
 */
function withinBudget(turns, budget) {
  let left = budget;
  /** @param {Turn["pictures"][number]} picture */
  const keep = ({ name, url }) => {
    if (url === null || url.length > left) return { name, url: null };
    left -= url.length;
    return { name, url };
  };
  return [...turns]
    .reverse()
    .map((turn) => ({ ...turn, pictures: turn.pictures.map(keep) }))
    .reverse();
}
