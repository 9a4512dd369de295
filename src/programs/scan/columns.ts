/** Scans the middle axis of [outer, length, inner], with a thread for each chunk of each column. Short rows are columns too. */
import {ceilDiv} from '../../arithmetic';
import {unroll, type Width, widthFor} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {StreamingProgram, type Triple} from '../program';
import {componentsOf, outputComponents, readsCarries, scanCode, type ScanPass} from './pass';

export interface ColumnScanLayout {
  readonly outer: number;
  readonly length: number;
  readonly inner: number;
  readonly chunkLength: number;
  /** Whether there may be several chunks. */
  readonly isSplit: boolean;
  /** Whether `inner` changes, so that it cannot count on whole quads. */
  readonly isRagged: boolean;
}

/** Loads in flight for each thread. */
const UNROLL = 4;

export class ScanColumnsProgram extends StreamingProgram {
  constructor(private readonly layout: ColumnScanLayout, private readonly pass: ScanPass) {
    super();
  }

  get variableNames(): string[] {
    return readsCarries(this.pass, this.layout.isSplit) ? ['x', 'carries'] : ['x'];
  }

  get outputShape(): number[] {
    const {outer, length, inner} = this.layout;
    return [outer, this.pass.writesTotals ? this.chunks : length, inner * outputComponents(this.pass)];
  }

  get dispatch(): Triple {
    return this.groupsFor(this.items / this.width);
  }

  private get chunks(): number {
    return ceilDiv(this.layout.length, this.layout.chunkLength);
  }

  private get items(): number {
    return this.layout.outer * this.chunks * this.layout.inner;
  }

  private get width(): Width {
    return componentsOf(this.pass.operator) === 1 && !this.layout.isRagged ? widthFor(this.layout.inner) : 1;
  }

  getUniforms(): Uniforms {
    const {length, inner, chunkLength} = this.layout;
    return {items: int(this.items), length: int(length), inner: int(inner), chunks: int(this.chunks), chunkLength: int(chunkLength)};
  }

  getUserCode(): string {
    const {exclusive, reverse, writesTotals} = this.pass;
    const advance = (i: number): string => {
      const write = writesTotals ? '' : `put(first + (position + ${i}) * stride, acc);`;
      const update = `acc = combine(acc, value${i});`;
      return `if (position + ${i} < end) { ${exclusive ? `${write} ${update}` : `${update} ${write}`} }`;
    };
    return `${scanCode(this.pass, this.layout.isSplit, this.width)}
fn main(thread: i32) {
  let item = thread * ${this.width};
  if (item >= uniforms.items) { return; }
  let column = divMod(item, uniforms.inner);
  let chunk = divMod(column.x, uniforms.chunks);
  let first = (chunk.x * uniforms.length${reverse ? ' + uniforms.length - 1' : ''}) * uniforms.inner + column.y;
  let stride = ${reverse ? '-' : ''}uniforms.inner;
  let start = chunk.y * uniforms.chunkLength;
  let end = min(start + uniforms.chunkLength, uniforms.length);
  var acc = carry(item);
  for (var position = start; position < end; position += ${UNROLL}) {
    ${unroll(UNROLL, i => `let value${i} = take(first + min(position + ${i}, end - 1) * stride);`, '\n    ')}
    ${unroll(UNROLL, advance, '\n    ')}
  }
  ${writesTotals ? 'put(item, acc);' : ''}
}`;
  }
}
