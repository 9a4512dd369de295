/** Adds the slices updates [batch, count, slice] into the output [batch, slots, slice], at the slots that the tuples name. */
import {ceilDiv, product} from '../../arithmetic';
import {type ScalarType, unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import type {LoadFusion, Triple, WebGPUProgram} from '../program';
import {tupleCode, tupleUniforms} from './index_tuples';

export interface ScatterLayout {
  readonly batch: number;
  /** The sizes of the indexed axes. */
  readonly limits: readonly number[];
  readonly count: number;
  readonly slice: number;
}

const THREADS = 256;
const PER_THREAD = 4;
const CACHE_BITS = 8;

/**
 * WGSL has no atomic float addition, and in a compare-exchange loop all contenders but one fail each round. Here a
 * thread that finds the cell taken leaves its own sum there and carries the other on, so contenders merge their work.
 */
function addFunction(name: string, cells: string, type: ScalarType): string {
  if (type === 'i32') return `fn ${name}(at: i32, bits: i32) { if (bits != 0) { atomicAdd(&${cells}[at], bits); } }`;
  return `fn ${name}(at: i32, bits: i32) {
  var carried = bits;
  while ((carried & 0x7fffffff) != 0) {
    carried = atomicExchange(&${cells}[at], carried);
    if ((carried & 0x7fffffff) != 0) {
      carried = bitcast<i32>(bitcast<f32>(carried) + bitcast<f32>(atomicExchange(&${cells}[at], 0)));
    }
  }
}`;
}

/** A workgroup first sums its updates in a direct-mapped cache, so that it sends a popular address only one. */
export class ScatterAddProgram implements WebGPUProgram {
  /** With `sourceRows`, update i is row `sources[i]` of the updates, which have that many rows. */
  constructor(
      private readonly layout: ScatterLayout, private readonly type: ScalarType, private readonly sourceRows: number|null,
      private readonly hasSlices: boolean) {}

  get variableNames(): string[] {
    return this.sourceRows === null ? ['updates', 'indices'] : ['updates', 'indices', 'sources'];
  }

  get outputShape(): number[] {
    const {batch, limits, slice} = this.layout;
    return [batch, product(limits), slice];
  }

  get workgroupSize(): Triple {
    return [THREADS, 1, 1];
  }

  get dispatch(): Triple {
    return [ceilDiv(this.elements, THREADS * PER_THREAD), 1, 1];
  }

  get loadFusion(): LoadFusion {
    return 'any';
  }

  get atomic(): boolean {
    return true;
  }

  private get elements(): number {
    const {batch, count, slice} = this.layout;
    return batch * count * slice;
  }

  getUniforms(): Uniforms {
    const {limits, count, slice} = this.layout;
    return {
      elements: int(this.elements),
      slots: int(product(limits)),
      count: int(count),
      slice: int(slice),
      sourceRows: int(this.sourceRows ?? 0),
      ...tupleUniforms(limits),
    };
  }

  getUserCode(): string {
    const each = (code: (i: number) => string): string => unroll(PER_THREAD, code, '\n  ');
    return `${tupleCode(this.layout.limits)}
var<workgroup> cachedAddresses: array<atomic<i32>, ${2 ** CACHE_BITS}>;
var<workgroup> cachedSums: array<atomic<i32>, ${2 ** CACHE_BITS}>;
${addFunction('addToCache', 'cachedSums', this.type)}
${addFunction('addToOutput', 'atomicOutput', this.type)}
struct Update { address: i32, bits: i32, line: i32 }
${this.fetchCode()}
fn claimLine(update: Update) {
  if (update.bits != 0) { atomicStore(&cachedAddresses[update.line], update.address); }
}
fn cache(update: Update) -> bool {
  let isCached = (update.bits != 0) & (atomicLoad(&cachedAddresses[update.line]) == update.address);
  if (isCached) { addToCache(update.line, update.bits); }
  return isCached;
}
fn send(update: Update, isCached: bool) {
  var bits = update.bits;
  // The first thread to come takes the whole sum, and leaves zero for the others.
  if (isCached) { bits = atomicExchange(&cachedSums[update.line], 0); }
  addToOutput(update.address, bits);
}
fn main(group: vec3<i32>, local: i32) {
  ${each(i => `let update${i} = fetch(group.x * ${THREADS * PER_THREAD} + ${i * THREADS} + local, group.x);`)}
  ${each(i => `claimLine(update${i});`)}
  workgroupBarrier();
  ${each(i => `let isCached${i} = cache(update${i});`)}
  workgroupBarrier();
  ${each(i => `send(update${i}, isCached${i});`)}
}`;
  }

  /** An update that goes nowhere is zero. */
  private fetchCode(): string {
    const {batch} = this.layout;
    const load = this.sourceRows === null ? 'let value = loadUpdates(element);' : `let row = i32(loadSources(inSlice.x));
  let hasRow = u32(row) < u32(uniforms.sourceRows);
  let value = select(UpdatesType(), loadUpdates(select(0, row, hasRow) * uniforms.slice + inSlice.y), hasRow);`;
    return `fn fetch(wanted: i32, salt: i32) -> Update {
  let element = min(wanted, uniforms.elements - 1);
  let inSlice = ${this.hasSlices ? 'divMod(element, uniforms.slice)' : 'vec2(element, 0)'};
  let slot = slotOf(inSlice.x);
  let address = (${batch > 1 ? 'divMod(inSlice.x, uniforms.count).x * uniforms.slots + ' : ''}max(slot, 0)) * uniforms.slice + inSlice.y;
  ${load}
  // Each workgroup has a hash of its own, so that two popular addresses do not collide in all of them.
  let line = (u32(address) * ((u32(salt) * 2u + 1u) * 0x9e3779b1u)) >> ${32 - CACHE_BITS}u;
  return Update(address, select(0, bitcast<i32>(${this.type}(value)), (slot >= 0) & (wanted == element)), i32(line));
}`;
  }
}
