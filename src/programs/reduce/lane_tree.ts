/** Combines the accumulators of the adjacent threads that share a row, and leaves the total in every one of them. */
import type {SubgroupSizes} from '../../device_profile';
import {unroll} from '../../wgsl/syntax';

export interface LaneTree {
  readonly declarations: string;
  /** Statements over `acc` and `local`, which every thread of the workgroup must reach. */
  readonly statements: string;
}

/** `id` ends the names of the accumulator's type and `combine` function. `lanes` is a power of two. */
export function laneTree(id: string, lanes: number, threads: number, subgroups: SubgroupSizes|null): LaneTree {
  if (lanes === 1) return {declarations: '', statements: ''};
  return subgroups === null ? sharedTree(id, lanes, threads) : subgroupTree(id, lanes, threads, subgroups);
}

/** Radix 4 has half the barriers of a binary tree. */
function sharedTree(id: string, lanes: number, threads: number): LaneTree {
  const gather = (from: string, count: number, stride: number): string =>
      unroll(count - 1, i => `acc = combine${id}(acc, shared${id}[${from} + ${(i + 1) * stride}]);`, ' ');
  const lines = [`let lane = local % ${lanes};`, `shared${id}[local] = acc;`, 'workgroupBarrier();'];
  let active = lanes;
  while (active > 8) {
    active /= 4;
    lines.push(`if (lane < ${active}) { ${gather('local', 4, active)} shared${id}[local] = acc; }`, 'workgroupBarrier();');
  }
  lines.push(`acc = shared${id}[local - lane];`, gather('local - lane', active, 1));
  return {declarations: `var<workgroup> shared${id}: array<Acc${id}, ${threads}>;`, statements: lines.join('\n  ')};
}

/** A butterfly within each subgroup; only a row that can span several then meets in shared memory. */
function subgroupTree(id: string, lanes: number, threads: number, {min, max}: SubgroupSizes): LaneTree {
  const butterfly = unroll(Math.log2(Math.min(lanes, max)), step => {
    const distance = 2 ** step;
    const combined = `combine${id}(acc, subgroupShuffleXor(acc, ${distance}u))`;
    return `acc = ${distance < min ? combined : `select(acc, ${combined}, ${distance} < subgroupLanes)`};`;
  }, '\n  ');
  if (lanes <= min) return {declarations: '', statements: `_ = subgroupLanes;\n  ${butterfly}`};
  return {
    declarations: `var<workgroup> shared${id}: array<Acc${id}, ${threads / min}>;`,
    statements: `${butterfly}
  let shift = firstTrailingBit(u32(min(subgroupLanes, ${lanes})));
  if (((local >> shift) << shift) == local) { shared${id}[local >> shift] = acc; }
  workgroupBarrier();
  let firstPart = (local & ${-lanes}) >> shift;
  acc = shared${id}[firstPart];
  for (var part = 1; part < (${lanes} >> shift); part++) { acc = combine${id}(acc, shared${id}[firstPart + part]); }`,
  };
}
