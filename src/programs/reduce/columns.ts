/** Reduces the middle axis of [outer, length, inner] in place, with adjacent threads on adjacent columns. */
import {ceilDiv, roundUp} from '../../arithmetic';
import {unroll, type Width, widthFor} from '../../wgsl/syntax';
import {int, uint, type Uniforms} from '../../wgsl/uniform_block';
import {codeOfTwin, StreamingProgram, type Triple} from '../program';
import {outputComponents, readsScalars, type ReducePass, reducerCode, storeAccumulator} from './reducers';

export interface ColumnLayout {
  readonly outer: number;
  readonly length: number;
  readonly inner: number;
  /** The reduced axis is cut into this many chunks, with a result for each. */
  readonly chunks: number;
  /** Threads that share one column of a chunk: a power of two. */
  readonly lanes: number;
  /** The number of columns changes from call to call, so the shader must not depend on it. */
  readonly isRagged?: boolean;
}

export const COLUMN_THREADS = 256;
const UNROLL = 4;

/** Columns that one thread takes. Wide accumulators would outgrow the default shared memory at four. */
export function columnWidth(pass: ReducePass, inner: number): Width {
  return readsScalars(pass) && pass.reducer.components <= 2 ? widthFor(inner) : 1;
}

export class ReduceColumnsProgram extends StreamingProgram {
  constructor(private readonly layout: ColumnLayout, private readonly pass: ReducePass) {
    super();
  }

  get variableNames(): string[] {
    return ['x'];
  }

  get outputShape(): number[] {
    const {outer, chunks, inner} = this.layout;
    return [outer, chunks, inner * outputComponents(this.pass)];
  }

  override get workgroupSize(): Triple {
    return [COLUMN_THREADS, 1, 1];
  }

  get dispatch(): Triple {
    return this.groupsFor(this.items * this.layout.lanes);
  }

  get picksElements(): boolean {
    return this.pass.reducer.picksElements === true;
  }

  get holdsUserCode(): boolean {
    return this.pass.reducer.holdsUserCode === true;
  }

  private get width(): Width {
    return this.layout.isRagged ? 1 : columnWidth(this.pass, this.layout.inner);
  }

  private get items(): number {
    const {outer, chunks, inner} = this.layout;
    return outer * chunks * inner / this.width;
  }

  getUniforms(): Uniforms {
    const {length, inner, chunks, lanes} = this.layout;
    const chunkLength = roundUp(ceilDiv(length, chunks), lanes);
    return {
      items: int(this.items),
      length: int(length),
      inner: int(inner),
      chunks: int(chunks),
      chunkLength: int(chunkLength),
      steps: int(ceilDiv(chunkLength, lanes * UNROLL)),
      count: int(this.pass.count),
      lanes: int(lanes),
      columnBits: uint(Math.log2(COLUMN_THREADS / lanes)),
    };
  }

  getUserCode(): string {
    const layout = {...this.layout, outer: 0, length: 0, inner: this.width};
    return codeOfTwin(new ReduceColumnsProgram(layout, {...this.pass, count: 0}));
  }

  writeCode(): string {
    const {width, pass} = this;
    const isShared = this.layout.lanes > 1;
    const each = (code: (j: number) => string): string => unroll(width, code, ' ');
    const take = (i: number): string => `{
      let position = first + (step * ${UNROLL} + ${i}) * lanes;
      let at = select(0, position, position < end);
      ${width === 4 ? 'let x = loadX4(base + at * uniforms.inner);' : ''}
      ${each(j => `acc${j} = combine(acc${j}, select(identity(), ${
        width === 4 ? `lift(x[${j}], at)` : 'fetch(base + at * uniforms.inner, at)'}, position < end));`)}
    }`;
    return `${reducerCode(pass, '', width)}
${isShared ? `var<workgroup> partials: array<Acc, ${COLUMN_THREADS * width}>;` : ''}
fn main(group: vec3<i32>, local: i32) {
  let lanes = ${isShared ? 'uniforms.lanes' : 1};
  let columnBits = ${isShared ? 'uniforms.columnBits' : `${Math.log2(COLUMN_THREADS)}u`};
  let wanted = (group.x << columnBits) + (local & ((1 << columnBits) - 1));
  // Threads past the end repeat the last item, because all must reach the barriers.
  let item = min(wanted, uniforms.items - 1);
  let lane = local >> columnBits;
  let sliceAndColumn = divMod(item * ${width}, uniforms.inner);
  let outerAndChunk = divMod(sliceAndColumn.x, uniforms.chunks);
  let base = outerAndChunk.x * uniforms.length * uniforms.inner + sliceAndColumn.y;
  let start = outerAndChunk.y * uniforms.chunkLength;
  let end = min(start + uniforms.chunkLength, uniforms.length);
  let first = start + lane;
  ${each(j => `var acc${j} = identity();`)}
  for (var step = 0; step < uniforms.steps; step++) {
    ${unroll(UNROLL, take, ' ')}
  }
  ${isShared ? this.combineLanes() : ''}
  if (wanted == item && lane == 0) { ${this.storeCode()} }
}`;
  }

  /** Four lanes become one in each round. Their number is a uniform, so that all numbers share a shader. */
  private combineLanes(): string {
    const each = (code: (j: number) => string): string => unroll(this.width, code, ' ');
    return `for (var left = lanes; left > 1; left = max(left >> 2u, 1)) {
    let next = max(left >> 2u, 1);
    if (lane >= next && lane < left) { ${each(j => `partials[local + ${j * COLUMN_THREADS}] = acc${j};`)} }
    workgroupBarrier();
    for (var other = next; lane < next && other < left; other += next) {
      ${each(j => `acc${j} = combine(acc${j}, partials[local + ${j * COLUMN_THREADS} + (other << columnBits)]);`)}
    }
  }`;
  }

  private storeCode(): string {
    const {width, pass} = this;
    if (width === 1 || outputComponents(pass) > 1) {
      return unroll(width, j => storeAccumulator(pass, '', `item * ${width} + ${j}`, `acc${j}`), ' ');
    }
    const value = (j: number): string => pass.writesPartials ? `acc${j}` : `finish(acc${j}, uniforms.count)`;
    return `store4(item * 4, vec4(${unroll(4, value, ', ')}));`;
  }
}
