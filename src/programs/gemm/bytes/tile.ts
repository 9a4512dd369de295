/** How the GEMM of 8-bit integers stages an operand in shared memory, and finds what its zero points take off the sums. */
import {ceilDiv} from '../../../arithmetic';
import {rolled, together} from '../../../wgsl/loops';
import {unroll} from '../../../wgsl/syntax';
import type {Side, SideName} from '../problem';

/** Integers of 8 bits, from which their zero points are yet to be taken. */
export interface ByteOperand {
  readonly isSigned: boolean;
  /** Whether each element of its input is a word of four. Otherwise it is one integer, in whatever storage format. */
  readonly isPacked: boolean;
  /** They are an input of the operand's own size, and the same all along the depth. A padded side has only one. */
  readonly hasZeroPoints: boolean;
}

/** Whether it has zero points as int8, which a uint8 becomes by taking 128 from itself and from its zero point. */
export function isOffCentre({isSigned, hasZeroPoints}: ByteOperand): boolean {
  return hasZeroPoints || !isSigned;
}

export const BYTE_FUNCTIONS = `const ONES = 0x01010101u;
fn dots(a: u32, b: vec4<u32>) -> vec4<i32> {
  return vec4(${unroll(4, j => `dot4I8Packed(a, b[${j}])`, ', ')});
}
fn transposeBytes(words: vec4<u32>) -> vec4<u32> {
  let mask = vec2(0x00ff00ffu);
  let even = (words.xz & mask) | ((words.yw & mask) << vec2(8u));
  let odd = ((words.xz >> vec2(8u)) & mask) | (words.yw & ~mask);
  let front = vec2(even.x, odd.x);
  let back = vec2(even.y, odd.y);
  return vec4((front & vec2(0xffffu)) | (back << vec2(16u)), (front >> vec2(16u)) | (back & vec2(0xffff0000u)));
}`;

export interface TileLayout {
  /** Along the outer axis. */
  readonly quads: number;
  /** Each has a word of four int8s for each outer index. */
  readonly lines: number;
  readonly threads: number;
  /** The thread that stages the first block. */
  readonly firstThread: number;
}

/** A thread stages a block at a time, which is one quad of one line: 4x4 bytes. */
export class ByteTile {
  readonly blocks: number;
  private readonly pitch: number;
  /** What a word of zeros is stored as. It is also the bits that turn stored bytes into int8s. */
  private readonly zeros: string;

  /** With `isSummed`, it adds up its elements along the depth, for the other side's zero points. */
  constructor(
      private readonly name: SideName, private readonly side: Side, private readonly operand: ByteOperand,
      private readonly layout: TileLayout, private readonly isSummed: boolean) {
    this.blocks = layout.quads * layout.lines;
    // An odd pitch spreads the writes of threads that go along the depth over the banks.
    this.pitch = layout.quads + (side.along === 'depth' ? 1 : 0);
    this.zeros = operand.isSigned ? '0u' : '0x80808080u';
  }

  declare(): string {
    const {name, side: {padded}, zeros} = this;
    const place = padded ? 'vec4<i32>' : 'i32';
    const outers = this.layout.quads * 4;
    return `var<workgroup> tile${name}: array<vec4<u32>, ${this.layout.lines * this.pitch}>;
var<workgroup> places${name}: array<${place}, ${outers}>;
${this.operand.hasZeroPoints ? `var<workgroup> centres${name}: array<i32, ${outers}>;` : ''}
${this.isSummed ? `var<workgroup> totals${name}: array<atomic<i32>, ${outers}>;` : ''}
${padded ? `var<private> padding${name}: u32;` : ''}
fn bytes${name}(place: ${place}, isWithinDepth: bool) -> u32 {
  let isRead = isWithinDepth${padded ? ` & inside${name}(place)` : ''};
  let index = select(0, place${padded ? '.x' : ''}, isRead);
  return select(${padded ? `select(${zeros}, padding${name}, isWithinDepth)` : zeros}, ${this.load()}, isRead);
}
fn block${name}(batch: i32, quad: u32, k: i32, end: i32) -> vec4<u32> {
  ${this.loadBlock()}
}`;
  }

