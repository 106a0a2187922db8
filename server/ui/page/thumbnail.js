// A picture in small, for the message box and for a turn.

import { find, instantiate, part, showText } from "./dom.js";
import { decodePicture, paint } from "./picture.js";

/** @import {Picture} from "./picture.js" */

const SIDE_PX = 640;

/**
 * @param {Picture} picture
 * @param {() => void} [onRemove] Gives it a button for that
 */
export function thumbnail({ name, url }, onRemove) {
  const element = instantiate("#picture-template");
  const canvas = find("canvas", HTMLCanvasElement, element);
  const remove = part("button", element);
  element.title = name;
  canvas.ariaLabel = name;
  remove.ariaLabel = `Remove ${name}`;
  if (onRemove) remove.addEventListener("click", onRemove);
  else remove.remove();

  /** @param {string} text */
  const showInstead = (text) => {
    canvas.remove();
    showText(part(".note", element), text);
  };
  if (url === null) showInstead(`The browser had no room to keep ${name}, so the model no longer sees it.`);
  else draw(canvas, url).catch(() => showInstead(name));
  return element;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {string} url
 */
async function draw(canvas, url) {
  const bitmap = await decodePicture(url);
  paint(canvas, bitmap, SIDE_PX);
  bitmap.close();
}
