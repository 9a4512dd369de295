/** Lays out a plan's temporaries in a few buffers, by their lifetimes. Its large outputs may be the last values in those. */
import {roundUp} from '../../arithmetic';
import type {Plan} from '../plan';

/** Below this, saving memory is not worth new bind groups. */
export const LARGE_BYTES = 2 ** 20;
/** Where sizes change, buffers up to this size get room to spare, so that the next sizes find them and their bind groups again. */
export const MOST_ROOMY_BYTES = 4 * 2 ** 20;
/** The largest that a device may ask of a binding's offset. */
const ALIGNMENT = 256;
/** A training step keeps thousands of values at once, and trying every bin for each would take quadratic time. */
const MOST_TRIED = 64;
/** An output keeps its whole buffer for as long as its tensor lives. */
const MOST_BIN_PER_OUTPUT = 1.25;
/** Whole buffers are simpler to bind, so they are divided only where they take this much more than is ever live. */
const MOST_WHOLE_PER_LIVE = 1.1;

export interface Lifetime {
  readonly slot: number;
  readonly bytes: number;
  /** Steps. Both belong to it, since a dispatch cannot read a buffer that it writes. An output's last is Infinity. */
  readonly first: number;
  readonly last: number;
}

export interface Placement extends Lifetime {
  /** Set where it has only a part of its buffer. */
  readonly offset?: number;
}

/** The values of one buffer. */
export type Bin = Placement[];

export const isOutput = ({last}: Lifetime): boolean => last === Infinity;
const overlap = (a: Lifetime, b: Lifetime): boolean => a.first <= b.last && b.first <= a.last;
const endOf = ({offset = 0, bytes}: Placement): number => offset + bytes;
export const bytesOfBin = (bin: Bin): number => bin.reduce((most, value) => Math.max(most, endOf(value)), 0);
const bytesOfAll = (bins: readonly Bin[]): number => bins.reduce((sum, bin) => sum + bytesOfBin(bin), 0);

/** The largest come first. */
export function lifetimesOf({steps, inputs}: Plan, slotBytes: readonly number[]): Lifetime[] {
  const given = new Set([...inputs, ...steps.flatMap(({sharedBuffers}) => sharedBuffers.flat())]);
  const firsts = new Map<number, number>();
  const lasts = new Map<number, number>();
  steps.forEach(({slots, readCount, releases}, index) => {
    for (const slot of slots.slice(readCount)) {
      if (!firsts.has(slot) && !given.has(slot)) firsts.set(slot, index);
    }
    for (const slot of releases) lasts.set(slot, index);
  });
  return [...firsts].map(([slot, first]) => ({slot, bytes: slotBytes[slot], first, last: lasts.get(slot) ?? Infinity}))
      .filter(value => !isOutput(value) || value.bytes >= LARGE_BYTES).sort((a, b) => b.bytes - a.bytes);
}

export function mostLiveBytes(values: readonly Lifetime[]): number {
  const changes = values.flatMap(({first, last, bytes}) => [[first, bytes], [last + 0.5, -bytes]]).sort(([a], [b]) => a - b);
  let [live, most] = [0, 0];
  for (const [, bytes] of changes) most = Math.max(most, live += bytes);
  return most;
}

/** Where a lifetime goes among others that are in order, or -1 if it meets one. */
function placeAmong(others: readonly Lifetime[], {first, last}: Lifetime): number {
  let [low, high] = [0, others.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (others[middle].last < first) low = middle + 1;
    else high = middle;
  }
  return low < others.length && others[low].first <= last ? -1 : low;
}

