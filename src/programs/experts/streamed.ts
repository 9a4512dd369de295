/**
 * The experts' product for a few tokens, whose time is that of reading the chosen matrices. A thread sums a block of four columns.
 * Lanes share a block's depth and, where it mixes, the token's pairs. They add their sums in shared memory.
 */
import {ceilDiv} from '../../arithmetic';
import {unroll} from '../../wgsl/syntax';
import type {Uniforms} from '../../wgsl/uniform_block';
import {type BlockOfSums, ChunkLoops} from '../packed/chunk_loops';
import {elementsPerChunk} from '../packed/formats';
import {idOf, type Unpacking, unpackingCode, unpackingInputs, unpackingUniforms} from '../packed/unpack';
import {codeOfTwin, FusingProgram, type Triple} from '../program';
import {type ExpertProduct, expertUniforms, finishingCode, resultShapeOf, rowOfPair, sideInputsOf} from './product';

export const STREAMING_THREADS = 256;

/** The lanes are powers of two. There are at least four along the depth, and at most a quarter of the threads in all. */
export interface StreamingConfig extends Pick<BlockOfSums, 'columnsPerLoop'> {
  readonly depthLanes: number;
  readonly pairLanes: number;
}

export class StreamedExpertsProgram extends FusingProgram {
  /** The depth is a whole number of the weight's chunks. */
  constructor(private readonly product: ExpertProduct, private readonly weight: Unpacking, private readonly config: StreamingConfig) {
    super();
  }

  get variableNames(): string[] {
    return ['a', ...sideInputsOf(this.product), ...unpackingInputs(this.weight, idOf(0))];
  }

  get outputShape(): number[] {
    return resultShapeOf(this.product);
  }

  override get workgroupSize(): Triple {
    return [STREAMING_THREADS, 1, 1];
  }

  get dispatch(): Triple {
    return [ceilDiv(this.product.columns, 4 * this.blocks), this.outputShape[0], 1];
  }

  get work(): number {
    const {tokens, k, columns, depth} = this.product;
    return tokens * k * columns * depth * 5;
  }

  private get blocks(): number {
    return STREAMING_THREADS / (this.config.depthLanes * this.config.pairLanes);
  }

  getUniforms(): Uniforms {
    return {...expertUniforms(this.product), ...unpackingUniforms(this.weight, idOf(0))};
  }

  getUserCode(): string {
    return codeOfTwin(new StreamedExpertsProgram({...this.product, tokens: 0}, this.weight, this.config));
  }

  writeCode(): string {
    const {product, weight, blocks, config: {depthLanes, pairLanes, columnsPerLoop}} = this;
    const {gate, mixes} = product;
    const outputs = gate === null ? 4 : 2;
    const loops = new ChunkLoops(
        {along: 'depth', weights: [weight], norm: null}, {blockRows: 1, blockColumns: 4, columnsPerLoop}, j => `starts[${j}]`);
    // Four adjacent threads read 64 adjacent bytes, and the next ones the same activations for other columns.
    return `${unpackingCode(weight, idOf(0))}
${finishingCode(product)}
alias Sum = vec4<f32>;
var<workgroup> partials: array<Sum, ${STREAMING_THREADS}>;
fn main(group: vec3<i32>, local: i32) {
  let width = uniforms.columns${gate === null ? '' : ' >> 1u'};
  let block = (local >> 2u) & ${blocks - 1};
  let anyLane = ((local >> ${Math.log2(blocks)}u) & ~3) | (local & 3);
  let lane = anyLane & ${depthLanes - 1};
  let stride = ${depthLanes * elementsPerChunk(weight.format)};
  // Threads past the last output repeat it, because all must reach the barrier.
  let outputs = min((group.x * ${blocks} + block) * ${outputs} + vec4(0, 1, 2, 3), vec4(width - 1));
  let columns = ${gate === null ? 'outputs' : 'vec4(columnsOf(outputs.x), columnsOf(outputs.y))'};
  var total = Sum();
  ${mixes ? `for (var turn = anyLane >> ${Math.log2(depthLanes)}u; turn < uniforms.k; turn += ${pairLanes})` : ''} {
    let pair = ${mixes ? 'group.y * uniforms.k + turn' : 'group.y'};
    let expert = expertOf(pair);
    if (isInPart(expert)) {
      let row0 = ${rowOfPair(product, 'pair')} * uniforms.depth;
      let starts = (expert * uniforms.columns + columns) * uniforms.depth;
      var sum0_0 = Sum();
      if (lane == 0) { sum0_0 = Sum(${unroll(4, j => `biasOf(expert, columns[${j}])`, ', ')}); }
      ${loops.code()}
      total += sum0_0${mixes ? ' * weightOf(pair)' : ''};
    }
  }
  partials[anyLane * ${blocks} + block] = total;
  workgroupBarrier();
  let output = group.x * ${blocks * outputs} + local;
  if ((local >= ${blocks * outputs}) | (output >= width)) { return; }
  var sums = Sum();
  for (var at = local / ${outputs}; at < ${STREAMING_THREADS}; at += ${4 * blocks}) {
    sums += ${unroll(4, j => `partials[at + ${j * blocks}]`, ' + ')};
  }
  let half = select(sums.xy, sums.zw, (local & ${outputs / 2}) != 0);
  store(group.y * width + output, ${gate === null ? 'select(half.x, half.y, (local & 1) != 0)' : 'gated(half.x, half.y)'});
}`;
  }
}
