// A question and its answer, as data.

/** @import {Chunk, Timings} from "./api.js" */
/** @import {Picture} from "./picture.js" */
/** @import {Problem} from "./problems.js" */

/** @typedef {Pick<Turn, "question" | "pictures">} Message What the user sends */

/**
 * @typedef {object} Turn
 * @property {string} question Empty if there are only pictures
 * @property {Picture[]} pictures
 * @property {string} reasoning
 * @property {string} content
 * @property {Timings | null} timings
 * @property {string | null} finishReason Null if the server did not get to the end
 * @property {Problem | null} problem
 */

/**
 * @param {Message} message
 * @returns {Turn}
 */
export function newTurn({ question, pictures }) {
  return { question, pictures, reasoning: "", content: "", timings: null, finishReason: null, problem: null };
}

/**
 * @param {Turn} turn
 * @param {Chunk} chunk
 */
export function addChunk(turn, { choices: [choice], timings }) {
  turn.reasoning += choice?.delta.reasoning_content ?? "";
  turn.content += choice?.delta.content ?? "";
  turn.finishReason = choice?.finish_reason ?? turn.finishReason;
  turn.timings = timings ?? turn.timings;
}

/**
 * Pictures come before the text, as in the models' training.
 * @param {Message} message
 */
function contentOf({ question, pictures }) {
  const parts = pictures.flatMap(({ url }) => (url === null ? [] : [{ type: "image_url", image_url: { url } }]));
  if (parts.length === 0) return question;
  return question === "" ? parts : [...parts, { type: "text", text: question }];
}

/**
 * An earlier turn that failed without an answer is left out whole: many templates insist that the roles alternate.
 * @param {string} systemPrompt
 * @param {Turn[]} earlier
 * @param {Message} message
 */
export function messagesFor(systemPrompt, earlier, message) {
  const history = earlier
    .filter((turn) => turn.content !== "" || !turn.problem)
    .flatMap((turn) => [
      { role: "user", content: contentOf(turn) },
      { role: "assistant", content: turn.content },
    ]);
  const system = systemPrompt ? [{ role: "system", content: systemPrompt }] : [];
  return [...system, ...history, { role: "user", content: contentOf(message) }];
}
