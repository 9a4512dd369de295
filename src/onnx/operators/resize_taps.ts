/** Which inputs each output of a resize mixes along one axis, and with which weights. */
import {clamp} from '../../arithmetic';
import type {ResizeLine} from '../../loader_kernels';
import {derive, fieldOf} from '../../symbolic/derived';
import type {Dim, Symbolic} from '../../symbolic/dim';

export interface ResizedAxis<D extends Dim = number> {
  readonly from: D;
  readonly to: D;
  /** The output's length before it was rounded to `to`. */
  readonly exactTo: D;
  /** The region of interest, as shares of the input. */
  readonly start: D;
  readonly end: D;
  /** If the lengths came from one. */
  readonly scale?: D;
}

/** Scales that are whole multiples of one over this, such as 0.5 and 1.25, give positions that are exact fractions. */
const SCALE_STEPS = 1024;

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

export function isUnchanged({from, to, exactTo, start, end}: ResizedAxis): boolean {
  return from === to && from === exactTo && start === 0 && end === 1;
}

/** A scale such as 0.6 is a little off as a float32, which must not move a position across a tie. */
export function positionsOf(axis: ResizedAxis, {transform}: Sampling): Float64Array {
  const locate: Locate = isUnchanged(axis) ? index => index : TRANSFORMS[transform];
  return new Float64Array(axis.to).map((_, index) => {
    const position = locate(index, axis);
    const half = Math.round(2 * position) / 2;
    return Math.abs(position - half) <= 2 ** -24 * (Math.abs(half) + 0.5) ? half : position;
  });
}

function roundingOf({from, exactTo}: ResizedAxis, {rounding}: Sampling): keyof typeof ROUNDINGS {
  return rounding ?? (exactTo < from ? 'ceil' : 'floor');
}

export function nearestIndices(axis: ResizedAxis, sampling: Sampling): Int32Array {
  const round = ROUNDINGS[roundingOf(axis, sampling)];
  return new Int32Array(positionsOf(axis, sampling).map(position => clamp(round(position), 0, axis.from - 1)));
}

/** The transforms as fractions, where `to` outputs take the place of `from` inputs. The denominator is even. */
function exactLine(axis: ResizedAxis, {transform}: Sampling, from: number, to: number): ResizeLine {
  if (isUnchanged(axis)) return {step: 2, offset: 0, denominator: 2};
  if (axis.to === 1 && (transform === 'pytorch_half_pixel' || transform === 'align_corners')) return {step: 0, offset: 0, denominator: 2};
  if (transform === 'align_corners') return {step: 2 * (from - 1), offset: 0, denominator: 2 * (to - 1)};
  const offset = transform === 'asymmetric' ? 0 : transform === 'tf_half_pixel_for_nn' ? from : from - to;
  return {step: 2 * from, offset, denominator: 2 * to};
}

function presentLine(axis: ResizedAxis, sampling: Sampling, from: number, to: number): ResizeLine {
  const line = exactLine(axis, sampling, from, to);
  if (sampling.mode !== 'nearest') return line;
  const half = line.denominator / 2;
  const shifts = {round_prefer_floor: half - 1, round_prefer_ceil: half, floor: 0, ceil: 2 * half - 1};
  return {...line, offset: line.offset + shifts[roundingOf(axis, sampling)]};
}

/** For a shader that finds the positions itself. Null unless they are exact fractions at every size. */
export function lineOf(axis: ResizedAxis<Dim>, sampling: Sampling): Symbolic<ResizeLine>|null {
  const {from, to, exactTo, scale} = axis;
  const {transform} = sampling;
  const goesByScale = typeof scale === 'number' && Number.isInteger(scale * SCALE_STEPS) && scale <= SCALE_STEPS &&
      transform !== 'align_corners' && transform !== 'half_pixel_symmetric';
  if (transform === 'tf_crop_and_resize' || (to !== exactTo && !goesByScale)) return null;
  const ratio = to === exactTo ? [from, to] : [SCALE_STEPS, scale as number * SCALE_STEPS];
  const line = derive(presentLine, axis, sampling, ratio[0], ratio[1]);
  return {step: fieldOf(line, 'step'), offset: fieldOf(line, 'offset'), denominator: fieldOf(line, 'denominator')};
}

function cubic(distance: number, a: number): number {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance ** 2 + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

function stretchOf({from, exactTo}: ResizedAxis, {antialias}: Sampling): number {
  return antialias ? Math.max(1, from / exactTo) : 1;
}

function countTaps(stretch: number, mode: Sampling['mode']): number {
  return 2 * Math.ceil((mode === 'linear' ? 1 : 2) * stretch);
}

/** For each output. */
export function tapCountOf(axis: ResizedAxis<Dim>, sampling: Sampling): Dim {
  return derive(countTaps, sampling.antialias ? derive(stretchOf, axis, sampling) : 1, sampling.mode);
}

export function interpolationTaps(axis: ResizedAxis, sampling: Sampling): Taps {
  const {mode, cubicCoefficient, excludesOutside} = sampling;
  const stretch = stretchOf(axis, sampling);
  const radius = countTaps(stretch, mode) / 2;
  const weightAt = (distance: number): number => mode === 'linear' ? Math.max(0, 1 - distance) : cubic(distance, cubicCoefficient);
  const count = 2 * radius * axis.to;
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
