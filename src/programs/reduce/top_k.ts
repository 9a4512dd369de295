/** A tournament for the k largest elements of each row of x. Each round turns a row of candidate indices into a shorter one. */
import {ceilDiv, ceilPowerOfTwo} from '../../arithmetic';
import type {ScalarType} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {ELEMENT_WORK, FusingProgram, PerElementProgram, type Triple} from '../program';

/** Each `span` of a row's candidates, or fewer at its end, yields its best `keep` in order. */
export interface TopKRound {
  readonly rows: number;
  /** The length of a row of x. */
  readonly length: number;
  readonly type: ScalarType;
  readonly candidates: number;
  readonly span: number;
  readonly keep: number;
  /** Whether its shader must serve any span. */
  readonly isOpen: boolean;
}

/** Entries that fill WebGPU's default workgroup memory. */
export const LONGEST_SPAN = 2048;
const THREADS = 256;

function survivorsOf({candidates, span, keep}: TopKRound): number {
  return Math.floor(candidates / span) * keep + Math.min(candidates % span, keep);
}

function roundUniforms(round: TopKRound): Uniforms {
  const {length, candidates, span, keep} = round;
  return {length: int(length), candidates: int(candidates), span: int(span), keep: int(keep), survivors: int(survivorsOf(round))};
}

/** An entry is a key and an index. NaN is the largest value, and ties go to the lower index, so the order is total. */
function entryCode(type: ScalarType): string {
  return `fn entryOf(row: i32, index: i32) -> vec2<i32> {
  let value = loadX(row * uniforms.length + index);
  return vec2(${type === 'f32' ? 'select(orderedBits(value), 0x7fffffff, isNan(value))' : 'value'}, index);
}
fn beats(a: vec2<i32>, b: vec2<i32>) -> bool { return (a.x > b.x) | ((a.x == b.x) & (a.y < b.y)); }`;
}

/**
 * Bitonic selection in workgroup memory, in O(span log^2 keep): it sorts runs just long enough to hold `keep`, then
 * folds the span in half until one run is left, each time dropping the half that loses. `span` is a power of two.
 */
export class TopKSelectProgram extends FusingProgram {
  /** The first round has no input `candidates`: they are all of the row. */
  constructor(private readonly round: TopKRound, private readonly isFirst: boolean) {
    super();
  }

  get variableNames(): string[] {
    return this.isFirst ? ['x'] : ['x', 'candidates'];
  }

  get outputShape(): number[] {
    return [this.round.rows, survivorsOf(this.round)];
  }

  override get workgroupSize(): Triple {
    return [THREADS, 1, 1];
  }

  get dispatch(): Triple {
    return [ceilDiv(this.round.rows * this.spansPerRow * this.round.span, this.tile), 1, 1];
  }

  get work(): number {
    const {rows, candidates, keep} = this.round;
    return rows * candidates * (1 + Math.log2(keep)) ** 2 * ELEMENT_WORK;
  }

  private get spansPerRow(): number {
    return ceilDiv(this.round.candidates, this.round.span);
  }

  /** Short spans share a workgroup, so that every thread has a pair to compare. */
  private get tile(): number {
    return this.round.isOpen ? LONGEST_SPAN : Math.max(this.round.span, THREADS * 2);
  }

  getUniforms(): Uniforms {
    const {rows, span, keep} = this.round;
    return {
      ...roundUniforms(this.round),
      rows: int(rows),
      spansPerRow: int(this.spansPerRow),
      spanBits: int(Math.log2(span)),
      runBits: int(Math.log2(ceilPowerOfTwo(keep))),
    };
  }

