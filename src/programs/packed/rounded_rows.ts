/** Rounds activations to 8 bits, with a scale for each block of 32, as MatMulNBits allows at `accuracy_level` 4. */
import {ceilDiv} from '../../arithmetic';
import type {Formula} from '../../wgsl/formula';
import {unroll, type Width} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import type {LoadFusion, Triple, WebGPUProgram} from '../program';

export const ROUNDED_BLOCK = 32;
export const QUADS_PER_BLOCK = ROUNDED_BLOCK / 4;
/** In quads, for blocks in shared memory. The spare one puts the blocks of adjacent threads into different banks. */
export const BLOCK_PITCH = QUADS_PER_BLOCK + 1;
/** Two quads of bytes, and then one with the bits of three floats: the scale, the sum of the rounded elements, and that of the bytes. */
export const WORDS_PER_BLOCK = 12;
const THREADS = 64;
/**
 * A block's scale is stored this many times too small, and the weight's scales make up for it. Even that of the largest float then stays
 * finite when a product multiplies it by a sum of bytes or by its bias. In return, a block that is wholly under 2e-31 may count as zeros,
 * and a weight's scale past 2e31 may overflow.
 */
const HEADROOM = 2 ** 17;

/** The scales of a weight, as a product with rounded rows must read them. */
export class RaisedScalesFormula implements Formula {
  readonly variableNames = ['x'];
  readonly width: Width = 1;

  constructor(readonly outputShape: readonly number[]) {}

  getUniforms(): Uniforms {
    return {};
  }

  getElementCode(): string {
    return `fn element(index: i32) -> Out { return loadX(index) * ${HEADROOM}; }`;
  }
}

export interface RoundedRows {
  readonly rows: number;
  /** A whole number of blocks. */
  readonly depth: number;
  /** Whether a word has the even or the odd elements of eight, as the halves of a 4-bit weight's bytes have. */
  readonly splitsOctets: boolean;
}

/**
 * Statements that round one block. `load` gives WGSL for each of its quads of floats, and `store` for each quad of its words. With `reload`
 * it loads them again once it has their scale, and so need not hold them all.
 */
export function roundingCode(
    splitsOctets: boolean, load: (quad: number) => string, store: (quad: number, words: string) => string,
    reload = (quad: number): string => `x${quad}`): string {
  const elementsOf = (word: number): string =>
      splitsOctets ? `vec4(${unroll(2, i => `${reload((word & ~1) + i)}.${word % 2 === 0 ? 'xz' : 'yw'}`, ', ')})` : reload(word);
  // The greatest bits are those of a NaN or an infinity, which so reach the scale. The least normal float keeps the division finite.
  // A divisor past 2^126 may give zeros, as its reciprocal is no normal float.
  // The scale has two bits to spare, so that its product with the bias of block_product.ts is exact.
  return `var bits = vec4(0x00800000);
  ${unroll(8, i => `let x${i} = ${load(i)};
  bits = max(bits, bitcast<vec4<i32>>(x${i}) & vec4(0x7fffffff));`, '\n  ')}
  let peakBits = max(max(bits.x, bits.y), max(bits.z, bits.w));
  let peak = bitcast<f32>(min(peakBits, 0x7f7fffff));
  let shrink = select(1f, 0.25, peak > 0x1p126f);
  ${unroll(8, i => `let word${i} = pack4x8snorm(${elementsOf(i)} * shrink / (peak * shrink));`, '\n  ')}
  let sum = ${unroll(8, i => `dot4I8Packed(word${i}, 0x01010101u)`, ' + ')};
  let scale = bitcast<f32>(bitcast<i32>(peak / ${127 * HEADROOM}) & ~3);
  let scaleBits = select(bitcast<i32>(scale), peakBits | 0x00400000, peakBits >= 0x7f800000);
  ${unroll(2, half => store(half, `bitcast<vec4<i32>>(vec4(${unroll(4, i => `word${half * 4 + i}`, ', ')}))`), '\n  ')}
  ${store(2, 'vec4(scaleBits, bitcast<vec2<i32>>(vec2(scale, 1) * f32(sum)), 0)')}`;
}

/**
 * For a thread that still holds sums. It rounds a block from shared memory, and stores it from `firstWord` on. `load` must put `factor`
 * into its address. That is one, and keeps a compiler from holding the whole block, and the places, in registers.
 */
export function roundingBesideSums(splitsOctets: boolean, load: (quad: number, factor: string) => string): string {
  return roundingCode(splitsOctets, quad => load(quad, ''), (quad, words) => `store4(firstWord + ${quad * 4}, ${words});`,
      quad => load(quad, ' * uniforms.one'));
}

export class RoundedRowsProgram implements WebGPUProgram {
  constructor(private readonly blocks: number, private readonly splitsOctets: boolean) {}

  get variableNames(): string[] {
    return ['x'];
  }

  get outputShape(): number[] {
    return [this.blocks * WORDS_PER_BLOCK];
  }

  get workgroupSize(): Triple {
    return [THREADS, 1, 1];
  }

  get dispatch(): Triple {
    return [ceilDiv(this.blocks, THREADS), 1, 1];
  }

  get loadFusion(): LoadFusion {
    return 'any';
  }

  getUniforms(): Uniforms {
    return {blocks: int(this.blocks)};
  }

  getUserCode(): string {
    return this.mainCode('', quad => `loadX4(block * ${ROUNDED_BLOCK} + ${quad * 4})`);
  }

  /** After the `statements`, `quadOf` gives WGSL for each quad of the `block`. */
  protected mainCode(statements: string, quadOf: (quad: number) => string): string {
    return `fn main(block: i32) {
  if (block >= uniforms.blocks) { return; }
  ${statements}
  ${roundingCode(this.splitsOctets, quadOf, (quad, words) => `store4(block * ${WORDS_PER_BLOCK} + ${quad * 4}, ${words});`)}
}`;
  }
}
