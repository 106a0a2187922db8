// The server's routes. Addresses are relative, so that the page works behind a proxy's path prefix.

import { readEvents } from "./event-stream.js";
import { keyHeaders } from "./key.js";

/**
 * @typedef {object} Device
 * @property {string} name
 * @property {"layers" | "rows" | "streaming" | "experts" | "drafts" | "images"} role
 * @property {number} layers
 * @property {boolean} output_layer
 * @property {number} row_share
 * @property {number} weight_bytes
 * @property {number} cache_bytes
 */

/**
 * @typedef {object} Props
 * @property {{n_ctx: number, params: Record<string, number>}} default_generation_settings
 * @property {string} model_alias
 * @property {{vision: boolean}} modalities
 * @property {string} chat_template
 * @property {string} build_info
 * @property {boolean} endpoint_slots
 * @property {Device[]} devices
 * @property {string | null} gpu_missing
 */

/**
 * @typedef {object} Load
 * @property {string} instance
 * @property {number} running
 * @property {number} queued
 * @property {number} slots
 * @property {number} prompt_tokens
 * @property {number} cached_tokens
 * @property {number} generated_tokens
 * @property {{total: number, held: number, cached: number, free: number}} pages
 */

/** @typedef {Record<"cache_n" | "prompt_n" | "prompt_ms" | "predicted_n" | "predicted_per_second", number>} Timings */
/** @typedef {{content?: string | null, reasoning_content?: string}} Delta */
/** @typedef {{choices: {delta: Delta, finish_reason: string | null}[], timings?: Timings}} Chunk */
/** @typedef {{message: string, code?: string | null, n_prompt_tokens?: number, n_ctx?: number}} ErrorBody */

const POLL_TIMEOUT_MS = 10_000;

/** The server's error object, or one with the page's own code `unreachable` or `cut`. */
export class ApiError extends Error {
  /**
   * @param {ErrorBody} body
   * @param {Response} [response]
   */
  constructor(body, response) {
    super(body.message);
    this.body = body;
    this.requestId = response?.headers.get("X-Request-Id") ?? "";
  }

  /** @param {unknown} error */
  static from(error) {
    return error instanceof ApiError ? error : new ApiError({ message: String(error) });
  }
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options) {
  const headers = { ...options.headers, ...keyHeaders() };
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch((error) => {
    throw new ApiError({ code: "unreachable", message: String(error) });
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  // A proxy's errors have other shapes.
  const error = typeof body?.error?.message === "string" ? body.error : { message: `HTTP ${response.status}` };
  throw new ApiError(error, response);
}

/** @param {string} path */
async function get(path) {
  return (await request(path, { signal: AbortSignal.timeout(POLL_TIMEOUT_MS) })).json();
}

/** @returns {Promise<Props>} */
export const getProps = () => get("props");

/** @returns {Promise<Load>} */
export const getLoad = () => get("load");

/**
 * @param {object} fields
 * @param {AbortSignal} signal Closes the connection, which cancels the request in the server
 * @returns {AsyncGenerator<Chunk>}
 */
export async function* streamChat(fields, signal) {
  const response = await request("v1/chat/completions", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...fields, stream: true, timings_per_token: true }),
    signal,
  });
  try {
    for await (const data of response.body ? readEvents(response.body) : []) {
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new ApiError(chunk.error, response);
      yield chunk;
    }
  } catch (error) {
    // A TypeError is how fetch reports a broken connection.
    if (!(error instanceof TypeError)) throw error;
  }
  throw new ApiError({ code: "cut", message: "the stream ended before its last event" }, response);
}
