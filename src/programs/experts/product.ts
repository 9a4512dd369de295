/** What the programs share that multiply each pair of a token and an expert by that expert's matrix. */
import {float, int, type Uniforms} from '../../wgsl/uniform_block';
import type {Roundable} from '../gemm/problem';

/** Makes one output of two columns, which are adjacent or in the two halves of a row. */
export interface Gate {
  readonly isInterleaved: boolean;
  /** 'geglu' is gelu(gate) * up, and takes none of the numbers. */
  readonly kind: 'swiglu'|'geglu';
  readonly alpha: number;
  readonly beta: number;
  /** It is not negative, so zeros give zero. */
  readonly limit: number;
  readonly limitsAfterActivation: boolean;
}

/** The matrices are [experts, columns, depth]. Where they are one part of a split weight, a pair with another expert gives zeros. */
export interface ExpertProduct extends Roundable {
  readonly tokens: number;
  readonly k: number;
  readonly allExperts: number;
  readonly firstExpert: number;
  readonly experts: number;
  readonly columns: number;
  readonly depth: number;
  /** It is [allExperts, columns]. */
  readonly hasBias: boolean;
  readonly gate: Gate|null;
  /** Whether it takes a row for each pair, and gives their weighted sum for each token. Otherwise it goes from tokens to pairs. */
  readonly mixes: boolean;
}

export function resultShapeOf({tokens, k, columns, gate, mixes}: ExpertProduct): [rows: number, width: number] {
  return [mixes ? tokens : tokens * k, gate === null ? columns : columns / 2];
}

/** Those between the rows and the matrices. */
export function sideInputsOf({hasBias}: ExpertProduct): string[] {
  return ['choices', ...hasBias ? ['bias'] : []];
}

export function expertUniforms({k, firstExpert, experts, columns, depth, gate}: ExpertProduct): Uniforms {
  return {
    k: int(k), firstExpert: int(firstExpert), experts: int(experts), columns: int(columns), depth: int(depth),
    ...gate && {gate: float(gate.alpha, gate.beta, gate.limit, -gate.limit)},
  };
}

/** An expert is counted from the first of the part. */
export const CHOICE_CODE = `fn expertOf(pair: i32) -> i32 { return i32(loadChoices(pair * 2)) - uniforms.firstExpert; }
fn isInPart(expert: i32) -> bool { return u32(expert) < u32(uniforms.experts); }`;

export function rowOfPair({mixes}: ExpertProduct, pair: string): string {
  return mixes ? pair : `divMod(${pair}, uniforms.k).x`;
}

function gatedBody({kind, limitsAfterActivation}: Gate): string {
  if (kind === 'geglu') return 'return timesSigmoid(gate, gate * (1.5957692 + 0.071354814 * gate * gate)) * up;';
  const limited = (x: string): string => `clipToBounds(${x}, negativeInfinity(), uniforms.gate.z)`;
  const swish = (x: string): string => `timesSigmoid(${x}, uniforms.gate.x * ${x})`;
  return `let activated = ${limitsAfterActivation ? limited(swish('gate')) : swish(limited('gate'))};
  return activated * (clipToBounds(up, uniforms.gate.w, uniforms.gate.z) + uniforms.gate.y);`;
}

/** Declares `biasOf` and `weightOf`, and with a gate also `gated` and `columnsOf`, which finds the two columns of an output. */
export function finishingCode({hasBias, gate}: ExpertProduct): string {
  return `${CHOICE_CODE}
fn weightOf(pair: i32) -> f32 { return loadChoices(pair * 2 + 1); }
fn biasOf(expert: i32, column: i32) -> f32 {
  return ${hasBias ? 'loadBias((uniforms.firstExpert + expert) * uniforms.columns + column)' : '0'};
}
${gate === null ? '' : `fn columnsOf(output: i32) -> vec2<i32> {
  return ${gate.isInterleaved ? 'output * 2 + vec2(0, 1)' : 'output + vec2(0, uniforms.columns >> 1u)'};
}
fn timesSigmoid(x: f32, logit: f32) -> f32 { return select(x / (1 + exp(-logit)), 0, logit < -87.0); }
fn gated(gate: f32, up: f32) -> f32 {
  ${gatedBody(gate)}
}`}`;
}
