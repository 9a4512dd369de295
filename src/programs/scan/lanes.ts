/** Scans one accumulator from each of the `uniforms.lanes` adjacent threads that share a row. */
import type {SubgroupSizes} from '../../device_profile';
import {unroll} from '../../wgsl/syntax';

/** Half the barriers of a binary scan. */
const RADIX = 4;

type Each = (code: (i: number) => string) => string;

/** `scanLanes` leaves in `totals0`, `totals1`, ... the inclusive scan of each of its `count` arguments. */
export function scanLanesCode(count: number, threads: number, subgroups: SubgroupSizes|null): string {
  const each: Each = code => unroll(count, code, ' ');
  const publish = `workgroupBarrier(); ${each(i => `totals${i}[local] = acc${i};`)} workgroupBarrier();`;
  return `${each(i => `var<workgroup> totals${i}: array<Acc, ${threads}>;`)}
fn scanLanes(local: i32, lane: i32, ${unroll(count, i => `own${i}: Acc`, ', ')}) {
  ${each(i => `var acc${i} = own${i};`)}
  ${subgroups === null ? inSharedMemory(each, publish) : inSubgroups(each, publish, subgroups)}
}`;
}

function inSharedMemory(each: Each, publish: string): string {
  const reach = (step: number): string =>
      `if (lane >= ${step} * distance) { ${each(i => `acc${i} = combine(totals${i}[local - ${step} * distance], acc${i});`)} }`;
  return `${publish}
  for (var distance = 1; distance < uniforms.lanes; distance *= ${RADIX}) {
    ${unroll(RADIX - 1, i => reach(i + 1), '\n    ')}
    ${publish}
  }`;
}

/** Each subgroup scans by shuffles, and then takes in the last totals of the row's earlier subgroups. */
function inSubgroups(each: Each, publish: string, {max}: SubgroupSizes): string {
  const shift = (step: number): string =>
      each(i => `acc${i} = select(acc${i}, combine(subgroupShuffleUp(acc${i}, ${2 ** step}u), acc${i}), within >= ${2 ** step});`);
  return `let within = lane & (subgroupLanes - 1);
  ${unroll(Math.log2(max), shift, '\n  ')}
  ${publish}
  for (var back = within + 1; back <= lane; back += subgroupLanes) {
    ${each(i => `acc${i} = combine(totals${i}[local - back], acc${i});`)}
  }
  ${publish}`;
}
