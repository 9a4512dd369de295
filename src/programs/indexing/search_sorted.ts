/** Finds by bisection where each of values [batch, count] belongs in its row of sequence [batch, length]. */
import type {ScalarType} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {PerElementProgram} from '../program';

/** WGSL for whether the element `a` lies before the value `b`, by the types of the two. Nothing compares with NaN. */
function precedes(types: `${ScalarType} ${ScalarType}`, relation: '<'|'<='): string {
  switch (types) {
    case 'i32 i32':
      return `a ${relation} b`;
    case 'f32 f32':
      return `!isNan(a) & !isNan(b) & (orderedBits(a) ${relation} orderedBits(b))`;
    case 'i32 f32':
      return `!isNan(b) & (compareMixed(a, b) ${relation} 0)`;
    case 'f32 i32':
      return `!isNan(a) & (0 ${relation} compareMixed(b, a))`;
  }
}

/** The sign of a - b. Rounding `a` to a float settles all but ties. */
const COMPARE_MIXED = `fn compareMixed(a: i32, b: f32) -> i32 {
  let rounded = orderedBits(f32(a));
  if (rounded != orderedBits(b)) { return select(1, -1, rounded < orderedBits(b)); }
  return select(a - i32(b), -1, b >= 2147483648.0);
}`;

export class SearchSortedProgram extends PerElementProgram {
  readonly variableNames = ['sequence', 'values'];

  constructor(
      valuesShape: readonly number[], private readonly length: number, private readonly side: 'left'|'right',
      private readonly sequenceType: ScalarType, private readonly valueType: ScalarType) {
    super(valuesShape);
  }

  getUniforms(): Uniforms {
    return {length: int(this.length), count: int(this.outputShape[1])};
  }

  getElementCode(): string {
    return `${this.sequenceType === this.valueType ? '' : COMPARE_MIXED}
fn element(index: i32) -> i32 {
  let base = divMod(index, uniforms.count).x * uniforms.length;
  let b = loadValues(index);
  var low = 0;
  var high = uniforms.length;
  while (low < high) {
    let middle = low + ((high - low) >> 1u);
    let a = loadSequence(base + middle);
    let isBefore = ${precedes(`${this.sequenceType} ${this.valueType}`, this.side === 'left' ? '<' : '<=')};
    if (isBefore) { low = middle + 1; } else { high = middle; }
  }
  return low;
}`;
  }
}
