import {risesIn} from '../../bench/soak/flatness.js';

const MIB = 2 ** 20;
const risesOf = (measure, valueAt) => risesIn(Array.from({length: 20}, (_, i) => ({[measure]: valueAt(i)})), [measure]);

describe('the soak\'s verdict', () => {
  it('finds a steady rise in each measure', () => {
    expect(risesOf('gpuBytes', i => 1000 + 20 * i)).toEqual(['GPU bytes rose from 1180 to 1300']);
    expect(risesOf('heapBytes', i => (50 + i / 4) * MIB)).toHaveSize(1);
    expect(risesOf('medianMs', i => 1 + i / 10)).toHaveSize(1);
  });

  it('allows a warm-up, a cache that fills and empties, and one slow window', () => {
    expect(risesOf('gpuBytes', i => Math.min(i, 6) * MIB)).toEqual([]);
    expect(risesOf('heapBytes', i => (50 + i % 4 * 10) * MIB)).toEqual([]);
    expect(risesOf('medianMs', i => i === 19 ? 5 : 1)).toEqual([]);
  });
});
