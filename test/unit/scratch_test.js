import fc from 'fast-check';
import {withScratch} from '../../src/compiler/scratch';

/** Step i writes slot i, which lives for some more steps. */
function planOf(values) {
  const lastOf = slot => Math.min(slot + values[slot].life, values.length);
  const releasesAt = step => values.flatMap((_, slot) => lastOf(slot) === step ? [slot] : []);
  const steps = [...values, null].map((_, i) => ({slots: [i], readCount: 0, sharedBuffers: [], releases: releasesAt(i)}));
  return {lastOf, plan: {steps, slotBytes: values.map(({bytes}) => bytes)}};
}

describe('a plan\'s scratch', () => {
  it('gives every temporary one buffer, and never one that a live value has', () => {
    const lists = fc.array(fc.record({life: fc.integer({min: 1, max: 9}), bytes: fc.nat(4000)}), {minLength: 1, maxLength: 40});
    fc.assert(fc.property(lists, values => {
      const {plan, lastOf} = planOf(values);
      const {scratch, steps} = withScratch(plan);
      expect(scratch.flat().sort((a, b) => a - b)).toEqual([...values.keys()]);
      expect(steps.flatMap(step => step.releases)).toEqual([]);
      expect(scratch.every(slots => slots.every((slot, i) => i === 0 || lastOf(slots[i - 1]) < slot))).toBe(true);
    }), {seed: 1});
  });

  it('is two buffers for a chain, whatever its sizes', () => {
    const {plan} = planOf([4, 96, 4, 84, 4, 72, 4, 60, 4, 48, 4, 32].map(bytes => ({bytes, life: 1})));
    expect(withScratch(plan).scratch.map(slots => Math.max(...slots.map(slot => plan.slotBytes[slot])))).toEqual([96, 4]);
  });
});
