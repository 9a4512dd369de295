/** One operand's f16 tile in shared memory, and the loads that fill it. */
import {ceilDiv} from '../../../arithmetic';
import {unroll} from '../../../wgsl/syntax';
import type {Side, SideName} from '../problem';

export interface TileShape {
  readonly outers: number;
  readonly depth: number;
  readonly threads: number;
  /** Shifts each eighth line by an octet, for threads that each read eight lines of their own. */
  readonly skewed: boolean;
}

/**
 * Lines of octets, which run along the same axis as the operand's memory does. The program declares `placesA`, which works out the part of
 * an octet's places that never changes, and `octetA`, which loads it as an `OctetA`.
 */
export class HalfTile {
  /** One octet of padding spreads a column of octets over the banks. */
  readonly pitch: number;
  readonly length: number;
  readonly alongDepth: boolean;
  private readonly lines: number;
  private readonly octetsPerLine: number;

  constructor(readonly name: SideName, readonly side: Side, private readonly shape: TileShape, readonly start: number) {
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

  /** u32 code for where one of the thread's loads lies in the tile. */
  placeOf(load: number): {outer: string, k: string} {
    const line = `lane / ${this.octetsPerLine}u + ${load * this.linesPerLoad}u`;
    const position = `lane % ${this.octetsPerLine}u * 8u`;
    return this.alongDepth ? {outer: line, k: position} : {outer: position, k: line};
  }

  /** `first` is the tile's first outer index. */
  setUp(first: string): string {
    const {name} = this;
    return unroll(this.loads, i => {
      const {outer, k} = this.placeOf(i);
      return `let k${name}${i} = i32(${k});
  let slot${name}${i} = ${this.slotOf(outer, k)};
  let places${name}${i} = places${name}(batch, ${first} + i32(${outer}));
  var next${name}${i}: Octet${name};`;
    }, '\n  ');
  }

  fetch(start: string): string {
    const {name} = this;
    return this.eachLoad(i => `next${name}${i} = octet${name}(places${name}${i}, batch, ${start} + k${name}${i}, end);`);
  }

  /** `halvesOf` gives code for the bits of a fetched octet as halves. */
  stage(halvesOf: (octet: string, load: number) => string): string {
    return this.eachLoad(i => `tiles[slot${this.name}${i}] = ${halvesOf(`next${this.name}${i}`, i)};`);
  }

  get loads(): number {
    return ceilDiv(this.lines, this.linesPerLoad);
  }

  eachLoad(code: (i: number) => string): string {
    const isPartial = this.lines < this.linesPerLoad;
    return isPartial ? `if (lane < ${this.lines * this.octetsPerLine}u) { ${code(0)} }` : unroll(this.loads, code, '\n    ');
  }

  private get linesPerLoad(): number {
    return this.shape.threads / this.octetsPerLine;
  }
}
