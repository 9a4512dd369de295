/** What the scan programs share: the operator, and how a pass reads and writes its running values. */
import {vectorType, type Width, widthSuffix} from '../../wgsl/syntax';

/**
 * 'scaledProduct' keeps the exponent apart. A parallel scan multiplies stretches that a serial one never does, and
 * their overflow would turn 0, 1, 2, ..., 99 into NaN.
 */
export type ScanOperator = 'sum'|'product'|'scaledProduct';

export interface ScanPass {
  readonly operator: ScanOperator;
  readonly exclusive: boolean;
  readonly reverse: boolean;
  /** Its input, and so its output, holds accumulators: the totals of another pass. */
  readonly scansTotals: boolean;
  /** It writes only the total of each chunk, in the order of the scan. Otherwise a split axis needs the input `carries`. */
  readonly writesTotals: boolean;
}

/** The words in one accumulator. */
export function componentsOf(operator: ScanOperator): number {
  return operator === 'scaledProduct' ? 2 : 1;
}

export function outputComponents({operator, scansTotals, writesTotals}: ScanPass): number {
  return scansTotals || writesTotals ? componentsOf(operator) : 1;
}

export function readsCarries(pass: ScanPass, isSplit: boolean): boolean {
  return isSplit && !pass.writesTotals;
}

const SCALED_PRODUCT = `alias Acc = vec2<f32>;
fn identity() -> Acc { return Acc(1, 0); }
fn combine(a: Acc, b: Acc) -> Acc { return multiplyScaled(a, b); }
fn lift(value: f32) -> Acc { return normalizeScaled(Acc(value, 0)); }
fn finish(acc: Acc) -> f32 { return floatOfScaled(acc); }`;

/**
 * Defines `Acc`, `identity`, `combine`, `lift` and `finish`, and the accessors `take(i)`, `put(i, acc)` and `carry(i)`.
 * At width 4, which is only for one-word accumulators, an `Acc` is four independent ones.
 */
export function scanCode(pass: ScanPass, isSplit: boolean, width: Width): string {
  const {operator, scansTotals} = pass;
  const suffix = widthSuffix(width);
  const isPair = componentsOf(operator) === 2;
  const loadAcc = (name: string): string => isPair ? `Acc(load${name}(2 * i), load${name}(2 * i + 1))` : `load${name}${suffix}(i)`;
  const type = vectorType('Out', width);
  const operatorCode = isPair ? SCALED_PRODUCT : `alias Acc = ${type};
fn identity() -> Acc { return Acc(${operator === 'sum' ? 0 : 1}); }
fn combine(a: Acc, b: Acc) -> Acc { return a ${operator === 'sum' ? '+' : '*'} b; }
fn lift(value: ${type}) -> Acc { return value; }
fn finish(acc: Acc) -> ${type} { return acc; }`;
  const write = outputComponents(pass) === 2 ? 'store(2 * i, acc.x); store(2 * i + 1, acc.y);' : `store${suffix}(i, finish(acc));`;
  return `${operatorCode}
fn take(i: i32) -> Acc { return ${scansTotals ? loadAcc('X') : `lift(loadX${suffix}(i))`}; }
fn carry(i: i32) -> Acc { return ${readsCarries(pass, isSplit) ? loadAcc('Carries') : 'identity()'}; }
fn put(i: i32, acc: Acc) { ${write} }`;
}
