/** Convolution, with or without groups, and its two gradients as GEMM problems, in two or three dimensions. No patch is ever copied. */
import {ceilDiv, product} from '../../arithmetic';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {inputShapeOf, outputShapeOf, pointCode, reachesPadding, type SlidingWindow, windowUniforms} from '../window/window';
import {matrixCode, matrixSide} from './mat_mul';
import {DENSE_OUTPUT, type GemmProblem, type Side} from './problem';

/** Declares `placeOf(index, point)` and `insideA`, for a side A whose points must lie within `size`. */
function placeCode(rank: number, padded: boolean, size: string): string {
  if (!padded) return 'alias Place = i32;\nfn placeOf(index: i32, point: Point) -> Place { return index; }';
  return `alias Place = vec4<i32>;
fn placeOf(index: i32, point: Point) -> Place { return vec4(index, point${rank === 2 ? ', 0' : ''}); }
fn insideA(place: Place) -> bool { return contains(${size}, place.${rank === 2 ? 'yz' : 'yzw'}); }`;
}

/** A few channels that make no vector are found by a division for every element, and a constant divisor is far cheaper. */
function channelsOf(window: SlidingWindow, name: 'inChannels'|'outChannels'): string {
  return window[name] < 8 && window[name] !== 4 ? String(window[name]) : `uniforms.${name}`;
}

/** Each group has a range of the output channels. */
const GROUPED_FILTER_AND_OUTPUT = `fn outerB(batch: i32, i: i32) -> i32 { return batch * uniforms.columns + i; }
fn depthB(batch: i32, k: i32) -> i32 { return k * uniforms.outChannels; }
fn depthOf(batch: i32) -> i32 { return uniforms.depth; }
fn outputRow(batch: i32, row: i32) -> i32 { return row * uniforms.outChannels + batch * uniforms.columns; }`;

/** Side A as the input's patches: one axis counts windows, and the other a window's taps and channels. A group is a batch. */
function patchCode(window: SlidingWindow, windowAxis: string, tapAxis: string, isGrouped = false): string {
  const {filter} = window;
  const channels = channelsOf(window, 'inChannels');
  return `${pointCode(filter.length)}
${placeCode(filter.length, reachesPadding(window), 'uniforms.inSize')}
fn ${windowAxis}A(batch: i32, i: i32) -> Place {
  let at = split(i, uniforms.outSize);
  let corner = at.point * uniforms.strides - uniforms.pads;
  return placeOf(flatten(at.rest, corner, uniforms.inSize) * ${channels}${isGrouped ? ' + batch * uniforms.groupChannels' : ''}, corner);
}
fn ${tapAxis}A(batch: i32, i: i32) -> Place {
  let tapAndChannel = divMod(i, ${isGrouped ? 'uniforms.groupChannels' : channels});
  let offset = split(tapAndChannel.x, Point(${filter.join(', ')})).point * uniforms.dilations;
  return placeOf(flatten(0, offset, uniforms.inSize) * ${channels} + tapAndChannel.y, offset);
}
${isGrouped ? GROUPED_FILTER_AND_OUTPUT : `${matrixCode('B', 'outer')}\n${DENSE_OUTPUT}`}`;
}

abstract class PatchProblem {
  constructor(protected readonly window: SlidingWindow) {}

  abstract readonly depth: number;

  get batches(): number {
    return 1;
  }

  get columns(): number {
    return this.window.outChannels;
  }

  get depthVaries(): boolean {
    return false;
  }

  get b(): Side {
    return matrixSide('outer', this.columns, this.depth);
  }

  getUniforms(): Uniforms {
    return windowUniforms(this.window);
  }

  protected get windows(): number {
    return this.window.batch * product(this.window.output);
  }

  protected get patchSize(): number {
    return product(this.window.filter) * this.window.inChannels;
  }

  protected patches(along: Side['along']): Side {
    return {along, vectorized: this.window.inChannels % 4 === 0, padded: reachesPadding(this.window)};
  }
}

/** A is the input and B the filter. */
export class ConvProblem extends PatchProblem implements GemmProblem {
  get rows(): number {
    return this.windows;
  }

  get depth(): number {
    return this.patchSize;
  }

  get outputShape(): number[] {
    return outputShapeOf(this.window);
  }

  get a(): Side {
    return this.patches('depth');
  }

  getCode(): string {
    return patchCode(this.window, 'outer', 'depth');
  }
}

/** Each group of output channels sees only its own group of input channels. */
export class GroupedConvProblem extends ConvProblem {
  constructor(window: SlidingWindow, private readonly groups: number) {
    super(window);
  }

  override get batches(): number {
    return this.groups;
  }

  override get columns(): number {
    return this.window.outChannels / this.groups;
  }

  override get depth(): number {
    return this.patchSize / this.groups;
  }

  override get a(): Side {
    return {...super.a, vectorized: this.window.inChannels / this.groups % 4 === 0};
  }