/** A bin is as large as its first value, and each other takes the smallest that is free. */
function inWholeBuffers(values: readonly Lifetime[]): Bin[] {
  const bins: Bin[] = [];
  const sizes: number[] = [];
  for (const value of values) {
    const largest = isOutput(value) ? value.bytes * MOST_BIN_PER_OUTPUT : Infinity;
    let [index, place] = [bins.length, -1];
    while (place < 0 && --index >= Math.max(bins.length - MOST_TRIED, 0) && sizes[index] <= largest) place = placeAmong(bins[index], value);
    if (place >= 0) {
      bins[index].splice(place, 0, value);
    } else {
      bins.push([value]);
      sizes.push(value.bytes);
    }
  }
  return bins;
}

/** The lowest offset at which a value meets no other of the bin, or Infinity if it cannot be in that buffer at all. */
function lowestOffset(bin: Bin, value: Lifetime, rivals: ReadonlySet<number>|undefined): number {
  const others = bin.filter(other => overlap(other, value));
  if (others.some(other => isOutput(other) || isOutput(value) || rivals?.has(other.slot))) return Infinity;
  let offset = 0;
  for (const other of others.sort((a, b) => (a.offset ?? 0) - (b.offset ?? 0))) {
    if (offset + value.bytes <= (other.offset ?? 0)) break;
    offset = Math.max(offset, roundUp(endOf(other), ALIGNMENT));
  }
  return offset;
}

/** For each slot, those that cannot share its buffer: a dispatch that writes a buffer may not bind it again. */
function rivalsIn({steps}: Plan): Map<number, Set<number>> {
  const rivals = new Map<number, Set<number>>();
  const add = (slot: number, rival: number): unknown => rivals.set(slot, (rivals.get(slot) ?? new Set<number>()).add(rival));
  for (const {slots, readCount} of steps) {
    for (const written of slots.slice(readCount)) {
      for (const other of slots) {
        add(written, other);
        add(other, written);
      }
    }
  }
  return rivals;
}

/** Each value goes where it adds the fewest bytes: beside others in a bin, past its end, or in a new one. */
function inParts(values: readonly Lifetime[], plan: Plan, maxBytes: number): Bin[] {
  const rivals = rivalsIn(plan);
  const bins: {values: Bin, bytes: number, limit: number}[] = [];
  for (const value of values) {
    const limit = Math.min(isOutput(value) ? value.bytes * MOST_BIN_PER_OUTPUT : Infinity, maxBytes);
    let best = {bin: {values: [] as Bin, bytes: 0, limit}, offset: 0, growth: value.bytes};
    for (const bin of bins.slice(0, MOST_TRIED)) {
      const offset = lowestOffset(bin.values, value, rivals.get(value.slot));
      const bytes = Math.max(offset + value.bytes, bin.bytes);
      if (bytes <= Math.min(bin.limit, limit) && bytes - bin.bytes < best.growth) best = {bin, offset, growth: bytes - bin.bytes};
    }
    const {bin, offset, growth} = best;
    if (bin.values.push(isOutput(value) ? value : {...value, offset}) === 1) bins.push(bin);
    bin.bytes += growth;
    bin.limit = Math.min(bin.limit, limit);
  }
  return bins.map(({values}) => values.some(({offset = 0}) => offset > 0) ? values : values.map(value => ({...value, offset: undefined})));
}

/** The largest bin comes first. None is larger than `maxBytes`, unless a value is. */
export function layOut(values: readonly Lifetime[], plan: Plan, maxBytes: number): Bin[] {
  const whole = inWholeBuffers(values);
  const wholeBytes = bytesOfAll(whole);
  if (values[0].bytes < LARGE_BYTES || wholeBytes <= mostLiveBytes(values) * MOST_WHOLE_PER_LIVE + LARGE_BYTES) return whole;
  const [large, small] = [values.filter(({bytes}) => bytes >= LARGE_BYTES), values.filter(({bytes}) => bytes < LARGE_BYTES)];
  const divided = [...inParts(large, plan, maxBytes), ...inWholeBuffers(small)];
  return bytesOfAll(divided) < wholeBytes - LARGE_BYTES ? divided.sort((a, b) => bytesOfBin(b) - bytesOfBin(a)) : whole;
}
