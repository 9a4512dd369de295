/** The loops in which a thread takes a few rows through packed weights, a chunk of 16 bytes at a time. */
import {ceilDiv, range} from '../../arithmetic';
import {unroll, type Width} from '../../wgsl/syntax';
import type {Side} from '../gemm/problem';
import {BITS, elementsPerChunk, unpackQuad} from './formats';
import {runOf} from './spread';
import {idOf, scaledQuad, type Unpacking} from './unpack';

export interface BlockOfSums {
  readonly blockRows: number;
  /** 1 or 4 where a chunk lies along the depth, and otherwise a chunk's elements. */
  readonly blockColumns: number;
  /**
   * Set for few registers. Each weight then has loops of its own over the depth, along which each takes at most so many columns, and a
   * quad is unpacked only as it is used.
   */
  readonly columnsPerLoop?: 2|4;
}

/** As `FewRows` has them. */
interface Operands {
  readonly along: Side['along'];
  readonly weights: readonly Unpacking[];
  readonly norm: object|null;
}

/** A pass of the loop takes as many steps as make this many quads, so that their loads are in flight together. */
const QUADS_PER_PASS = 8;

/** The elements that `stepOfCodes` scales at once. */
const RUN = 32;

/** Whether it has unsigned elements of 2 or 4 bits, with one scale and one zero point for each run. */
function hasRunsOfCodes({format, scales, zeroPoints}: Unpacking): boolean {
  return (format === 'uint4' || format === 'uint2') && [scales, zeroPoints].every(spread => spread !== null && runOf(spread) === RUN);
}

/**
 * The program declares `lane`, `stride` and `uniforms.depth`, the start of each row as `row0` and so on, and the sums that the loops add
 * to: `sum0_0` and so on, of the type `Sum`.
 */
export class ChunkLoops {
  /** Where chunks lie along the depth, `startOf` gives WGSL for the first element of one of the block's columns. */
  constructor(
      private readonly product: Operands, private readonly config: BlockOfSums, private readonly startOf: (column: number) => string) {}

  private get isLean(): boolean {
    return this.config.columnsPerLoop !== undefined;
  }

  code(): string {
    const {product: {along, weights}, config: {blockColumns, columnsPerLoop}} = this;
    const [sides, columns] = [range(weights.length), range(along === 'depth' ? blockColumns : 1)];
    if (columnsPerLoop === undefined) return this.loopOver(sides, columns);
    // A chunk of two runs keeps twice the scales and zero points in registers.
    const count = elementsPerChunk(weights[0].format) > RUN ? 2 : columnsPerLoop;
    const loopsOf = (side: number): string => unroll(ceilDiv(columns.length, count),
        i => `{ ${this.loopOver([side], columns.slice(i * count, (i + 1) * count))} }`, '\n  ');
    return sides.map(loopsOf).join('\n  ');
  }

  /** `columns` are those of the block that have a chunk each. */
  private loopOver(sides: readonly number[], columns: readonly number[]): string {
    const {product: {along, weights}, isLean} = this;
    const chunk = elementsPerChunk(weights[0].format);
    const quadsPerStep = chunk / 4 * sides.length * columns.length;
    const steps = Math.min(isLean ? 2 : 4, ceilDiv(isLean ? QUADS_PER_PASS / 2 : QUADS_PER_PASS, quadsPerStep));
    const isOfCodes = weights.every(hasRunsOfCodes) && this.config.blockRows <= sides.length * columns.length;
    const step = `{
    ${along === 'outer' ? this.stepAcrossColumns(sides, chunk / 4) :
      isOfCodes ? this.stepOfCodes(sides, columns) : this.stepAlongDepth(sides, columns, chunk / 4)}
    k += stride;
  }`;
    return `var k = lane * ${along === 'depth' ? chunk : 1};
  ${steps > 1 ? `while (k + ${steps - 1} * stride < uniforms.depth) { ${unroll(steps, () => step, ' ')} }` : ''}
  while (k < uniforms.depth) ${step}`;
  }

  /** `load` loads the chunk of a weight that starts at an element. `quads` then declare `name_0`, `name_1` and so on. */
  private chunkCode(name: string, weight: number, start: string): {load: string, quads: string[]} {
    const [unpacking, id] = [this.product.weights[weight], idOf(weight)];
    const chunk = elementsPerChunk(unpacking.format);
    // Quads that share a parameter share its load.
    const parameters = new Set<string>();
    const quads = range(chunk / 4).map(i => `let ${name}_${i} = ${
        scaledQuad(unpacking, unpackQuad(unpacking.format, j => `${name}[${j}]`, i), (kind, spread) => {
          const offset = i * 4 & -runOf(spread);
          parameters.add(`let ${name}${kind}${offset} = quadOf${kind}${id}(${name}Start + ${offset});`);
          return `${name}${kind}${offset}`;
        })};`);
    return {quads, load: `let ${name}Start = ${start};
    let ${name} = loadWords${id}4((${name}Start >> ${Math.log2(chunk)}u) * 4);
    ${[...parameters].join('\n    ')}`};
  }

