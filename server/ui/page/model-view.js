// What the server runs, and on which devices.

import { instantiate, part, setText } from "./dom.js";
import { formatBytes, formatShare, formatTokens } from "./format.js";

/** @import {Device, Props} from "./api.js" */

/** @param {Props} props */
export function showModel(props) {
  document.title = `${props.model_alias} · vkserve`;
  setText(part("#model"), props.model_alias);
  setText(part("#version"), props.build_info);
  setText(part("#context"), `A chat can hold ${formatTokens(props.default_generation_settings.n_ctx)}.`);
  for (const warning of [part("#welcome .gpu-missing"), part("#placement .gpu-missing")]) {
    warning.hidden = !props.gpu_missing;
    setText(part("p", warning), props.gpu_missing ?? "");
  }
  const layers = props.devices.reduce((sum, device) => sum + (device.role === "layers" ? device.layers : 0), 0);
  part("#placement").hidden = false;
  part("#devices").replaceChildren(...props.devices.map((device) => deviceRow(device, layers)));
}

/**
 * @param {Device} device
 * @param {number} layers Of the whole model
 * @returns {{work: string, share: number}}
 */
function workOf(device, layers) {
  if (device.role === "experts") return { work: "runs experts", share: 0 };
  if (device.role === "drafts") return { work: "runs the draft model", share: 0 };
  if (device.role === "images") return { work: "encodes images", share: 0 };
  if (device.role === "streaming") return { work: "helps the CPU with prompts", share: 0 };
  if (device.role === "rows") return { work: `${formatShare(device.row_share)} of the rows`, share: device.row_share };
  const work = `${device.layers} of ${layers} layers${device.output_layer ? " and the output" : ""}`;
  return { work, share: (device.layers / layers) * device.row_share };
}

/**
 * @param {Device} device
 * @param {number} layers
 */
function deviceRow(device, layers) {
  const row = instantiate("#device-template");
  const { work, share } = workOf(device, layers);
  setText(part(".name", row), device.name);
  setText(part(".work", row), work);
  part(".bar span", row).style.width = `${share * 100}%`;
  const memory = `${formatBytes(device.weight_bytes)} of weights, ${formatBytes(device.cache_bytes)} of cache`;
  setText(part(".memory", row), memory);
  return row;
}
