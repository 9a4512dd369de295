/** How the tiled GEMM stages an operand in shared memory. */
import {ceilDiv} from '../../arithmetic';
import {unroll} from '../../wgsl/syntax';
import type {Side, SideName} from './problem';

/**
 * One operand's shared tile, in quads. Each 4x4 block keeps its four quads in four lines, so
 * either orientation is read the same way, and adjacent threads read adjacent quads.
 */
export class SharedTile {
  readonly pitch: number;
  readonly length: number;
  private readonly depthQuads: number;
  private readonly loads: number;
  /**
   * Whether each thread loads whole blocks along the depth, and stages them across it. A sum then always meets the same lane of a quad,
   * and a compiler can keep the two in different banks of registers.
   */
  private readonly isTurned: boolean;

  /** The tile lies in the array `tiles`, from `offset` on. */
  constructor(
      readonly name: SideName, private readonly along: Side['along'], private readonly outerQuads: number, tileDepth: number,
      private readonly threads: number, private readonly offset: number) {
    this.depthQuads = tileDepth / 4;
    // An odd pitch spreads the writes of threads that go along the depth over the banks.
    this.pitch = outerQuads + (along === 'depth' ? 1 : 0);
    this.length = tileDepth * this.pitch;
    this.loads = ceilDiv(outerQuads * tileDepth, this.threads);
    this.isTurned = along === 'depth' && outerQuads * this.depthQuads % threads === 0;
  }

  get stagedAlong(): Side['along'] {
    return this.isTurned ? 'outer' : this.along;
  }

  /** Where the thread's loads lie in the tile; `first` is the tile's first outer index. */
  setUp(first: string): string {
    const {name, depthQuads, outerQuads, pitch} = this;
    return unroll(this.loads, i => {
      const id = `(lane + ${i * this.threads}u)`;
      const alongDepth =
          this.isTurned ? `(lane + ${(i >> 2) * this.threads}u) / ${depthQuads}u * 4u + ${i & 3}u` : `${id} / ${depthQuads}u`;
      const [outer, k, line, quad] = this.along === 'depth' ?
          [alongDepth, `lane % ${depthQuads}u * 4u`, `outer${name}${i} % 4u`, `outer${name}${i} / 4u`] :
          [`lane % ${outerQuads}u * 4u`, `${id} / ${outerQuads}u`, `k${name}${i} % 4u`, `outer${name}${i} / 4u`];
      return `let outer${name}${i} = ${outer};
  let k${name}${i} = ${k};
  let slot${name}${i} = (${line} * ${depthQuads}u + k${name}${i} / 4u) * ${pitch}u + ${quad};
  let outers${name}${i} = outers${name}(batch, ${first} + i32(outer${name}${i}));
  var next${name}${i}: vec4<Out>;`;
    }, '\n  ');
  }

  fetch(start: string): string {
    const {name} = this;
    return this.eachLoad(i => {
      const k = `${start} + i32(k${name}${i})`;
      return `next${name}${i} = quad${name}(outers${name}${i}, depths${name}(batch, ${k}), end - (${k}));`;
    });
  }

  stage(page: string): string {
    const {name} = this;
    const quad = (i: number): string =>
        this.isTurned ? `vec4(${unroll(4, j => `next${name}${(i & ~3) + j}[${i & 3}]`, ', ')})` : `next${name}${i}`;
    return this.eachLoad(i => `tiles[${page} * ${this.length}u + slot${name}${i} + ${this.offset}u] = ${quad(i)};`);
  }

  /** Declares the block as `block0` to `block3`. */
  readBlock(block: string, page: string, depthQuad: number, outerQuad: string): string {
    return unroll(4, line => `let ${block}${line} = tiles[${page} * ${this.length}u + ${outerQuad} + ${
        this.offset + (line * this.depthQuads + depthQuad) * this.pitch}u];`, ' ');
  }

  private eachLoad(code: (i: number) => string): string {
    const quads = this.outerQuads * this.depthQuads * 4;
    return unroll(this.loads, i => (i + 1) * this.threads <= quads ?
        code(i) : `if (lane < ${quads - i * this.threads}u) { ${code(i)} }`, '\n    ');
  }
}
