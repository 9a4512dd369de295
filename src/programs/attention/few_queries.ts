/** Attention for a few queries, as in generating a token. A workgroup takes one query and a split of the keys, a key for each thread. */
import {ceilDiv, ceilPowerOfTwo} from '../../arithmetic';
import {unroll} from '../../wgsl/syntax';
import type {Triple} from '../program';
import {type Attention, AttentionProgram, weighTogether} from './attention';

const THREADS = 256;

export class FewQueriesProgram extends AttentionProgram {
  constructor(attention: Attention) {
    super(attention, THREADS);
  }

  override get workgroupSize(): Triple {
    return [THREADS, 1, 1];
  }

  get dispatch(): Triple {
    return [this.attention.batches * this.attention.queries, this.splits, 1];
  }

  getUserCode(): string {
    const [headQuads, valueQuads] = [this.attention.headSize, this.attention.valueSize].map(size => ceilDiv(size, 4));
    // For the values, the threads are `lanes` rows of `across`. A row takes every so many keys.
    const across = ceilPowerOfTwo(valueQuads);
    const lanes = THREADS / across;
    return `${this.sharedCode(1)}
var<workgroup> query: array<vec4<f32>, ${headQuads}>;
var<workgroup> weights: array<f32, ${THREADS}>;
var<workgroup> maxima: array<f32, 16>;
var<workgroup> sums: array<vec4<f32>, ${THREADS}>;
var<workgroup> totals: array<f32, ${lanes}>;
fn main(group: vec3<i32>, local: i32) {
  let row = group.x;
  let at = divMod(row, uniforms.queries);
  let firstRows = firstRowsOf(at.x);
  let seen = keysSeenBy(at.x, at.y);
  let start = seen.x + group.y * ${THREADS};
  let count = min(${THREADS}, seen.y - start);
  if (local < ${headQuads}) { query[local] = quadOfQ(row, local); }
  workgroupBarrier();
  var logit = LEAST;
  if (local < count) {
    var products = vec4(0.0);
    for (var quad = 0; quad < ${headQuads}; quad++) { products += query[quad] * quadOfK(firstRows.x + start + local, quad); }
    logit = logitOf(products.x + products.y + products.z + products.w, row * uniforms.keys + start + local);
  }
  var largest = LEAST;
  ${weighTogether(THREADS)}
  let lane = local / ${across};
  let quad = local % ${across};
  var sum = vec4(0.0);
  var total = 0.0;
  for (var first = lane; first < count; first += ${lanes * 4}) {
    ${unroll(4, i => `{
      let key = first + ${i * lanes};
      let weight = select(0.0, weights[min(key, ${THREADS - 1})], key < count);
      sum += weight * select(vec4(0.0), quadOfV(firstRows.y + start + min(key, count - 1), quad), key < count);
      total += weight;
    }`, ' ')}
  }
  sums[local] = sum;
  if (quad == 0) { totals[lane] = total; }
  workgroupBarrier();
  if (local >= ${valueQuads}) { return; }
  for (var other = 1; other < ${lanes}; other++) {
    sum += sums[other * ${across} + local];
    total += totals[other];
  }
  storeSums(row, group.y, local, sum, largest, total);
  if (local == 0) { storeTotal(row, group.y, largest, total); }
}`;
  }
}
