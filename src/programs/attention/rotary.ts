/** Rotary position embedding: pairs of a head's elements are turned by angles that depend on the token's position. */
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {type LoadFusion, PerElementProgram} from '../program';

export interface Rotation {
  /** The width of the tables of cosines and sines. Elements past the pairs stay as they are. */
  readonly pairs: number;
  /** Whether a pair is two neighbours, or one element from each half. */
  readonly isInterleaved: boolean;
  /** Set where a token has three positions, of which each pair takes one. */
  readonly sections?: Sections;
}

/** How many pairs take their angles by a token's time, height and width. They follow one another, or take turns. */
export interface Sections {
  readonly counts: readonly number[];
  readonly takeTurns: boolean;
}

function pairCode({pairs, isInterleaved}: Rotation): string {
  return isInterleaved ? 'at / 2' : `at % ${pairs}`;
}

/** Code for the index of the position by which the element `at` of a token turns. With sections, those are [3, `tokens`]. */
export function positionIndex(rotation: Rotation, token: string, tokens: string): string {
  if (rotation.sections === undefined) return token;
  const [{counts: [time, height, width], takeTurns}, pair] = [rotation.sections, `(${pairCode(rotation)})`];
  const section = takeTurns ? `select(0, ${pair} % 3, ${pair} / 3 < select(${height}, ${width}, ${pair} % 3 == 2))` :
                              `(i32(${pair} >= ${time}) + i32(${pair} >= ${time + height}))`;
  return `${section} * ${tokens} + ${token}`;
}

/** Declares `turnedNAME`, which gives the element `at` of the head that starts at `first`, turned by that row of the tables. */
export function rotationCode(name: string, rotation: Rotation, load = `load${name}`): string {
  const {pairs, isInterleaved} = rotation;
  const [isFirst, distance] = isInterleaved ? ['at % 2 == 0', 1] : [`at < ${pairs}`, pairs];
  return `fn turned${name}(first: i32, at: i32, row: i32) -> f32 {
  let own = ${load}(first + at);
  ${pairs === 0 ? '' : `if (at < ${pairs * 2}) {
    let sign = select(-1, 1, ${isFirst});
    let angle = row * ${pairs} + ${pairCode(rotation)};
    return own * loadCos(angle) - f32(sign) * ${load}(first + at + sign * ${distance}) * loadSin(angle);
  }`}
  return own;
}`;
}

/**
 * Its input is [batch, heads, tokens, heads, head size], where one of the two axes of heads has the size 1. There is a position
 * for each token, or three with sections, or with `countsOn` one for the first of each sequence.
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
    const [batch, outer, tokens, inner] = this.outputShape;
    return {
      outer: int(outer), tokens: int(tokens), inner: int(inner), tableRows: int(this.tableRows),
      ...this.rotation.sections && {allTokens: int(batch * tokens)},
    };
  }

  getElementCode(): string {
    const position = positionIndex(this.rotation, 'sequence * uniforms.tokens + token.y', 'uniforms.allTokens');
    return `${rotationCode('X', this.rotation)}
fn element(index: i32) -> f32 {
  let head = divMod(index, ${this.outputShape[4]});
  let at = head.y;
  let token = divMod(head.x / uniforms.inner, uniforms.tokens);
  let sequence = token.x / uniforms.outer;
  let row = ${this.countsOn ? 'loadPositions(sequence) + token.y' : `loadPositions(${position})`};
  // As in a gather, a row that is not in the tables is zeros.
  if (at < ${this.rotation.pairs * 2} && (row < 0 || row >= uniforms.tableRows)) { return 0.0; }
  return turnedX(index - at, at, row);
}`;
  }
}
