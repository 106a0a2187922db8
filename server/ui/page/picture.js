// From a file to a picture that the server takes: a JPEG or a PNG, in a data: URL.

/**
 * @typedef {object} Picture
 * @property {string} name
 * @property {string | null} url Null after a reload, if the browser had no room to keep it
 */

// Every request carries all of a chat's pictures, and the server's limit on a body is 16 MiB by default.
const MOST_BYTES = 2 * 2 ** 20;
const MOST_PIXELS = 2 ** 26; // the server's
const REDRAWN_SIDE_PX = 2560;
const JPEG_QUALITY = 0.9;

const SIGNATURES = { "image/jpeg": [0xff, 0xd8, 0xff], "image/png": [0x89, 0x50, 0x4e, 0x47] };

/**
 * Rejects if the browser cannot decode the file.
 * @param {File} file
 * @returns {Promise<Picture>}
 */
export async function readPicture(file) {
  const bitmap = await createImageBitmap(file);
  try {
    const type = await typeTakenByServer(file);
    const fits = file.size <= MOST_BYTES && bitmap.width * bitmap.height <= MOST_PIXELS;
    return { name: file.name, url: await urlOf(type && fits ? new Blob([file], { type }) : await redraw(bitmap)) };
  } finally {
    bitmap.close();
  }
}

/**
 * Not by fetch() or an <img>, for which the security policy would have to allow data: URLs.
 * @param {string} url Of a Picture
 */
export async function decodePicture(url) {
  const text = atob(url.slice(url.indexOf(",") + 1));
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  return createImageBitmap(new Blob([bytes]));
}

/**
 * Gives the canvas the picture's shape, and lays the picture over white, as the server does.
 * @param {HTMLCanvasElement} canvas
 * @param {ImageBitmap} bitmap
 * @param {number} longestSide In pixels; a smaller picture keeps its size
 */
export function paint(canvas, bitmap, longestSide) {
  const scale = Math.min(1, longestSide / Math.max(bitmap.width, bitmap.height));
  canvas.width = Math.max(1, Math.round(bitmap.width * scale));
  canvas.height = Math.max(1, Math.round(bitmap.height * scale));
  const context = canvas.getContext("2d");
  if (!context) throw new Error("the browser has no canvas to draw on");
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
}

/** @param {File} file Its own type follows its name, which is often wrong */
async function typeTakenByServer(file) {
  const head = new Uint8Array(await file.slice(0, 4).arrayBuffer());
  return Object.entries(SIGNATURES).find(([, bytes]) => bytes.every((byte, index) => byte === head[index]))?.[0];
}

/** @param {ImageBitmap} bitmap */
async function redraw(bitmap) {
  const canvas = document.createElement("canvas");
  paint(canvas, bitmap, REDRAWN_SIDE_PX);
  const lossless = await encode(canvas, "image/png");
  return lossless.size <= MOST_BYTES ? lossless : encode(canvas, "image/jpeg");
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {string} type
 * @returns {Promise<Blob>}
 */
function encode(canvas, type) {
  return new Promise((resolve, reject) => {
    canvas.toBlob((blob) => (blob ? resolve(blob) : reject(new Error(`no ${type} was made`))), type, JPEG_QUALITY);
  });
}

/**
 * @param {Blob} blob
 * @returns {Promise<string>}
 */
function urlOf(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(String(reader.result)));
    reader.addEventListener("error", () => reject(reader.error));
    reader.readAsDataURL(blob);
  });
}
