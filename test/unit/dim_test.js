import fc from 'fast-check';
import {now, pinned, Scope, SizeSymbol} from '../../src/symbolic/derived';
import {add, ceilDivide, divisorOf, equal, floorDivide, greatest, least, less, multiply, subtract} from '../../src/symbolic/dim';

/** Each on dims, and on numbers. A divisor is made positive first. */
const positive = dim => add(multiply(dim, dim), 1);
const OPERATIONS = [
  [add, (a, b) => a + b], [subtract, (a, b) => a - b], [multiply, (a, b) => a * b], [least, Math.min], [greatest, Math.max],
  [(a, b) => floorDivide(a, positive(b)), (a, b) => Math.floor(a / (b * b + 1))],
  [(a, b) => ceilDivide(a, positive(b)), (a, b) => Math.ceil(a / (b * b + 1))],
  [a => floorDivide(a, 4), a => Math.floor(a / 4)],
];
const scripts = fc.array(fc.tuple(fc.nat(OPERATIONS.length - 1), fc.nat(8), fc.nat(8)), {minLength: 1, maxLength: 4});
const sizes = fc.tuple(fc.nat(7), fc.nat(7));

function run(script, [a, b], side) {
  const made = [a, b, 2, 12];
  for (const [operation, i, j] of script) made.push(OPERATIONS[operation][side](made.at(-1 - i % made.length), made[j % made.length]));
  return made.slice(-2);
}

function symbolsAt(values) {
  const scope = new Scope();
  const symbols = values.map(value => new SizeSymbol(scope, value));
  return {scope, symbols, moveTo: others => symbols.forEach((symbol, i) => symbol.set(others[i]))};
}

describe('a symbolic size', () => {
  it('has the value of plain arithmetic wherever its guards hold, and is a multiple of its divisor', () => {
    fc.assert(fc.property(scripts, sizes, sizes, (script, first, second) => {
      const {scope, symbols, moveTo} = symbolsAt(first);
      const [, dim] = run(script, symbols, 0);
      moveTo(second);
      const [, wanted] = run(script, second, 1);
      fc.pre(scope.guards.hold && Math.abs(wanted) < 2 ** 31);
      return now(dim) === wanted && (wanted === 0 || wanted % divisorOf(dim) === 0);
    }), {numRuns: 2000, seed: 1});
  });

  it('leaves guards that fail wherever a comparison would come out otherwise', () => {
    const comparisons = fc.constantFrom([equal, (a, b) => a === b], [less, (a, b) => a < b]);
    fc.assert(fc.property(scripts, sizes, sizes, comparisons, (script, first, second, [compare, plain]) => {
      const {scope, symbols, moveTo} = symbolsAt(first);
      const answer = compare(...run(script, symbols, 0));
      moveTo(second);
      return answer === plain(...run(script, first, 1)) && (!scope.guards.hold || answer === plain(...run(script, second, 1)));
    }), {numRuns: 2000, seed: 1});
  });

  it('is one object however its polynomial was written', () => {
    const {symbols: [a, b]} = symbolsAt([3, 5]);
    expect(multiply(add(a, 1), b) === add(b, multiply(b, a))).toBe(true);
    expect(floorDivide(multiply(multiply(a, 12), b), multiply(b, 4)) === multiply(3, a)).toBe(true);
    expect(subtract(add(a, b), add(b, a))).toBe(0);
  });

  it('ties its recording to one value once it is read as a number', () => {
    const {scope, symbols: [a], moveTo} = symbolsAt([3, 5]);
    expect(pinned([a, 2])).toEqual([3, 2]);
    moveTo([3, 6]);
    expect(scope.guards.hold).toBe(true);
    moveTo([4, 6]);
    expect(scope.guards.hold).toBe(false);
  });
});
