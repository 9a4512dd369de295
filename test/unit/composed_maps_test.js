import fc from 'fast-check';
import {now, Scope, SizeSymbol} from '../../src/symbolic/derived';
import {multiply} from '../../src/symbolic/dim';
import {composedMap} from '../../src/wgsl/composed_maps';
import {indexMap, mapAxis, sourceIndices} from '../../src/wgsl/index_map';

const productOf = sizes => sizes.reduce((a, b) => a * b, 1);

/** Slices, reverses and transposes a value of this shape. */
function viewOf(shape) {
  const range = size => fc.oneof(fc.constant([0, size - 1]), fc.constant([0, size - 1]), fc.tuple(fc.nat(size - 1), fc.nat(size - 1)));
  const order = fc.shuffledSubarray([...shape.keys()], {minLength: shape.length});
  return fc.tuple(fc.tuple(...shape.map(range)), order).map(([ranges, axes]) => {
    const strideOf = axis => productOf(shape.slice(axis + 1));
    const moved = ranges.map(([first, last], axis) => mapAxis(Math.abs(last - first) + 1, (last < first ? -1 : 1) * strideOf(axis)));
    return indexMap(axes.map(axis => moved[axis]), ranges.reduce((offset, [first], axis) => offset + first * strideOf(axis), 0));
  });
}

/** Any shape with so many elements. */
function shapeOf(size, rank) {
  const divisors = Array.from({length: size}, (_, i) => i + 1).filter(divisor => size % divisor === 0);
  return rank === 1 ? fc.constant([size]) :
      fc.constantFrom(...divisors).chain(first => shapeOf(size / first, rank - 1).map(rest => [first, ...rest]));
}

describe('a composed index map', () => {
  it('finds the elements that its two views would', () => {
    const pairs = fc.array(fc.integer({min: 1, max: 6}), {minLength: 1, maxLength: 4}).chain(viewOf).chain(inner =>
      fc.tuple(shapeOf(sourceIndices(inner).length, 4).chain(viewOf), fc.constant(inner)));
    let composedOfSeveralAxes = 0;
    fc.assert(fc.property(pairs, ([outer, inner]) => {
      const [composed, sources] = [composedMap(outer, inner), sourceIndices(inner)];
      composedOfSeveralAxes += composed !== null && inner.axes.length > 1 && outer.axes.length > 1;
      return composed === null || String(sourceIndices(composed)) === String(sourceIndices(outer).map(index => sources[index]));
    }), {numRuns: 4000, seed: 1});
    expect(composedOfSeveralAxes).toBeGreaterThan(200);
  });

  it('holds at every size of a symbol, or is not made', () => {
    const tokens = new SizeSymbol(new Scope(), 5);
    const byParts = indexMap([mapAxis(3, 8), mapAxis(2, 4), mapAxis(tokens, 24), mapAxis(4, 1)]);
    const second = composedMap(indexMap([mapAxis(multiply(tokens, 8), 1)], multiply(tokens, 8)), byParts);
    expect(second.axes.map(({size, stride}) => [size === tokens ? 'tokens' : size, stride])).toEqual([[2, 4], ['tokens', 24], [4, 1]]);
    expect(now(second.offset)).toBe(8);
    // With fewer than three tokens, these would reach into the next head.
    expect(composedMap(indexMap([mapAxis(12, 1)]), byParts)).toBeNull();
  });
});
