/** Joins what the splits of attention's keys left, each weighed against the largest logit of all. */
import {product} from '../../arithmetic';
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {QUADS_PER_BLOCK, ROUNDED_BLOCK, RoundedRowsProgram} from '../packed/rounded_rows';
import {PerElementProgram} from '../program';
import {normalized, partialSize, WEIGHTS, type ZeroedRows} from './attention';

export interface Splits extends ZeroedRows {
  readonly valueSize: number;
  readonly splits: number;
}

/** Finds the `largest` logit and the `total` weight of a `row`. `add` takes in a split, which has a `start` and a `factor`. */
function mergingCode({valueSize}: Splits, add: string): string {
  const pitch = partialSize(valueSize);
  return `let first = row * uniforms.splits * ${pitch};
  var largest = LEAST;
  for (var split = 0; split < uniforms.splits; split++) { largest = max(largest, loadPartials(first + split * ${pitch} + ${pitch - 4})); }
  var total = 0.0;
  for (var split = 0; split < uniforms.splits; split++) {
    let start = first + split * ${pitch};
    let factor = decay(loadPartials(start + ${pitch - 4}), largest);
    total += factor * loadPartials(start + ${pitch - 3});
    ${add}
  }`;
}

export class MergeSplitsProgram extends PerElementProgram {
  readonly variableNames = ['partials'];

  constructor(outputShape: readonly number[], private readonly merged: Splits) {
    super(outputShape);
  }

  get work(): number {
    return product(this.outputShape) * this.merged.splits * 16;
  }

  getUniforms(): Uniforms {
    return {splits: int(this.merged.splits)};
  }

  getElementCode(): string {
    return `${WEIGHTS}
fn element(index: i32) -> f32 {
  let at = divMod(index, ${this.merged.valueSize});
  let row = at.x;
  var sum = 0.0;
  ${mergingCode(this.merged, 'sum += factor * loadPartials(start + at.y);')}
  return (${normalized('vec4(sum)', 'total', this.merged)}).x;
}`;
  }
}

/** It also rounds the result to bytes. */
export class RoundedMergeProgram extends RoundedRowsProgram {
  constructor(blocks: number, splitsOctets: boolean, private readonly merged: Splits) {
    super(blocks, splitsOctets);
  }

  override get variableNames(): string[] {
    return ['partials'];
  }

  override getUniforms(): Uniforms {
    return {...super.getUniforms(), splits: int(this.merged.splits)};
  }

  override getUserCode(): string {
    const eachQuad = (code: (quad: number) => string): string => unroll(QUADS_PER_BLOCK, code, '\n    ');
    const add = eachQuad(quad => `sums${quad} += factor * loadPartials4(start + at.y + ${quad * 4});`);
    return `${WEIGHTS}
${this.mainCode(`let at = divMod(block * ${ROUNDED_BLOCK}, ${this.merged.valueSize});
  let row = at.x;
  ${eachQuad(quad => `var sums${quad} = vec4(0.0);`)}
  ${mergingCode(this.merged, add)}`, quad => normalized(`sums${quad}`, 'total', this.merged))}`;
  }
}
