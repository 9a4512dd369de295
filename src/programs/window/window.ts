/** The geometry that convolutions and pools share, over two or three spatial axes with channels last. */
import type {Dim} from '../../symbolic/dim';
import {int, type Uniforms} from '../../wgsl/uniform_block';

export interface SlidingWindow<D extends Dim = number> {
  readonly batch: D;
  readonly inChannels: D;
  readonly outChannels: D;
  /** Each of these has an entry for each spatial axis. */
  readonly input: readonly D[];
  readonly output: readonly D[];
  readonly filter: readonly number[];
  readonly strides: readonly number[];
  readonly dilations: readonly number[];
  /** The padding before the first element. */
  readonly pads: readonly D[];
  /** Given where the spatial sizes are symbols: whether a window may reach outside the input at any of their values. */
  readonly isPadded?: boolean;
}

export function inputShapeOf<D extends Dim>({batch, input, inChannels}: SlidingWindow<D>): D[] {
  return [batch, ...input, inChannels];
}

export function outputShapeOf<D extends Dim>({batch, output, outChannels}: SlidingWindow<D>): D[] {
  return [batch, ...output, outChannels];
}

/** Whether any window reaches outside the input. */
export function reachesPadding(window: SlidingWindow<Dim>): boolean {
  const {input, output, filter, strides, dilations, pads} = window as SlidingWindow;
  return window.isPadded ??
      input.some((size, i) => pads[i] > 0 || (output[i] - 1) * strides[i] + (filter[i] - 1) * dilations[i] - pads[i] >= size);
}

export function windowUniforms(window: SlidingWindow): Uniforms {
  return {
    inChannels: int(window.inChannels),
    outChannels: int(window.outChannels),
    inSize: int(...window.input),
    outSize: int(...window.output),
    filterSize: int(...window.filter),
    strides: int(...window.strides),
    dilations: int(...window.dilations),
    pads: int(...window.pads),
  };
}

/**
 * Declares `Point`, a position on the spatial axes; `split(index, size)`, which finds a flat position's `.point`
 * and what is left over as `.rest`; `flatten(rest, point, size)`, its inverse; and `contains(size, point)`.
 */
export function pointCode(rank: number): string {
  const isVolume = rank === 3;
  return `alias Point = vec${rank}<i32>;
struct Split { rest: i32, point: Point }
fn split(index: i32, size: Point) -> Split {
  ${isVolume ? 'let z = divMod(index, size.z);' : ''}
  let y = divMod(${isVolume ? 'z.x' : 'index'}, size.y);
  let x = divMod(y.x, size.x);
  return Split(x.x, Point(x.y, y.y${isVolume ? ', z.y' : ''}));
}
fn flatten(rest: i32, point: Point, size: Point) -> i32 {
  return ((rest * size.x + point.x) * size.y + point.y)${isVolume ? ' * size.z + point.z' : ''};
}
fn contains(size: Point, point: Point) -> bool { return all(vec${rank}<u32>(point) < vec${rank}<u32>(size)); }`;
}
