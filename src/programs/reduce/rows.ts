/** Reduces contiguous rows. Fusion chains several reductions of the same rows, and a last sweep over them, in one. */
import {ceilDiv, roundUp} from '../../arithmetic';
import type {SubgroupSizes} from '../../device_profile';
import {unroll, type Width, widthFor} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {codeOfTwin, StreamingProgram, type Triple} from '../program';
import {laneTree} from './lane_tree';
import {isChainable, outputComponents, readsScalars, type ReducePass, reducerCode, storeAccumulator} from './reducers';

export interface RowLayout {
  readonly rows: number;
  readonly length: number;
  /** Each row is cut into this many chunks, with a result for each. */
  readonly chunks: number;
  /** Threads that share a chunk: a power of two. With 1, a thread reduces it alone and needs no shared memory. */
  readonly lanes: number;
  readonly subgroups: SubgroupSizes|null;
  /** The length changes from call to call, so the shader must not depend on it. */
  readonly isRagged?: boolean;
  /** Without `isRagged`: it changes, but stays a multiple of four. */
  readonly changes?: boolean;
}

/** Loads in flight for each thread of a long row. */
const UNROLL = 4;

export class ReduceRowsProgram extends StreamingProgram {
  /** With `sweeps`, `sweep0` runs on every element of the row once all results are known. */
  constructor(readonly layout: RowLayout, readonly passes: readonly ReducePass[], private readonly sweeps = false) {
    super();
  }

  /** The private variable that holds a pass's result in every thread of the row. */
  static resultName(pass: number): string {
    return `reduced${pass}`;
  }

  get variableNames(): string[] {
    return this.passes.map((_, i) => `x${i}_`);
  }

  get outputShape(): number[] {
    return [this.layout.rows, this.layout.chunks * outputComponents(this.passes[0])];
  }

  override get workgroupSize(): Triple {
    return [Math.max(this.layout.lanes, 128), 1, 1];
  }

  get dispatch(): Triple {
    const {rows, chunks, lanes} = this.layout;
    return this.groupsFor(rows * chunks * lanes);
  }

  get picksElements(): boolean {
    return this.passes[0].reducer.picksElements === true;
  }

  get holdsUserCode(): boolean {
    return this.passes[0].reducer.holdsUserCode === true;
  }

  /** Whether a row's threads see all of it and end with its finished result. */
  get canChain(): boolean {
    return isChainable(this.passes[0]) && (this.layout.length > 1 || this.layout.isRagged === true);
  }

  private get width(): Width {
    return readsScalars(this.passes[0]) && !this.layout.isRagged ? widthFor(this.layout.length) : 1;
  }

  private get chunkLength(): number {
    const {length, chunks, lanes} = this.layout;
    return roundUp(ceilDiv(length, chunks), lanes * this.width);
  }

  private get unrolled(): number {
    const {isRagged, changes, lanes} = this.layout;
    return isRagged || changes || this.chunkLength >= lanes * this.width * UNROLL ? UNROLL : 1;
  }

  getUniforms(): Uniforms {
    const {rows, length, chunks, lanes} = this.layout;
    return {
      items: int(rows * chunks),
      length: int(length),
      chunks: int(chunks),
      chunkLength: int(this.chunkLength),
      steps: int(ceilDiv(this.chunkLength, lanes * this.width * this.unrolled)),
      ...Object.fromEntries(this.passes.map((pass, i) => [`count${i}_`, int(pass.count)])),
    };
  }

  getUserCode(): string {
    const layout = {...this.layout, rows: 0, length: this.layout.isRagged ? 0 : this.layout.length};
    return codeOfTwin(new ReduceRowsProgram(layout, this.passes.map(pass => ({...pass, count: 0})), this.sweeps));
  }

  writeCode(): string {
    const {lanes, chunks} = this.layout;
    const last = this.passes.length - 1;
    return `${this.layout.subgroups !== null && lanes > 1 ? 'enable subgroups;' : ''}
${this.passes.map((pass, i) => this.passCode(pass, i)).join('\n')}
fn main(group: vec3<i32>, local: i32) {
  let wanted = group.x * ${this.workgroupSize[0] / lanes} + local / ${lanes};
  // Threads past the end repeat the last item, because all must reach the barriers.
  let item = min(wanted, uniforms.items - 1);
  let lane = local % ${lanes};
  let rowAndChunk = ${chunks > 1 ? 'divMod(item, uniforms.chunks)' : 'vec2(item, 0)'};
  let base = rowAndChunk.x * uniforms.length;
  let start = rowAndChunk.y * uniforms.chunkLength;
  let end = min(start + uniforms.chunkLength, uniforms.length);
  let first = start + lane * ${this.width};
  ${unroll(this.passes.length, i => `let total${i} = reduce${i}_(base, first, end, local);`, '\n  ')}
  if (wanted != item) { return; }
  if (lane == 0) { ${storeAccumulator(this.passes[last], `${last}_`, 'item', `total${last}`)} }
  ${this.sweeps ? this.loop(at => `if (${at} < end) { sweep0x${this.width}(base + ${at}); }`) : ''}
}`;
  }

  private loop(body: (position: string) => string): string {
    const stride = this.layout.lanes * this.width;
    return `for (var step = 0; step < uniforms.steps; step++) {
    let position = first + step * ${stride * this.unrolled};
    ${unroll(this.unrolled, i => body(`position + ${i * stride}`), '\n    ')}
  }`;
  }

  private passCode(pass: ReducePass, index: number): string {
    const id = `${index}_`;
    const result = ReduceRowsProgram.resultName(index);
    const tree = laneTree(id, this.layout.lanes, this.workgroupSize[0], this.layout.subgroups);
    const lift = (j: number): string => `lift${id}(x[${j}], at + ${j})`;
    // Loading from a clamped position, and not behind a branch, lets the unrolled loads overlap.
    const take = this.width === 4 ?
        `let x = loadX${id}4(base + at);
  let value = combineFew${id}(combineFew${id}(${lift(0)}, ${lift(1)}), combineFew${id}(${lift(2)}, ${lift(3)}));` :
        `let value = fetch${id}(base + at, at);`;
    return `${reducerCode(pass, id, this.width)}
var<private> ${result}: Result${id};
${tree.declarations}
fn take${id}(base: i32, position: i32, end: i32) -> Acc${id} {
  let at = select(0, position, position < end);
  ${take}
  return select(identity${id}(), value, position < end);
}
fn reduce${id}(base: i32, first: i32, end: i32, local: i32) -> Acc${id} {
  var acc = identity${id}();
  ${this.loop(at => `acc = combine${id}(acc, take${id}(base, ${at}, end));`)}
  ${tree.statements}
  ${result} = finish${id}(acc, uniforms.count${id});
  return acc;
}`;
  }
}
