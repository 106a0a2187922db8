// Numbers, as the page writes them.

/** @param {number} value */
export function formatNumber(value) {
  return value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });
}

/** @param {number} count */
export function formatTokens(count) {
  return `${formatNumber(count)} ${count === 1 ? "token" : "tokens"}`;
}

/** @param {number} milliseconds */
export function formatDuration(milliseconds) {
  return milliseconds < 1000 ? `${Math.round(milliseconds)} ms` : `${formatNumber(milliseconds / 1000)} s`;
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  return bytes < 2 ** 30 ? `${formatNumber(bytes / 2 ** 20)} MiB` : `${formatNumber(bytes / 2 ** 30)} GiB`;
}

/** @param {number} share From 0 to 1 */
export function formatShare(share) {
  return share > 0 && share < 0.01 ? "<1%" : `${Math.round(share * 100)}%`;
}