  override getUniforms(): Uniforms {
    return {...super.getUniforms(), groupChannels: int(this.window.inChannels / this.groups)};
  }

  override getCode(): string {
    return patchCode(this.window, 'outer', 'depth', true);
  }
}

/** A is the input and B the output's gradient. */
export class ConvFilterGradientProblem extends PatchProblem implements GemmProblem {
  /** Its depth counts the windows of a batch, and so changes with the batch and the image. */
  constructor(window: SlidingWindow, private readonly isRagged = false) {
    super(window);
  }

  override get depthVaries(): boolean {
    return this.isRagged;
  }

  get rows(): number {
    return this.patchSize;
  }

  get depth(): number {
    return this.windows;
  }

  get outputShape(): number[] {
    return [...this.window.filter, this.window.inChannels, this.window.outChannels];
  }

  get a(): Side {
    return this.patches('outer');
  }

  getCode(): string {
    return patchCode(this.window, 'depth', 'outer');
  }
}

/**
 * A is the output's gradient and B the filter; dilations must be 1. Padded input positions that are equal modulo
 * the stride meet the same taps, so each such phase is a batch, and no product with a skipped tap is computed.
 */
export class ConvInputGradientProblem implements GemmProblem {
  constructor(private readonly window: SlidingWindow) {}

  get batches(): number {
    return product(this.window.strides);
  }

  get rows(): number {
    return this.window.batch * product(this.phaseSize);
  }

  get columns(): number {
    return this.window.inChannels;
  }

  get depth(): number {
    const {filter, strides, outChannels} = this.window;
    return product(filter.map((size, i) => ceilDiv(size, strides[i]))) * outChannels;
  }

  get depthVaries(): boolean {
    return this.window.filter.some((size, i) => size % this.window.strides[i] !== 0);
  }

  get outputShape(): number[] {
    return inputShapeOf(this.window);
  }

  get a(): Side {
    return {along: 'depth', vectorized: this.window.outChannels % 4 === 0, padded: true};
  }

  get b(): Side {
    return {...this.a, padded: false};
  }

  private get firstStep(): number[] {
    return this.window.pads.map((pad, i) => Math.floor(pad / this.window.strides[i]));
  }

  private get phaseSize(): number[] {
    const {input, pads, strides} = this.window;
    return this.firstStep.map((first, i) => ceilDiv(input[i] + pads[i], strides[i]) - first);
  }

  getUniforms(): Uniforms {
    return {...windowUniforms(this.window), firstStep: int(...this.firstStep), phaseSize: int(...this.phaseSize)};
  }

  getCode(): string {
    const {filter, strides} = this.window;
    const rank = filter.length;
    return `${pointCode(rank)}
${placeCode(rank, true, 'uniforms.outSize')}
const FILTER = Point(${filter.join(', ')});
const STRIDES = Point(${strides.join(', ')});
fn phaseOf(batch: i32) -> Point { return split(batch, STRIDES).point; }
fn tapsOf(batch: i32) -> Point {
  return ${this.depthVaries ? '(FILTER - phaseOf(batch) + STRIDES - 1) / STRIDES' : 'FILTER / STRIDES'};
}
fn depthOf(batch: i32) -> i32 {
  let taps = tapsOf(batch);
  return taps.x * taps.y${rank === 3 ? ' * taps.z' : ''} * uniforms.outChannels;
}
fn outerA(batch: i32, i: i32) -> Place {
  let at = split(i, uniforms.phaseSize);
  let point = at.point + uniforms.firstStep;
  return placeOf(flatten(at.rest, point, uniforms.outSize) * uniforms.outChannels, point);
}
fn depthA(batch: i32, k: i32) -> Place {
  let tapAndChannel = divMod(k, ${channelsOf(this.window, 'outChannels')});
  let back = -split(tapAndChannel.x, tapsOf(batch)).point;
  return placeOf(flatten(0, back, uniforms.outSize) * uniforms.outChannels + tapAndChannel.y, back);
}
fn outerB(batch: i32, i: i32) -> i32 { return i * uniforms.outChannels; }
fn depthB(batch: i32, k: i32) -> i32 {
  let tapAndChannel = divMod(k, ${channelsOf(this.window, 'outChannels')});
  let tap = phaseOf(batch) + split(tapAndChannel.x, tapsOf(batch)).point * STRIDES;
  return flatten(0, tap, FILTER) * uniforms.inChannels * uniforms.outChannels + tapAndChannel.y;
}
fn outputRow(batch: i32, row: i32) -> i32 {
  let at = split(row, uniforms.phaseSize);
  let point = (at.point + uniforms.firstStep) * STRIDES + phaseOf(batch) - uniforms.pads;
  return select(-1, flatten(at.rest, point, uniforms.inSize) * uniforms.inChannels, contains(uniforms.inSize, point));
}`;
  }
}
