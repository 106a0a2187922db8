// What to tell the user about an error: what happened, and what to do.

import { formatTokens } from "./format.js";

/** @import {ApiError} from "./api.js" */
/** @typedef {{title: string, advice: string, requestId: string}} Problem */

/** @type {Record<string, [string, string]>} By the error's code */
const KNOWN = {
  unreachable: ["The server does not answer", "Check that it is running. This page reconnects by itself."],
  cut: ["The answer was cut off", "The connection closed before the end."],
  loading: ["The model is loading", "You can write your message meanwhile."],
  shutting_down: ["The server is stopping", "This page reconnects when it is back."],
  engine_failed: ["The server's engine has failed", "Its log has the cause."],
  queue_full: ["The server is busy", "Its queue is full. Try again in a moment."],
  invalid_api_key: ["The server refused the key", "Enter its API key, then try again."],
};

/**
 * @param {ApiError} error
 * @returns {Problem}
 */
export function describe({ body, requestId }) {
  if (body.n_prompt_tokens && body.n_ctx) {
    const sizes = `It has ${formatTokens(body.n_prompt_tokens)}, and the context holds ${formatTokens(body.n_ctx)}.`;
    return { title: "The chat is too long", advice: `${sizes} Shorten your message, or start a new chat.`, requestId };
  }
  const [title, advice] = KNOWN[body.code ?? ""] ?? ["The request failed", body.message];
  return { title, advice, requestId };
}
