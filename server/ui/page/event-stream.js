// Server-sent events from a response's body. EventSource cannot send a body or a key.

/**
 * @param {ReadableStream<Uint8Array>} body
 * @returns {AsyncGenerator<string>} The data of each complete event
 */
export async function* readEvents(body) {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let unfinished = "";
  /** @type {string[]} */
  let data = [];
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (unfinished + decoder.decode(read.value, { stream: true })).split(/\r?\n/);
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data:")) data.push(line.replace(/^data: ?/, ""));
      if (line === "" && data.length > 0) {
        yield data.join("\n");
        data = [];
      }
    }
  }
}
