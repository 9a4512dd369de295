/** Gives the temporaries of a plan that will run again a few buffers to share, by their lifetimes. */
import type {Plan} from '../runtime/plan';

/** A training step keeps thousands of values at once, and trying every buffer for each would take quadratic time. */
const MOST_TRIED = 64;

interface Lifetime {
  readonly slot: number;
  /** Steps. Both belong to it, since a dispatch cannot read a buffer that it writes. */
  readonly first: number;
  readonly last: number;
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

/** The largest go first, so a buffer is as large as its first value, and each other takes the smallest that is free. */
export function withScratch(plan: Plan): Plan {
  const {steps, slotBytes} = plan;
  const shared = new Set(steps.flatMap(({sharedBuffers}) => sharedBuffers.flat()));
  const firsts = new Map<number, number>();
  const lifetimes: Lifetime[] = [];
  const planned = steps.map((step, index) => {
    for (const slot of step.slots.slice(step.readCount)) {
      if (!firsts.has(slot) && !shared.has(slot)) firsts.set(slot, index);
    }
    for (const slot of step.releases) {
      if (firsts.has(slot)) lifetimes.push({slot, first: firsts.get(slot) as number, last: index});
    }
    return {...step, releases: step.releases.filter(slot => !firsts.has(slot))};
  });
  const buffers: Lifetime[][] = [];
  for (const lifetime of lifetimes.sort((a, b) => slotBytes[b.slot] - slotBytes[a.slot])) {
    let [index, place] = [buffers.length, -1];
    while (place < 0 && --index >= Math.max(buffers.length - MOST_TRIED, 0)) place = placeAmong(buffers[index], lifetime);
    if (place < 0) buffers.push([lifetime]);
    else buffers[index].splice(place, 0, lifetime);
  }
  return {...plan, steps: planned, scratch: buffers.map(own => own.map(({slot}) => slot))};
}