  /** `first` is the tile's first outer index. Past the edge, outer indices repeat one whose results are dropped. */
  setUp(first: string): string {
    const {name, side, operand, layout: {quads, threads}} = this;
    const extent = name === 'A' ? 'uniforms.rows' : 'uniforms.columns';
    const padding = side.padded && operand.hasZeroPoints ? `padding${name} = u32(loadZeroPoints${name}(0) & 255) * ONES;` : '';
    return `${padding}
  ${together(quads * 4, threads, `let outer = ${first} + i32(item);
    let place = outer${name}(batch, select(0, outer, outer < ${extent}));
    places${name}[item] = place;
    ${operand.hasZeroPoints ? `centres${name}[item] = loadZeroPoints${name}(${side.padded ? '0' : 'place'});` : ''}`)}
  ${unroll(this.blocksPerThread, i => `var next${name}${i}: vec4<u32>; var total${name}${i}: vec4<i32>;`, ' ')}`;
  }

  fetch(first: string): string {
    const {name} = this;
    return this.eachBlock(i => `next${name}${i} = block${name}(batch, quad, ${first} + i32(line) * 4, end);`);
  }

  stage(): string {
    const {name, side: {along, vectorized}} = this;
    // Loading single bytes takes the registers that would keep the totals from tile to tile.
    const sum = (i: number): string =>
        vectorized ? `total${name}${i} += dots(ONES, block);` : `let total = dots(ONES, block); ${this.addToTotals('total')}`;
    return this.eachBlock(i => `
      let block = ${vectorized && along === 'outer' ? 'transposeBytes' : ''}(next${name}${i} ^ vec4(${this.zeros}));
      ${this.at('line', 'quad')} = block;
      ${this.isSummed ? sum(i) : ''}`);
  }

  at(line: string, quad: string): string {
    return `tile${this.name}[(${line}) * ${this.pitch}u + ${quad}]`;
  }

  /** After the last tile. A barrier must follow. */
  handInTotals(): string {
    return this.isSummed && this.side.vectorized ? this.eachBlock(i => this.addToTotals(`total${this.name}${i}`)) : '';
  }

  /** Of the int8s at an outer index of the tile, over the depth that the workgroup has gone through. */
  total(outer: string): string {
    return this.isSummed ? `atomicLoad(&totals${this.name}[${outer}])` : '0';
  }

  /** Of the int8s at an outer index of the tile. */
  zeroPoint(outer: string): string {
    const {hasZeroPoints, isSigned} = this.operand;
    return `(${hasZeroPoints ? `centres${this.name}[${outer}]` : '0'} - ${isSigned ? 0 : 128})`;
  }

  private addToTotals(total: string): string {
    return unroll(4, j => `atomicAdd(&totals${this.name}[quad * 4u + ${j}u], ${total}[${j}]);`, ' ');
  }

  private get blocksPerThread(): number {
    return ceilDiv(this.blocks, this.layout.threads);
  }

  /** Four adjacent bytes, or where the side is not vectorized a word of which only the lowest byte counts. */
  private load(): string {
    const {name, side: {vectorized}, operand: {isPacked}} = this;
    if (isPacked) return `u32(load${name}(index >> 2u))${vectorized ? '' : ' >> (u32(index & 3) * 8u)'}`;
    return vectorized ? `lowBytes${name}4(index)` : `u32(load${name}(index))`;
  }

  /** A word for each outer index, or where those are adjacent in memory, for each k. */
  private loadBlock(): string {
    const {name, side: {along, vectorized}} = this;
    const bytes = (outer: number, k: string): string =>
        `bytes${name}(places${name}[quad * 4u + ${outer}u] + depth${name}(batch, ${k}), ${k} < end)`;
    if (vectorized) return `return vec4(${unroll(4, j => along === 'depth' ? bytes(j, 'k') : bytes(0, `k + ${j}`), ',\n      ')});`;
    const lowest = `vec4(${unroll(4, outer => bytes(outer, 'k + i32(j)'), ',\n        ')}) & vec4(255u)`;
    return `var block = vec4(0u);
  ${rolled('j', 4, `block |= (${lowest}) << vec4(j * 8u);`)}
  return block;`;
  }

  /** The code has the block's `quad` and `line`. Adjacent threads load adjacent words. */
  private eachBlock(code: (i: number) => string): string {
    const {blocks, layout: {quads, lines, threads, firstThread}} = this;
    const [quad, line] = this.side.along === 'depth' ? [`/ ${lines}u`, `% ${lines}u`] : [`% ${quads}u`, `/ ${quads}u`];
    return together(blocks, threads, i => `let quad = item ${quad}; let line = item ${line}; ${code(i)}`, firstThread);
  }
}
