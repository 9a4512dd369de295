/**
 * Sizes: numbers, or integers that follow symbols. Sums and products are kept as polynomials in a normal form, so that sizes which
 * are always equal are one object however they were reached, and a model's layers come out alike. Anything else is an opaque factor.
 */
import {memoize} from '../memoize';
import {decide, derive, Derived, symbolsOf} from './derived';

export type Dim = number|Derived<number>;
export type Dims = readonly Dim[];
/** Plain data in which any number may follow symbols. */
export type Symbolic<T> = T extends number ? number extends T ? Dim : T : T extends Derived<unknown> ? T :
    T extends (...args: never[]) => unknown ? T : T extends object ? {[Key in keyof T]: Symbolic<T[Key]>} : T;

interface Term {
  readonly coefficient: number;
  /** In the order of their ids. */
  readonly factors: readonly Derived<number>[];
}

function valueOf(terms: readonly Term[]): number {
  let total = 0;
  for (const {coefficient, factors} of terms) {
    let term = coefficient;
    for (let i = 0; i < factors.length; i++) term *= factors[i].value;
    total += term;
  }
  return total;
}

class Polynomial extends Derived<number> {
  constructor(readonly terms: readonly Term[]) {
    const factors = terms.flatMap(term => term.factors);
    super(factors[0].scope, symbolsOf(factors), () => valueOf(terms));
  }
}

const polynomialOf = memoize((terms: readonly Term[]) => new Polynomial(terms));

function termsOf(dim: Dim): readonly Term[] {
  if (dim instanceof Polynomial) return dim.terms;
  return typeof dim === 'number' ? [{coefficient: dim, factors: []}] : [{coefficient: 1, factors: [dim]}];
}

function byFactors({factors: a}: Term, {factors: b}: Term): number {
  const differs = a.findIndex((factor, i) => factor !== b[i]);
  return a.length - b.length || (differs < 0 ? 0 : a[differs].id - b[differs].id);
}

function dimOf(given: readonly Term[]): Dim {
  const sums: Term[] = [];
  for (const term of [...given].sort(byFactors)) {
    const isAlike = sums.length > 0 && byFactors(sums[sums.length - 1], term) === 0;
    sums.push(isAlike ? {coefficient: (sums.pop() as Term).coefficient + term.coefficient, factors: term.factors} : term);
  }
  const terms = sums.filter(({coefficient}) => coefficient !== 0);
  if (terms.length > 1) return polynomialOf(terms);
  const {coefficient = 0, factors = []} = terms[0] ?? {};
  return factors.length === 0 ? coefficient : factors.length === 1 && coefficient === 1 ? factors[0] : polynomialOf(terms);
}

/** Past this a size is no size of a real model, and multiplying out could take any time. */
const MOST_TERMS = 16;
const MOST_FACTORS = 8;

const plus = (a: number, b: number): number => a + b;
const times = (a: number, b: number): number => a * b;
const flooredQuotient = (a: number, b: number): number => Math.floor(a / b);

const sumOf = memoize((a: Dim, b: Dim): Dim => {
  const terms = [...termsOf(a), ...termsOf(b)];
  return terms.length > MOST_TERMS ? derive(plus, a, b) : dimOf(terms);
});

const productOfTwo = memoize((a: Dim, b: Dim): Dim => {
  const terms = termsOf(a).flatMap(left => termsOf(b).map(right =>
      ({coefficient: left.coefficient * right.coefficient, factors: [...left.factors, ...right.factors].sort((x, y) => x.id - y.id)})));
  return terms.length > MOST_TERMS || terms.some(({factors}) => factors.length > MOST_FACTORS) ? derive(times, a, b) : dimOf(terms);
});

export function add<D extends Dim>(a: D|number, b: D|number): D {
  return (typeof a === 'number' && typeof b === 'number' ? a + b : sumOf(a, b)) as D;
}

export function multiply<D extends Dim>(a: D|number, b: D|number): D {
  return (typeof a === 'number' && typeof b === 'number' ? a * b : a === 1 ? b : b === 1 ? a : productOfTwo(a, b)) as D;
}

export function subtract<D extends Dim>(a: D|number, b: D|number): D {
  return add(a, multiply(b, -1));
}

/** The term that makes `whole` when it is multiplied by `part`. */
function quotientOfTerms(whole: Term, part: Term): Term|null {
  const factors = [...whole.factors];
  for (const factor of part.factors) {
    if (!factors.includes(factor)) return null;
    factors.splice(factors.indexOf(factor), 1);
  }
  return whole.coefficient % part.coefficient === 0 ? {coefficient: whole.coefficient / part.coefficient, factors} : null;
}

/** Long division, from the term of the highest degree down. */
const quotientOf = memoize((a: Dim, b: Dim): Dim|null => {
  let [quotient, rest]: Dim[] = [0, a];
  for (let step = 0; rest !== 0; step++) {
    const term = step < MOST_TERMS ? quotientOfTerms(termsOf(rest).at(-1) as Term, termsOf(b).at(-1) as Term) : null;
    if (term === null) return null;
    quotient = add(quotient, dimOf([term]));
    rest = subtract(rest, multiply(dimOf([term]), b));
  }
  return quotient;
});

