/** Draws a source and a skeleton on a square canvas. */
import {byId} from './dom.js';

const MODEL_SIDE = 192;
const LEAST_SCORE = 0.3;
/** Pairs of MoveNet's joints: the face, the arms, the trunk and the legs. */
const BONES = [[0, 1], [0, 2], [1, 3], [2, 4], [5, 7], [7, 9], [6, 8], [8, 10], [5, 6], [5, 11], [6, 12], [11, 12], [11, 13], [13, 15],
  [12, 14], [14, 16]];

const stage = byId('stage').getContext('2d');
const {width: side} = stage.canvas;
/** The frame that the model is working on, which is shown only with its joints. */
const held = new OffscreenCanvas(side, side).getContext('2d', {alpha: false});
const small = new OffscreenCanvas(MODEL_SIDE, MODEL_SIDE).getContext('2d', {willReadFrequently: true});

/** Holds the source's current frame, whole and centred, and gives it as the model's input. */
export function holdFrame({image, size, isMirrored}) {
  const [width, height] = size().map(length => length * side / Math.max(...size()));
  held.reset();
  held.imageSmoothingQuality = 'high';
  held.setTransform(isMirrored ? -1 : 1, 0, 0, 1, side / 2, side / 2);
  // Transparent parts would be black, and hide what is drawn in black.
  held.fillStyle = '#fff';
  held.fillRect(-width / 2, -height / 2, width, height);
  held.drawImage(image, -width / 2, -height / 2, width, height);
  small.imageSmoothingQuality = 'medium';
  small.drawImage(held.canvas, 0, 0, MODEL_SIDE, MODEL_SIDE);
  return small.getImageData(0, 0, MODEL_SIDE, MODEL_SIDE);
}

/** Shows the held frame, and gives the number of joints that are sure enough to draw. */
export function showFrame(joints = []) {
  const points = Array.from({length: joints.length / 3}, (_, i) =>
    joints[3 * i + 2] >= LEAST_SCORE ? [joints[3 * i + 1] * side, joints[3 * i] * side] : undefined);
  const found = points.filter(Boolean);
  const [bones, dots] = [new Path2D(), new Path2D()];
  for (const [from, to] of BONES.filter(bone => bone.every(joint => points[joint]))) {
    bones.moveTo(...points[from]);
    bones.lineTo(...points[to]);
  }
  for (const [x, y] of found) dots.roundRect(x - 6, y - 6, 12, 12, 6);
  stage.drawImage(held.canvas, 0, 0);
  // A dark edge keeps the lines clear on any picture.
  for (const [lineWidth, strokeStyle] of [[9, '#042f2e'], [5, '#2dd4bf']]) {
    Object.assign(stage, {lineWidth, strokeStyle, lineCap: 'round'}).stroke(bones);
  }
  Object.assign(stage, {lineWidth: 2, strokeStyle: '#042f2e', fillStyle: '#fff'}).fill(dots);
  stage.stroke(dots);
  return found.length;
}
