/** Rotary position embedding: pairs of a head's elements are turned by angles that depend on the token's position. */
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {type LoadFusion, PerElementProgram} from '../program';

export interface Rotation {
  /** The width of the tables of cosines and sines. Elements past the pairs stay as they are. */
  readonly pairs: number;
  /** Whether a pair is two neighbours, or one element from each half. */
  readonly isInterleaved: boolean;
}

/** Declares `turnedNAME`, which gives the element `at` of the head that starts at `first`, turned by that row of the tables. */
export function rotationCode(name: string, {pairs, isInterleaved}: Rotation): string {
  const [pair, isFirst, distance] = isInterleaved ? ['at / 2', 'at % 2 == 0', 1] : [`at % ${pairs}`, `at < ${pairs}`, pairs];
  return `fn turned${name}(first: i32, at: i32, row: i32) -> f32 {
  let own = load${name}(first + at);
  ${pairs === 0 ? '' : `if (at < ${pairs * 2}) {
    let sign = select(-1, 1, ${isFirst});
    let angle = row * ${pairs} + ${pair};
    return own * loadCos(angle) - f32(sign) * load${name}(first + at + sign * ${distance}) * loadSin(angle);
  }`}
  return own;
}`;
}

/**
 * Its input is [batch, heads, tokens, heads, head size], where one of the two axes of heads has the size 1. There is a position
 * for each token, or with `countsOn` for the first of each sequence.
 */
export class RotaryProgram extends PerElementProgram {
  readonly variableNames = ['x', 'cos', 'sin', 'positions'];

  constructor(
      shape: readonly number[], private readonly rotation: Rotation, private readonly tableRows: number,
      private readonly countsOn: boolean) {
    super(shape);
  }

  override get loadFusion(): LoadFusion {
    return 'any';
  }

  getUniforms(): Uniforms {
    const [, outer, tokens, inner] = this.outputShape;
    return {outer: int(outer), tokens: int(tokens), inner: int(inner), tableRows: int(this.tableRows)};
  }

  getElementCode(): string {
    return `${rotationCode('X', this.rotation)}
fn element(index: i32) -> f32 {
  let head = divMod(index, ${this.outputShape[4]});
  let token = divMod(head.x / uniforms.inner, uniforms.tokens);
  let sequence = token.x / uniforms.outer;
  let row = ${this.countsOn ? 'loadPositions(sequence) + token.y' : 'loadPositions(sequence * uniforms.tokens + token.y)'};
  // As in a gather, a row that is not in the tables is zeros.
  if (head.y < ${this.rotation.pairs * 2} && (row < 0 || row >= uniforms.tableRows)) { return 0.0; }
  return turnedX(index - head.y, head.y, row);
}`;
  }
}
