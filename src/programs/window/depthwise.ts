/** Depthwise convolution. A thread takes four channels of a small block of pixels, and loads each input once. */
import {ceilDiv, product, range} from '../../arithmetic';
import {memoize} from '../../memoize';
import {rolled, ROLLED_UNIFORMS} from '../../wgsl/loops';
import {unroll, vectorType, type Width, widthFor, widthSuffix} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {ELEMENT_WORK, FusingProgram, type Triple} from '../program';
import {outputShapeOf, pointCode, type SlidingWindow, windowUniforms} from './window';

type Taps = Pick<SlidingWindow, 'filter'|'strides'|'dilations'>;
/** The output rows and columns of one thread. A block of one row can take the filter's rows in a loop, which needs few registers. */
export type DepthwiseBlock = readonly [rows: number, columns: number]|readonly [rows: 1, columns: number, isRolled: true];

const MOST_UNROLLED_TAPS = 49;
/** One row of a wider filter already has too many loads for few registers. */
export const WIDEST_ROLLED_ROW = 7;

export class DepthwiseProgram extends FusingProgram {
  constructor(private readonly window: SlidingWindow, private readonly block: DepthwiseBlock) {
    super();
  }

  /** Only such a filter is unrolled, and only an unrolled one can share its loads within a block. */
  static unrolls({filter}: Taps): boolean {
    return filter[0] * filter[1] <= MOST_UNROLLED_TAPS;
  }

  get variableNames(): string[] {
    return ['x', 'w'];
  }

  get outputShape(): number[] {
    return outputShapeOf(this.window);
  }

  get dispatch(): Triple {
    return this.groupsFor(this.threads);
  }

  get work(): number {
    return product(this.outputShape) * product(this.window.filter) * ELEMENT_WORK;
  }

  private get multiplier(): number {
    return this.window.outChannels / this.window.inChannels;
  }

  private get width(): Width {
    return this.multiplier === 1 ? widthFor(this.window.inChannels) : 1;
  }

  private get blocks(): number[] {
    return ([0, 1] as const).map(i => ceilDiv(this.window.output[i], this.block[i]));
  }

  private get threads(): number {
    const [down, across] = this.blocks;
    return this.window.batch * down * across * this.window.outChannels / this.width;
  }

  getUniforms(): Uniforms {
    return {
      ...windowUniforms(this.window), threads: int(this.threads), blocks: int(...this.blocks), multiplier: int(this.multiplier),
      ...this.block[2] && ROLLED_UNIFORMS,
    };
  }

  getUserCode(): string {
    const {filter, strides, dilations} = this.window;
    return depthwiseCode({filter, strides, dilations}, this.block, this.width, this.multiplier !== 1);
  }
}

const depthwiseCode = memoize((taps: Taps, block: DepthwiseBlock, width: Width, isMultiplied: boolean): string => {
  const [rows, columns] = block;
  const type = vectorType('Out', width);
  const suffix = widthSuffix(width);
  const eachPixel = (code: (y: number, x: number) => string): string => unroll(rows, y => unroll(columns, x => code(y, x), ' '), '\n  ');
  return `${pointCode(2)}
fn inputAt(base: i32, point: Point) -> ${type} {
  let inside = contains(uniforms.inSize, point);
  let index = base + flatten(0, point, uniforms.inSize) * uniforms.inChannels;
  return select(${type}(0), ${type}(loadX${suffix}(select(0, index, inside))), inside);
}
fn weightAt(tap: i32, channel: i32) -> ${type} { return ${type}(loadW${suffix}(tap * uniforms.outChannels + channel)); }
fn storeAt(batch: i32, point: Point, channel: i32, value: ${type}) {
  if (contains(uniforms.outSize, point)) {
    store${suffix}(flatten(batch, point, uniforms.outSize) * uniforms.outChannels + channel, value);
  }
}
fn main(thread: i32) {
  if (thread >= uniforms.threads) { return; }
  let blockAndChannel = divMod(thread, uniforms.outChannels / ${width});
  let channel = blockAndChannel.y * ${width};
  let at = split(blockAndChannel.x, uniforms.blocks);
  let first = at.point * Point(${rows}, ${columns});
  let corner = first * uniforms.strides - uniforms.pads;
  let base = flatten(at.rest, Point(0), uniforms.inSize) * uniforms.inChannels +
      ${isMultiplied ? 'divMod(channel, uniforms.multiplier).x' : 'channel'};
  ${eachPixel((y, x) => `var sum${y}_${x}: ${type};`)}
  ${DepthwiseProgram.unrolls(taps) ? (block[2] ? rolledRows : unrolledTaps)(taps, block) : LOOPED_TAPS}
  ${eachPixel((y, x) => `storeAt(at.rest, first + Point(${y}, ${x}), channel, sum${y}_${x});`)}
}`;
});

function unrolledTaps({filter, strides, dilations}: Taps, [rows, columns]: DepthwiseBlock, firstTap = ''): string {
  const isSingle = rows * columns === 1;
  const productsByOffset = new Map<string, string[]>();
  for (const y of range(rows)) {
    for (const tap of range(filter[0] * filter[1])) {
      const [down, across] = [Math.floor(tap / filter[1]), tap % filter[1]];
      for (const x of range(columns)) {
        const offset = isSingle ? `Point(${down}, ${across}) * uniforms.dilations` :
                                  `Point(${y * strides[0] + down * dilations[0]}, ${x * strides[1] + across * dilations[1]})`;
        productsByOffset.set(offset, [...productsByOffset.get(offset) ?? [], `sum${y}_${x} += value * weight${tap};`]);
      }
    }
  }
  return `${unroll(filter[0] * filter[1], tap => `let weight${tap} = weightAt(${firstTap}${tap}, channel);`, ' ')}
  ${[...productsByOffset].map(([offset, products]) =>
    `{ let value = inputAt(base, corner + ${offset}); ${products.join(' ')} }`).join('\n  ')}`;
}

function rolledRows(taps: Taps, block: DepthwiseBlock): string {
  const [down, across] = taps.filter;
  if (across > WIDEST_ROLLED_ROW && block[1] === 1) return LOOPED_TAPS;
  return rolled('row', down, `let corner = corner + Point(i32(row) * uniforms.dilations.x, 0);
  ${unrolledTaps({...taps, filter: [1, across]}, block, `i32(row) * ${across} + `)}`);
}

const LOOPED_TAPS = `for (var y = 0; y < uniforms.filterSize.x; y++) {
    for (var x = 0; x < uniforms.filterSize.y; x++) {
      sum0_0 += inputAt(base, corner + Point(y, x) * uniforms.dilations) * weightAt(y * uniforms.filterSize.y + x, channel);
    }
  }`;