/** Null unless it leaves nothing over at any size. */
export function exactQuotient(a: Dim, b: Dim): Dim|null {
  return typeof a !== 'number' || typeof b !== 'number' ? quotientOf(a, b) : a % b === 0 ? a / b : null;
}

/** The divisor must not be 0. */
export function floorDivide<D extends Dim>(a: D|number, b: D|number): D {
  if (typeof a === 'number' && typeof b === 'number') return Math.floor(a / b) as D;
  return (exactQuotient(a, b) ?? derive(flooredQuotient, a as Dim, b as Dim)) as D;
}

/** The divisor must be positive. */
export function ceilDivide<D extends Dim>(a: D|number, b: D|number): D {
  if (typeof a === 'number' && typeof b === 'number') return Math.ceil(a / b) as D;
  return (exactQuotient(a, b) ?? floorDivide(add(a, subtract(b, 1)), b)) as D;
}

export function productOf<D extends Dim>(dims: readonly D[]): D {
  let result: Dim = 1;
  for (let i = 0; i < dims.length; i++) result = multiply<Dim>(result, dims[i]);
  return result as D;
}

export function sumOfAll<D extends Dim>(dims: readonly D[]): D {
  return dims.reduce<Dim>(add, 0) as D;
}

/** Row-major strides, one for each axis. */
export function stridesOf<D extends Dim>(dims: readonly D[]): D[] {
  const strides = new Array<D>(dims.length);
  for (let axis = dims.length - 1, stride = 1 as D; axis >= 0; axis--) {
    strides[axis] = stride;
    if (axis > 0) stride = multiply(stride, dims[axis]);
  }
  return strides;
}

/** What it is a multiple of at every size. */
export function divisorOf(dim: Dim): number {
  const greatestDivisor = (a: number, b: number): number => b === 0 ? a : greatestDivisor(b, a % b);
  return termsOf(dim).reduce((divisor, {coefficient}) => greatestDivisor(Math.abs(coefficient), divisor), 0);
}

/** Whether it is so at every size. It leaves no guard, and neither does `===` on two sizes. */
export function isAlwaysMultiple(dim: Dim, of: number): boolean {
  return (typeof dim === 'number' ? dim : divisorOf(dim)) % of === 0;
}

// These compare present values, and leave a guard unless the answer is the same at every size.

const isZero = (difference: number): boolean => difference === 0;
const isNegative = (difference: number): boolean => difference < 0;
const isBelow = (a: number, b: number): boolean => a < b;
const leavesNothing = (a: number, b: number): boolean => a % b === 0;

export function equal(a: Dim, b: Dim): boolean {
  return a === b || ((typeof a !== 'number' || typeof b !== 'number') && decide(isZero, subtract(a, b)));
}

export function less(a: Dim, b: Dim): boolean {
  // A bound may be too large for exact arithmetic, as the end of a Slice often is.
  return typeof a === 'number' || typeof b === 'number' ? decide(isBelow, a, b) : decide(isNegative, subtract(a, b));
}

export function atMost(a: Dim, b: Dim): boolean {
  return !less(b, a);
}

export function isMultiple(a: Dim, b: Dim): boolean {
  if (typeof a === 'number' && typeof b === 'number') return a % b === 0;
  return !equal(b, 0) && (exactQuotient(a, b) !== null || decide(leavesNothing, a, b));
}

export function sameDims(a: Dims, b: Dims): boolean {
  return a.length === b.length && a.every((dim, axis) => equal(dim, b[axis]));
}

/** Whether they are the same at every size. */
export function identicalDims(a: Dims, b: Dims): boolean {
  if (a.length !== b.length) return false;
  for (let axis = 0; axis < a.length; axis++) {
    if (a[axis] !== b[axis]) return false;
  }
  return true;
}

/** One of the two itself, so that it keeps its identity. Of two that are equal now, it takes the one that follows sizes. */
export function least<D extends Dim>(a: D|number, b: D|number): D {
  return (typeof a === 'number' ? less(a, b) ? a : b : less(b, a) ? b : a) as D;
}

export function greatest<D extends Dim>(a: D|number, b: D|number): D {
  return (typeof a === 'number' ? less(b, a) ? a : b : less(a, b) ? b : a) as D;
}

export function clamped<D extends Dim>(dim: D|number, low: D|number, high: D|number): D {
  return greatest(low, least(dim, high));
}

/** The size that two broadcast to, or null. */
export function broadcastDim<D extends Dim>(a: D, b: D): D|null {
  if (a === 1 || b === 1) return a === 1 ? b : a;
  if (!equal(a, b)) return equal(a, 1) ? b : equal(b, 1) ? a : null;
  // Always the same one of the two, so that later layers come out like the first.
  return typeof a === 'number' || (typeof b !== 'number' && a.id < b.id) ? a : b;
}
