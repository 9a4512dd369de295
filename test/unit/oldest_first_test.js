import fc from 'fast-check';
import {OldestFirst} from '../../src/runtime/memory/oldest_first';

describe('the pool\'s free list', () => {
  it('always hands out the lowest id', () => {
    fc.assert(fc.property(fc.uniqueArray(fc.nat(), {maxLength: 80, size: 'max'}), ids => {
      const heap = new OldestFirst();
      const sorted = [];
      for (const id of ids) {
        heap.push({id});
        sorted.push(id);
        sorted.sort((a, b) => a - b);
        if (id % 3 === 0) expect(heap.pop().id).toBe(sorted.shift());
      }
      expect([...sorted, 0].map(() => heap.pop()?.id)).toEqual([...sorted, undefined]);
    }), {seed: 1});
  });
});
