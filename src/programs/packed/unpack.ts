/** Turns the words of a packed weight into its elements, inside the loads of whatever reads it, and elements into words. */
import {ceilDiv} from '../../arithmetic';
import type {Formula} from '../../wgsl/formula';
import type {Width} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {PerElementProgram} from '../program';
import {BITS, type PackedFormat, unpackQuad} from './formats';
import {type Spread, spreadCode, spreadUniforms} from './spread';

/** An element is (what is stored - its zero point) * its scale. */
export interface Unpacking {
  readonly format: PackedFormat;
  readonly scales: Spread|null;
  readonly zeroPoints: Spread|null;
  /** Whether the model lets a product with it round the other operand to 8 bits. */
  readonly allowsRounding?: boolean;
  /** The words are those of `size` elements from this one on. It is 0 unless the weight is split. */
  readonly first: number;
  readonly size: number;
}

// In a shader that has several weights, the names of each end in its `id`.

export function unpackingInputs({scales, zeroPoints}: Unpacking, id = ''): string[] {
  return [`words${id}`, ...scales === null ? [] : [`scales${id}`], ...zeroPoints === null ? [] : [`zeroPoints${id}`]];
}

export function unpackingUniforms({scales, zeroPoints, first, size}: Unpacking, id = ''): Uniforms {
  return {[`span${id}`]: int(first, size - 1), ...spreadUniforms(`Scales${id}`, scales), ...spreadUniforms(`ZeroPoints${id}`, zeroPoints)};
}

export function unpackingCode({scales, zeroPoints}: Unpacking, id = '', type = 'Out'): string {
  const span = `uniforms.span${id}`;
  return spreadCode(`Scales${id}`, scales, span, type) + spreadCode(`ZeroPoints${id}`, zeroPoints, span, type);
}

/** For one of a list of weights. */
export function idOf(weight: number): string {
  return `${weight}_`;
}

export function inputsOfWeights(weights: readonly Unpacking[]): string[] {
  return weights.flatMap((weight, i) => unpackingInputs(weight, idOf(i)));
}

export function uniformsOfWeights(weights: readonly Unpacking[]): Uniforms {
  const uniforms = {};
  weights.forEach((weight, i) => Object.assign(uniforms, unpackingUniforms(weight, idOf(i))));
  return uniforms;
}

export function codeOfWeights(weights: readonly Unpacking[], type?: string): string {
  return weights.map((weight, i) => unpackingCode(weight, idOf(i), type)).join('\n');
}

/** WGSL for four elements, from what is stored for them. `parameter` gives that for their scales or their zero points. */
export function scaledQuad({scales, zeroPoints}: Unpacking, stored: string, parameter: (kind: string, spread: Spread) => string): string {
  const centred = `(vec4<Out>(${stored})${zeroPoints === null ? '' : ` - ${parameter('ZeroPoints', zeroPoints)}`})`;
  return scales === null ? centred : `${centred} * ${parameter('Scales', scales)}`;
}

const SINGLE_HALF = 'fn single(index: i32) -> Out { return Out(floatsOfHalves(u32(loadWords(index >> 1u)) >> (u32(index & 1) * 16u)).x); }';

export class UnpackFormula implements Formula {
  readonly width: Width = 4;

  constructor(readonly unpacking: Unpacking) {}

  get variableNames(): string[] {
    return unpackingInputs(this.unpacking);
  }

  get outputShape(): number[] {
    return [this.unpacking.size];
  }

  /** A product loads a float16 scale for each block of its weight, and must not pay for four. */
  get hasSingle(): boolean {
    const {format, scales, zeroPoints} = this.unpacking;
    return format === 'float16' && scales === null && zeroPoints === null;
  }

  getUniforms(): Uniforms {
    return unpackingUniforms(this.unpacking);
  }

  getElementCode(): string {
    const {unpacking} = this;
    const words = {
      32: 'loadWords4(index)',
      16: 'vec2(loadWords(index >> 1u), loadWords((index >> 1u) + 1))',
      8: 'vec2(loadWords(index >> 2u))',
      4: 'vec2(loadWords(index >> 3u) >> (u32(index & 4) * 4u))',
      2: 'vec2(loadWords(index >> 4u) >> (u32(index & 12) * 2u))',
    }[BITS[unpacking.format]];
    return `${unpackingCode(unpacking)}${this.hasSingle ? SINGLE_HALF : ''}
fn element(index: i32) -> vec4<Out> {
  let words = ${words};
  return ${scaledQuad(unpacking, unpackQuad(unpacking.format, i => `words[${i}]`, 0), kind => `quadOf${kind}(index)`)};
}`;
  }
}

/** Puts `count` integers that have `bits` bits each into words. */
export class PackProgram extends PerElementProgram {
  readonly variableNames = ['x'];

  constructor(private readonly count: number, private readonly bits: number) {
    super([ceilDiv(count * bits, 32)]);
  }

  getUniforms(): Uniforms {
    return {count: int(this.count)};
  }

  getElementCode(): string {
    const perWord = 32 / this.bits;
    return `fn element(index: i32) -> i32 {
  var word = 0;
  for (var j = 0; j < ${perWord}; j++) { word |= loadX(min(index * ${perWord} + j, uniforms.count - 1)) << u32(j * ${this.bits}); }
  return word;
}`;
  }
}