  getUserCode(): string {
    const {tile} = this;
    const eachEntry = (body: string): string => `for (var i = local; i < ${tile}; i += ${THREADS}) {
    let place = divMod(firstSpan + (i >> spanBits), uniforms.spansPerRow);
    let row = place.x;
    let offset = i & (uniforms.span - 1);
    let position = place.y * uniforms.span + offset;
    let exists = (row < uniforms.rows) & (position < uniforms.candidates);
    ${body}
  }`;
    return `${entryCode(this.round.type)}
var<workgroup> entries: array<vec2<i32>, ${tile}>;
// In the first 2^liveBits entries of every span, orders each entry whose given bit is clear with the one at its index ^ mask.
fn exchange(local: i32, liveBits: i32, bit: i32, mask: i32) {
  let below = (1i << u32(bit)) - 1;
  let pairs = ${tile / 2}i >> u32(uniforms.spanBits - liveBits);
  for (var pair = local; pair < pairs; pair += ${THREADS}) {
    let live = ((pair & ~below) << 1u) | (pair & below);
    let at = ((live >> u32(liveBits)) << u32(uniforms.spanBits)) | (live & ((1i << u32(liveBits)) - 1));
    let first = entries[at];
    let second = entries[at ^ mask];
    if (beats(second, first)) {
      entries[at] = second;
      entries[at ^ mask] = first;
    }
  }
  workgroupBarrier();
}
fn mirror(local: i32, liveBits: i32, bits: i32) {
  exchange(local, liveBits, bits - 1, (1i << u32(bits)) - 1);
}
fn sortBitonicRuns(local: i32, liveBits: i32, bits: i32) {
  for (var bit = bits - 1; bit >= 0; bit--) { exchange(local, liveBits, bit, 1i << u32(bit)); }
}
fn main(group: vec3<i32>, local: i32) {
  let spanBits = u32(uniforms.spanBits);
  let firstSpan = group.x * (${tile}i >> spanBits);
  ${eachEntry(`let safeRow = select(0, row, exists);
    let safePosition = select(0, position, exists);
    let entry = entryOf(safeRow, ${this.isFirst ? 'safePosition' : 'loadCandidates(safeRow * uniforms.candidates + safePosition)'});
    entries[i] = select(vec2(-0x7fffffff - 1, 0x7fffffff), entry, exists);`)}
  workgroupBarrier();
  for (var bits = 1; bits <= uniforms.runBits; bits++) {
    mirror(local, uniforms.spanBits, bits);
    sortBitonicRuns(local, uniforms.spanBits, bits - 1);
  }
  for (var liveBits = uniforms.spanBits; liveBits > uniforms.runBits; liveBits--) {
    mirror(local, liveBits, liveBits);
    sortBitonicRuns(local, liveBits - 1, uniforms.runBits);
  }
  ${eachEntry(`let destination = row * uniforms.survivors + place.y * uniforms.keep + offset;
    if (exists & (offset < uniforms.keep)) { store(destination, entries[i].y); }`)}
}`;
  }
}

/** Merges the two sorted halves of each span, for a k too large for workgroup memory. A thread finds its entry by bisection. */
export class TopKMergeProgram extends PerElementProgram {
  readonly variableNames = ['x', 'candidates'];

  constructor(private readonly round: TopKRound) {
    super([round.rows, survivorsOf(round)]);
  }

  getUniforms(): Uniforms {
    return roundUniforms(this.round);
  }

  getElementCode(): string {
    return `${entryCode(this.round.type)}
fn candidate(row: i32, position: i32) -> vec2<i32> { return entryOf(row, loadCandidates(row * uniforms.candidates + position)); }
fn element(index: i32) -> i32 {
  let inRow = divMod(index, uniforms.survivors);
  let row = inRow.x;
  let inSpan = divMod(inRow.y, uniforms.keep);
  let rank = inSpan.y;
  let left = inSpan.x * uniforms.span;
  let right = min(left + uniforms.span / 2, uniforms.candidates);
  let end = min(left + uniforms.span, uniforms.candidates);
  // How many of the entries that rank before this one come from the left half.
  var low = max(0, rank - (end - right));
  var high = min(rank, right - left);
  while (low < high) {
    let middle = (low + high) >> 1u;
    if (beats(candidate(row, left + middle), candidate(row, right + rank - 1 - middle))) { low = middle + 1; } else { high = middle; }
  }
  let nextLeft = left + low;
  let nextRight = right + rank - low;
  let a = candidate(row, min(nextLeft, right - 1));
  let b = candidate(row, min(nextRight, end - 1));
  return select(b.y, a.y, (nextRight >= end) | ((nextLeft < right) & beats(a, b)));
}`;
  }
}
