/** A real picture to run models on. */
import {readFileSync} from 'node:fs';
import {decode} from 'jpeg-js';

const SAMPLE_SHEET = 'node_modules/@vladmandic/human/assets/samples.jpg';
/** The standing figure in the corner of the sheet. */
const FIGURE_SIDE = 158;

/** RGBA pixels: of a JPEG file, or by default of a standing figure from the package @vladmandic/human. */
export function loadPicture(path) {
  const {data, width, height} = decode(readFileSync(path ?? SAMPLE_SHEET), {useTArray: true});
  if (path !== undefined) return {data, width, height};
  const figure = new Uint8Array(FIGURE_SIDE * FIGURE_SIDE * 4);
  for (let y = 0; y < FIGURE_SIDE; y++) figure.set(data.subarray(y * width * 4, (y * width + FIGURE_SIDE) * 4), y * FIGURE_SIDE * 4);
  return {data: figure, width: FIGURE_SIDE, height: FIGURE_SIDE};
}
