// A question and its answer, as data.

/** @import {Chunk, Timings} from "./api.js" */
/** @import {Problem} from "./problems.js" */

/**
 * @typedef {object} Turn
 * @property {string} question
 * @property {string} reasoning
 * @property {string} content
 * @property {Timings | null} timings
 * @property {string | null} finishReason Null if the server did not get to the end
 * @property {Problem | null} problem
 */

/**
 * @param {string} question
 * @returns {Turn}
 */
export function newTurn(question) {
  return { question, reasoning: "", content: "", timings: null, finishReason: null, problem: null };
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
 * An earlier turn that failed without an answer is left out whole: many templates insist that the roles alternate.
 * @param {string} systemPrompt
 * @param {Turn[]} earlier
 * @param {string} question
 */
export function messagesFor(systemPrompt, earlier, question) {
  const history = earlier
    .filter((turn) => turn.content !== "" || !turn.problem)
    .flatMap((turn) => [
      { role: "user", content: turn.question },
      { role: "assistant", content: turn.content },
    ]);
  const system = systemPrompt ? [{ role: "system", content: systemPrompt }] : [];
  return [...system, ...history, { role: "user", content: question }];
}
