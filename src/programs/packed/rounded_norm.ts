/**
 * Normalizes rows and rounds them as rounded_rows.ts does, with a workgroup for each row. A thread rounds a whole block, so the row passes
 * through shared memory in spans, and adjacent threads still load and store adjacent elements.
 */
import {ceilPowerOfTwo, clamp} from '../../arithmetic';
import type {SubgroupSizes} from '../../device_profile';
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {codeOfTwin, FusingProgram, type Triple} from '../program';
import {laneTree} from '../reduce/lane_tree';
import {BLOCK_PITCH, QUADS_PER_BLOCK, ROUNDED_BLOCK, type RoundedRows, roundingCode, WORDS_PER_BLOCK} from './rounded_rows';

/**
 * The rows are the input `finished`, computed from `product0`: x times or over the input `factor`. That is computed from `squares`:
 * the sum or the mean of the squares of a row of x.
 */
export interface RoundedNorm extends RoundedRows {
  /** Whether x is taken less the mean of its row. */
  readonly centres: boolean;
  readonly isMean: boolean;
  readonly divides: boolean;
  /** The result is then the rows as floats, and the blocks are a second one. */
  readonly keepsRows: boolean;
}

/** Of each thread, in a span. */
const QUADS = 2;

export class RoundedNormProgram extends FusingProgram {
  constructor(private readonly norm: RoundedNorm, private readonly subgroups: SubgroupSizes|null) {
    super();
  }

  get variableNames(): string[] {
    return ['x', 'factor', 'finished'];
  }

  get outputShape(): number[] {
    const {rows, depth, keepsRows} = this.norm;
    return [rows, keepsRows ? depth : depth / ROUNDED_BLOCK * WORDS_PER_BLOCK];
  }

  /** No fewer than the largest subgroup has. */
  override get workgroupSize(): Triple {
    return [clamp(ceilPowerOfTwo(this.norm.depth / (4 * QUADS)), 128, 256), 1, 1];
  }

  get dispatch(): Triple {
    return [this.norm.rows, 1, 1];
  }

  getUniforms(): Uniforms {
    return {depth: int(this.norm.depth)};
  }

  getUserCode(): string {
    return codeOfTwin(new RoundedNormProgram({...this.norm, rows: 0}, this.subgroups));
  }

  writeCode(): string {
    const {centres, isMean, divides, keepsRows, splitsOctets} = this.norm;
    const [threads] = this.workgroupSize;
    const [span, blocks] = [threads * QUADS * 4, threads * QUADS / QUADS_PER_BLOCK];
    const centred = (index: string): string => `(loadX4(${index})${centres ? ' - mean' : ''})`;
    const staged = (quad: number): string => `staged[local * ${BLOCK_PITCH} + ${quad}]`;
    return `${this.subgroups === null ? '' : 'enable subgroups;'}
var<private> mean: f32;
var<private> squares: vec4<f32>;
var<private> product0: vec4<f32>;
var<workgroup> staged: array<vec4<i32>, ${blocks * BLOCK_PITCH}>;
${centres ? this.sumCode('Elements', index => `loadX4(${index})`, 'x') : ''}
${this.sumCode('Squares', centred, 'x * x')}
fn main(group: vec3<i32>, local: i32) {
  let depth = uniforms.depth;
  let base = group.x * depth;
  ${centres ? 'mean = sumOfElements(base, local) / f32(depth);' : ''}
  squares = vec4(sumOfSquares(base, local)${isMean ? ' / f32(depth)' : ''});
  let factor = loadFactor(group.x);
  for (var start = 0; start < depth; start += ${span}) {
    let length = min(depth - start, ${span});
    ${unroll(QUADS, i => `{
      let quad = local + ${i * threads};
      let index = base + start + min(quad * 4, length - 4);
      product0 = ${centred('index')} ${divides ? '/' : '*'} factor;
      let value = loadFinished4(index);
      staged[quad + (quad >> ${Math.log2(QUADS_PER_BLOCK)}u)] = bitcast<vec4<i32>>(value);
      ${keepsRows ? 'if (quad * 4 < length) { store4(index, value); }' : ''}
    }`, ' ')}
    workgroupBarrier();
    let blocks = length / ${ROUNDED_BLOCK};
    if (local < blocks) {
      ${roundingCode(splitsOctets, quad => `bitcast<vec4<f32>>(${staged(quad)})`, (quad, words) => `${staged(quad)} = ${words};`)}
    }
    workgroupBarrier();
    let firstWord = (base + start) / ${ROUNDED_BLOCK} * ${WORDS_PER_BLOCK};
    for (var word = local; word < blocks * ${WORDS_PER_BLOCK}; word += ${threads}) {
      let quad = word / ${WORDS_PER_BLOCK} * ${BLOCK_PITCH} + word % ${WORDS_PER_BLOCK} / 4;
      ${keepsRows ? 'storeSecond' : 'store'}(firstWord + word, staged[quad][word & 3]);
    }
    workgroupBarrier();
  }
}`;
  }

  /** Declares `sumOfID`, which gives every thread the sum of `term` over the row's quads `x`. */
  private sumCode(id: string, load: (index: string) => string, term: string): string {
    const [threads] = this.workgroupSize;
    const tree = laneTree(id, threads, threads, this.subgroups);
    return `alias Acc${id} = f32;
${tree.declarations}
fn combine${id}(a: f32, b: f32) -> f32 { return a + b; }
fn sumOf${id}(base: i32, local: i32) -> f32 {
  var sums = vec4<f32>();
  for (var start = 0; start < uniforms.depth; start += ${threads * QUADS * 4}) {
    ${unroll(QUADS, i => `{
      let at = start + (local + ${i * threads}) * 4;
      let x = ${load('base + min(at, uniforms.depth - 4)')};
      sums += select(vec4<f32>(), ${term}, at < uniforms.depth);
    }`, ' ')}
  }
  var acc = (sums.x + sums.y) + (sums.z + sums.w);
  ${tree.statements}
  return acc;
}`;
  }
}
