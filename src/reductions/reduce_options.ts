/** The options of `reduce`, and their checks. */
import {clamp} from '../arithmetic';
import {type CustomReduction, MAX_COMPONENTS} from '../programs/reduce/custom_reducer';
import {type Axis, describe, parseFlag} from './arguments';

export interface ReduceOptions {
  /** The accumulator that `combine` leaves any other unchanged with. A list of up to four makes the accumulator a vector. */
  identity: number|readonly number[];
  /** WGSL for an accumulator from the accumulators `a` and `b`. It is applied in any order and grouping. */
  combine: string;
  /** WGSL for an accumulator from the element `x`. Defaults to `x`. */
  map?: string;
  /** WGSL for the result from the accumulator `a` and the count `n`. Defaults to `a`. A vector adds a last axis. */
  finish?: string;
  axis?: Axis;
  keepDims?: boolean;
  /** Leaves NaN elements out, of `n` too. */
  skipNaN?: boolean;
}

const OPTIONS: readonly (keyof ReduceOptions)[] = ['identity', 'combine', 'map', 'finish', 'axis', 'keepDims', 'skipNaN'];
const INT_LIMIT = 2 ** 31;

export function checkOptionNames(options: ReduceOptions): void {
  if (typeof options !== 'object' || options === null) {
    throw new Error(`reduce: the options must be an object with identity and combine, but are ${describe(options)}.`);
  }
  const unknown = Object.keys(options).find(key => !OPTIONS.includes(key as keyof ReduceOptions));
  if (unknown !== undefined) throw new Error(`reduce: '${unknown}' is not an option. The options are ${OPTIONS.join(', ')}.`);
}

export function parseReduction({identity, map, combine, finish, skipNaN}: ReduceOptions, dtype: 'float32'|'int32'): CustomReduction {
  return {
    dtype,
    identity: parseIdentity(identity, dtype),
    map: parseExpression('map', map ?? 'x'),
    combine: parseExpression('combine', combine),
    finish: parseExpression('finish', finish ?? 'a'),
    skipNaN: parseFlag('reduce', 'skipNaN', skipNaN) && dtype === 'float32',
  };
}

function parseIdentity(identity: unknown, dtype: 'float32'|'int32'): number[] {
  const values: unknown[] = Array.isArray(identity) ? Array.from(identity) : [identity];
  if (values.length === 0 || values.length > MAX_COMPONENTS || !values.every(value => typeof value === 'number')) {
    throw new Error(`reduce: identity must be a number or a list of 1 to ${MAX_COMPONENTS} numbers, but is ${describe(identity)}.`);
  }
  return dtype === 'float32' ? values : values.map(value => {
    const clamped = clamp(value, -INT_LIMIT, INT_LIMIT - 1);
    if (Math.abs(value) === Infinity || (Number.isInteger(value) && value === clamped)) return clamped;
    throw new Error(`reduce: the identity ${value} is not an int32, as x is. Cast x to float32 to reduce it as floats.`);
  });
}

/** The expression on one line, with no comments. */
function parseExpression(option: string, code: unknown): string {
  const expression = typeof code === 'string' ? code.replace(/\/\/.*|\/\*[^]*?\*\//g, ' ').replace(/\s+/g, ' ').trim() : '';
  if (expression === '' || /[;{}$]/.test(expression)) {
    throw new Error(`reduce: ${option} must be a string with one WGSL expression, but is ${describe(code)}.`);
  }
  if (!isBalanced(expression)) throw new Error(`reduce: the brackets of ${option} do not match: ${describe(code)}.`);
  return expression;
}

function isBalanced(expression: string): boolean {
  const expected: string[] = [];
  for (const character of expression) {
    if (character === '(' || character === '[') expected.push(character === '(' ? ')' : ']');
    else if ((character === ')' || character === ']') && expected.pop() !== character) return false;
  }
  return expected.length === 0;
}
