/** Which inputs each output of a resize mixes along one axis, and with which weights. */
import {clamp} from '../../arithmetic';
import {assertAtMost, MOST_ENTRIES} from '../limits';

export interface ResizedAxis {
  readonly from: number;
  readonly to: number;
  /** The output's length before it was rounded to `to`. */
  readonly exactTo: number;
  /** The region of interest, as shares of the input. */
  readonly start: number;
  readonly end: number;
}

/** What a cubic needs for the longest axis. */
const MOST_WEIGHTS = 4 * MOST_ENTRIES;

type Locate = (index: number, axis: ResizedAxis) => number;

const halfPixel: Locate = (index, {from, exactTo}) => (index + 0.5) * from / exactTo - 0.5;

/** Where an output lies in the input. */
export const TRANSFORMS = {
  half_pixel: halfPixel,
  half_pixel_symmetric: (index, axis) => axis.from / 2 * (1 - axis.to / axis.exactTo) + halfPixel(index, axis),
  pytorch_half_pixel: (index, axis) => axis.to > 1 ? halfPixel(index, axis) : 0,
  align_corners: (index, {from, to, exactTo}) => to > 1 ? index * (from - 1) / (exactTo - 1) : 0,
  asymmetric: (index, {from, exactTo}) => index * from / exactTo,
  tf_half_pixel_for_nn: (index, axis) => halfPixel(index, axis) + 0.5,
  tf_crop_and_resize: (index, {from, to, exactTo, start, end}) =>
      to > 1 ? start * (from - 1) + index * (end - start) * (from - 1) / (exactTo - 1) : (start + end) * (from - 1) / 2,
} satisfies Record<string, Locate>;

export const ROUNDINGS = {
  round_prefer_floor: (position: number) => Math.ceil(position - 0.5),
  round_prefer_ceil: (position: number) => Math.floor(position + 0.5),
  floor: Math.floor,
  ceil: Math.ceil,
};

export interface Sampling {
  readonly mode: 'nearest'|'linear'|'cubic';
  readonly transform: keyof typeof TRANSFORMS;
  /** Null before opset 11, which rounds up when it shrinks and down when it grows. */
  readonly rounding: keyof typeof ROUNDINGS|null;
  readonly cubicCoefficient: number;
  readonly excludesOutside: boolean;
  readonly antialias: boolean;
}

/** Each list has a row for each tap, with an entry for each output. */
export interface Taps {
  readonly indices: Int32Array;
  readonly weights: Float32Array;
}

/** A scale such as 0.6 is a little off as a float32, which must not move a position across a tie. */
export function positionsOf(axis: ResizedAxis, {transform}: Sampling): Float64Array {
  assertAtMost(axis.to, MOST_ENTRIES, 'positions along one axis');
  return new Float64Array(axis.to).map((_, index) => {
    const position = TRANSFORMS[transform](index, axis);
    const half = Math.round(2 * position) / 2;
    return Math.abs(position - half) <= 2 ** -24 * (Math.abs(half) + 0.5) ? half : position;
  });
}

export function nearestIndices(axis: ResizedAxis, sampling: Sampling): Int32Array {
  const round = ROUNDINGS[sampling.rounding ?? (axis.exactTo < axis.from ? 'ceil' : 'floor')];
  return new Int32Array(positionsOf(axis, sampling).map(position => clamp(round(position), 0, axis.from - 1)));
}

function cubic(distance: number, a: number): number {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance ** 2 + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

export function interpolationTaps(axis: ResizedAxis, sampling: Sampling): Taps {
  const {mode, cubicCoefficient, excludesOutside, antialias} = sampling;
  const stretch = antialias ? Math.max(1, axis.from / axis.exactTo) : 1;
  const radius = Math.ceil((mode === 'linear' ? 1 : 2) * stretch);
  const weightAt = (distance: number): number => mode === 'linear' ? Math.max(0, 1 - distance) : cubic(distance, cubicCoefficient);
  const count = 2 * radius * axis.to;
  assertAtMost(count, MOST_WEIGHTS, 'weights along one axis');
  const [indices, weights, shares] = [new Int32Array(count), new Float32Array(count), new Float64Array(2 * radius)];
  positionsOf(axis, sampling).forEach((position, output) => {
    const first = Math.floor(position) - radius + 1;
    let total = 0;
    for (let tap = 0; tap < shares.length; tap++) {
      const source = first + tap;
      indices[tap * axis.to + output] = clamp(source, 0, axis.from - 1);
      total += shares[tap] = excludesOutside && (source < 0 || source >= axis.from) ? 0 : weightAt(Math.abs(source - position) / stretch);
    }
    for (let tap = 0; tap < shares.length; tap++) weights[tap * axis.to + output] = shares[tap] / (total || 1);
  });
  return {indices, weights};
}