  /** Declares `a`, of one element or four. */
  private activationCode(isFirstLoop: boolean, row: number, offset: number, width: Width): string {
    const [four, type] = width === 4 ? ['4', 'vec4<f32>'] : ['', 'f32'];
    const at = `row${row} + k + ${offset}`;
    if (this.product.norm === null) return `let a = ${type}(loadA${four}(${at}));`;
    const square = isFirstLoop ? `squared${row} += ${width === 4 ? 'dot(x, x)' : 'x * x'};` : '';
    return `let x = loadA${four}(${at}); ${square} let a = x * loadGain${four}(${at});`;
  }

  private stepAlongDepth(sides: readonly number[], columns: readonly number[], quads: number): string {
    const {config: {blockRows, blockColumns}, isLean} = this;
    const chunks = sides.flatMap(side =>
      columns.map(j => this.chunkCode(`chunk${side}x${j}`, side, `${this.startOf(j)} + k`)));
    const add = (side: number, quad: number, row: number): string => {
      const product = (j: number): string => `dot(a, chunk${side}x${j}_${quad})`;
      return columns.length === blockColumns ? `sum${side}_${row} += Sum(${columns.map(product).join(', ')});` :
                                               columns.map(j => `sum${side}_${row}[${j}] += ${product(j)};`).join(' ');
    };
    const multiply = (quad: number, row: number): string =>
      `{ ${this.activationCode(sides[0] + columns[0] === 0, row, quad * 4, 4)} ${sides.map(side => add(side, quad, row)).join(' ')} }`;
    const useQuad = (quad: number): string[] =>
      [...isLean ? chunks.map(chunk => chunk.quads[quad]) : [], ...range(blockRows).map(row => multiply(quad, row))];
    return [...chunks.flatMap(chunk => [chunk.load, ...isLean ? [] : chunk.quads]), ...range(quads).flatMap(useQuad)].join('\n    ');
  }

  /**
   * In half the instructions. A code is masked where it lies, and its activation is scaled down to match. The scale and the zero
   * point are applied once, to the sum of a run.
   */
  private stepOfCodes(sides: readonly number[], columns: readonly number[]): string {
    const {product: {weights: [{format}]}, config: {blockRows, blockColumns}} = this;
    const bits = BITS[format];
    const eachChunk = (code: (chunk: string, side: number, j: number) => string): string =>
        sides.flatMap(side => columns.map(j => code(`chunk${side}x${j}`, side, j))).join('\n    ');
    const multiply = (quad: number, row: number): string => {
      const firstBit = quad * 4 * bits;
      const placeOf = (i: number): number => firstBit % 16 + i * bits;
      const maskedIn = (chunk: string, i: number): string =>
          `(${chunk}[${firstBit >> 5}] >> ${firstBit & 16}u) & ${(2 ** bits - 1) << placeOf(i)}`;
      return `{ ${this.activationCode(sides[0] + columns[0] === 0, row, quad * 4, 4)}
    all${row} += (a.x + a.y) + (a.z + a.w);
    let lowered = a * vec4(${unroll(4, i => `0x1p-${placeOf(i)}f`, ', ')});
    ${eachChunk(chunk => unroll(4, i => `${chunk}Sum${row} += lowered[${i}] * f32(${maskedIn(chunk, i)});`, ' '))} }`;
    };
    const run = (first: number): string => `{
    ${unroll(blockRows, row => `var all${row} = 0.0; ${eachChunk(chunk => `var ${chunk}Sum${row} = 0.0;`)}`, '\n    ')}
    ${unroll(RUN / 4, quad => unroll(blockRows, row => multiply(first / 4 + quad, row), '\n    '), '\n    ')}
    ${unroll(blockRows, row => eachChunk((chunk, side, j) => `sum${side}_${row}${blockColumns > 1 ? `[${j}]` : ''} +=
        ${chunk}Scales${first}.x * (${chunk}Sum${row} - ${chunk}ZeroPoints${first}.x * all${row});`), '\n    ')} }`;
    return `${eachChunk((chunk, side, j) => this.chunkCode(chunk, side, `${this.startOf(j)} + k`).load)}
    ${unroll(elementsPerChunk(format) / RUN, i => run(i * RUN), '\n    ')}`;
  }

  private stepAcrossColumns(sides: readonly number[], quads: number): string {
    const chunks = sides.map(side => this.chunkCode(`chunk${side}`, side, 'k * columns + column'));
    const multiply = (row: number): string => `{ ${this.activationCode(sides[0] === 0, row, 0, 1)} ${sides.map(side =>
        unroll(quads, quad => `sum${side}_${row * quads + quad} += a * chunk${side}_${quad};`, ' ')).join(' ')} }`;
    return [...chunks.flatMap(chunk => [chunk.load, ...chunk.quads]), ...range(this.config.blockRows).map(multiply)].join('\n    ');
  }
}
