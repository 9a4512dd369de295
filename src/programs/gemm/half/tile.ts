/** One operand's f16 tile in shared memory, and the loads that fill it. */
import {ceilDiv} from '../../../arithmetic';
import {unroll} from '../../../wgsl/syntax';
import type {Side, SideName} from '../problem';

/** How many adjacent halves one load can move: an octet, a word, or a single one. */
export type Run = 8|2|1;

export interface TileShape {
  readonly outers: number;
  readonly depth: number;
  readonly threads: number;
  /** Shifts each eighth line by an octet, for threads that each read eight lines of their own. */
  readonly skewed: boolean;
}

/** Lines of octets, which run along the same axis as the operand's memory does. */
export class HalfTile {
  /** One octet of padding spreads a column of octets over the banks. */
  readonly pitch: number;
  readonly length: number;
  readonly alongDepth: boolean;
  private readonly lines: number;
  private readonly octetsPerLine: number;

  constructor(readonly name: SideName, private readonly side: Side, private readonly shape: TileShape, readonly start: number) {
    this.alongDepth = side.along === 'depth';
    this.lines = this.alongDepth ? shape.outers : shape.depth;
    this.octetsPerLine = (this.alongDepth ? shape.depth : shape.outers) / 8;
    this.pitch = this.octetsPerLine + 1;
    this.length = this.lines * this.pitch + (shape.skewed ? this.lines / 8 : 0);
  }

  /** The index in `tiles` of the octet that holds an element. Both arguments are u32 code. */
  slotOf(outer: string, k: string): string {
    const [line, position] = this.alongDepth ? [outer, k] : [k, outer];
    return `${this.start}u + (${line}) * ${this.pitch}u + (${position}) / 8u${this.shape.skewed ? ` + (${line}) / 8u` : ''}`;
  }

  /** Declares `outersA`, which works out the part of an octet's places that never changes, and `octetA`, which loads it. */
  loaderCode(run: Run, hasTail: boolean): string {
    const {name, side, alongDepth} = this;
    const loads = 8 / run;
    const outers = `array<${side.padded ? 'vec4<i32>' : 'i32'}, ${alongDepth ? 1 : loads}>`;
    const extent = name === 'A' ? 'uniforms.rows' : 'uniforms.columns';
    // Past the edge, outer indices repeat one whose results are dropped, and depth indices load the trailer's zeros.
    const outer = (j: number): string => `outer${name}(batch, select(0, i + ${j * run}, i + ${j * run} < ${extent}))`;
    const index = (j: number): string => {
      const k = `k + ${alongDepth ? j * run : 0}`;
      const conditions = [...hasTail ? [`(${k} < end)`] : [], ...side.padded ? [`inside${name}(at${j})`] : []];
      const at = side.padded ? `at${j}.x` : `at${j}`;
      return `let at${j} = outers[${alongDepth ? 0 : j}] + depth${name}(batch, ${k});
  let index${j} = ${conditions.length === 0 ? at : `select(uniforms.trailer${name}, ${at}, ${conditions.join(' & ')})`};`;
    };
    const word = (j: number): string => `loadHalf${name}(index${j} >> 1u)`;
    const half = (j: number): string => `((${word(j)} >> (u32(index${j} & 1) * 16u)) & 0xffff)`;
    const octet = run === 8 ? `loadHalf${name}4(index0 >> 1u)` :
        `vec4(${unroll(4, j => run === 2 ? word(j) : `${half(j * 2)} | (${half(j * 2 + 1)} << 16u)`, ', ')})`;
    const lastWords = `uniforms.trailer${name} / 2 + 4`;
    return `fn outers${name}(batch: i32, i: i32) -> ${outers} { return ${outers}(${unroll(alongDepth ? 1 : loads, outer, ', ')}); }
fn octet${name}(outers: ${outers}, batch: i32, k: i32, end: i32) -> vec4<u32> {
  ${unroll(loads, index, '\n  ')}
  return bitcast<vec4<u32>>(${octet});
}
fn unscale${name}() -> f32 { return bitcast<f32>(${run === 8 ? `loadHalf${name}4(${lastWords}).x` : `loadHalf${name}(${lastWords})`}); }`;
  }

  /** Where the thread's loads lie in the tile; `first` is the tile's first outer index. */
  setUp(first: string): string {
    const {name, octetsPerLine} = this;
    return unroll(this.loads, i => {
      const line = `lane / ${octetsPerLine}u + ${i * this.linesPerLoad}u`;
      const position = `lane % ${octetsPerLine}u * 8u`;
      const [outer, k] = this.alongDepth ? [line, position] : [position, line];
      return `let k${name}${i} = i32(${k});
  let slot${name}${i} = ${this.slotOf(outer, k)};
  let outers${name}${i} = outers${name}(batch, ${first} + i32(${outer}));
  var next${name}${i}: vec4<u32>;`;
    }, '\n  ');
  }

  fetch(start: string): string {
    const {name} = this;
    return this.eachLoad(i => `next${name}${i} = octet${name}(outers${name}${i}, batch, ${start} + k${name}${i}, end);`);
  }

  stage(): string {
    return this.eachLoad(i => `tiles[slot${this.name}${i}] = next${this.name}${i};`);
  }

  private get linesPerLoad(): number {
    return this.shape.threads / this.octetsPerLine;
  }

  private get loads(): number {
    return ceilDiv(this.lines, this.linesPerLoad);
  }

  private eachLoad(code: (i: number) => string): string {
    const isPartial = this.lines < this.linesPerLoad;
    return isPartial ? `if (lane < ${this.lines * this.octetsPerLine}u) { ${code(0)} }` : unroll(this.loads, code, '\n    ');
  }
}
