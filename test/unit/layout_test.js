import fc from 'fast-check';
import {bytesOfBin, layOut, lifetimesOf, mostLiveBytes} from '../../src/runtime/memory/layout';

const MIB = 2 ** 20;
const MAX_BYTES = 128 * MIB;

/** Step i writes slot i, which the step `life` later reads last. An output has no such step. */
function planOf(values) {
  const lastOf = slot => values[slot].isOutput ? Infinity : Math.min(slot + values[slot].life, values.length);
  const steps = [...values, null].map((value, i) => {
    const reads = values.flatMap((_, slot) => lastOf(slot) === i ? [slot] : []);
    return {slots: [...reads, ...value === null ? [] : [i]], readCount: reads.length, sharedBuffers: [], releases: reads};
  });
  return {steps, inputs: [], slotBytes: values.map(({bytes}) => bytes)};
}

function binsOf(values) {
  const plan = planOf(values);
  const lifetimes = lifetimesOf(plan, plan.slotBytes);
  const bins = layOut(lifetimes, plan, MAX_BYTES);
  return {plan, bins, excess: bins.reduce((sum, bin) => sum + bytesOfBin(bin), 0) / mostLiveBytes(lifetimes)};
}

const inMebibytes = pairs => pairs.map(([size, life]) => ({bytes: size * MIB, life, isOutput: life === undefined}));

describe('the layout of a plan', () => {
  it('places every temporary once, apart from all that live with it, and never binds a written buffer twice', () => {
    const bytes = fc.oneof(fc.integer({min: 1, max: 4000}), fc.integer({min: MIB / 4, max: 25 * MIB})).map(words => words * 4);
    const isOutput = fc.nat(9).map(draw => draw === 0);
    const lists = fc.array(fc.record({life: fc.integer({min: 1, max: 9}), bytes, isOutput}), {minLength: 1, maxLength: 40, size: 'max'});
    let divided = 0;
    fc.assert(fc.property(lists, values => {
      const {plan, bins} = binsOf(values);
      const wanted = [...values.keys()].filter(slot => !values[slot].isOutput || values[slot].bytes >= MIB);
      expect(bins.flat().map(({slot}) => slot).sort((a, b) => a - b)).toEqual(wanted);
      const faults = bins.flatMap(bin => bin.flatMap(a => {
        const meets = b => a !== b && a.first <= b.last && b.first <= a.last;
        const isApart = b => a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset;
        const isRival = b => plan.steps[a.first].slots.includes(b.slot);
        const isMisplaced = (a.offset ?? 0) % 256 !== 0 || bytesOfBin(bin) > (a.last === Infinity ? a.bytes * 1.25 : MAX_BYTES);
        return isMisplaced || bin.some(b => meets(b) && (!isApart(b) || isRival(b))) ? [a.slot] : [];
      }));
      expect(faults).toEqual([]);
      divided += bins.filter(bin => bin.some(({offset}) => offset > 0)).length;
    }), {seed: 1});
    expect(divided).toBeGreaterThan(20);
  });

  it('is two buffers for a chain, whatever its sizes', () => {
    const {bins} = binsOf([4, 96, 4, 84, 4, 72, 4, 60, 4, 48, 4, 32].map(bytes => ({bytes, life: 1})));
    expect(bins.map(bytesOfBin)).toEqual([96, 4]);
  });

  it('puts many values that live together where one wide one was', () => {
    const {excess} = binsOf(inMebibytes([[100, 1], [1, 1], ...Array(10).fill([10, 99])]));
    expect(excess).toBeLessThan(1.15);
  });

  it('puts an output where a temporary was', () => {
    expect(binsOf(inMebibytes([[64, 1], [64, 1], [64, 1], [60]])).excess).toBe(1);
  });
});
