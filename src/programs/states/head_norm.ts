/** A normalization of each head that a program does as it loads the head: elementwise steps, and reductions over the head between them. */
import type {ScalarFunction} from '../../wgsl/expression';
import {scalarType, unroll} from '../../wgsl/syntax';

/** A step's `args` are the numbers of earlier steps. A peak is the maximum of numbers that are not negative. */
export type NormStep = {readonly kind: 'element'}|{readonly kind: 'scalar', readonly input: number}|
    {readonly kind: 'apply', readonly fn: ScalarFunction, readonly args: readonly number[]}|
    {readonly kind: 'sum'|'mean'|'peak', readonly args: readonly [number]};

/** Its last step gives the normalized element. */
export type HeadNorm = readonly NormStep[];

export const NO_NORM: HeadNorm = [{kind: 'element'}];
export const MOST_NORM_REDUCTIONS = 2;

export function scalarName(input: number): string {
  return `Scalar${input}_`;
}

export function reductionsIn(norm: HeadNorm): number[] {
  return norm.flatMap(({kind}, i) => kind === 'sum' || kind === 'mean' || kind === 'peak' ? i : []);
}

/**
 * Declares `normalizedNAME(quad)`. For each reduction `i` it declares `termsNAMEi(quad)`, which reduces four elements, `joinNAMEi(a, b)`,
 * and `totalNAMEi`. The caller sets each total before it asks for anything that follows.
 */
export function headNormCode(name: string, norm: HeadNorm, headSize: number): string {
  const totalOf = (step: number): string => `total${name}${reductionsIn(norm).indexOf(step)}`;
  const expressionOf = (step: NormStep, i: number): string => {
    if (step.kind === 'element') return 'element';
    if (step.kind === 'scalar') return `load${scalarName(step.input)}(0)`;
    if (step.kind !== 'apply') return step.kind === 'mean' ? `${totalOf(i)} / ${headSize}` : totalOf(i);
    return `step${name}${i}(${step.args.map((arg, j) => `${step.fn.parameters[j]}(value${arg})`).join(', ')})`;
  };
  const upTo = (last: number): string => `fn value${name}${last}(element: f32) -> f32 {
  ${unroll(last + 1, i => `let value${i} = ${expressionOf(norm[i], i)};`, '\n  ')}
  return f32(value${last});
}`;
  const functions = norm.flatMap((step, i) => step.kind !== 'apply' ? [] : `fn step${name}${i}(${
    step.fn.parameters.map((type, j) => `${'abc'[j]}: ${type}`).join(', ')}) -> ${scalarType(step.fn.dtype)} { ${step.fn.body} }`);
  const sources = reductionsIn(norm).map(step => (norm[step] as {args: readonly number[]}).args[0]);
  const reductions = reductionsIn(norm).map((step, i) => {
    const [join, term] = [`join${name}${i}`, (j: number): string => `value${name}${sources[i]}(quad[${j}])`];
    const joined = norm[step].kind === 'peak' ? 'select(b, a, magnitudeBits(a) > magnitudeBits(b))' : 'a + b';
    return `var<private> ${totalOf(step)}: f32;
fn ${join}(a: f32, b: f32) -> f32 { return ${joined}; }
fn terms${name}${i}(quad: vec4<f32>) -> f32 { return ${join}(${join}(${term(0)}, ${term(1)}), ${join}(${term(2)}, ${term(3)})); }`;
  });
  const last = norm.length - 1;
  return `${[...functions, ...[...new Set([...sources, last])].map(upTo), ...reductions].join('\n')}
fn normalized${name}(quad: vec4<f32>) -> vec4<f32> { return vec4(${unroll(4, j => `value${name}${last}(quad[${j}])`, ', ')}); }`;
}
