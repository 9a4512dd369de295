/** A tiny dense layer at one index, for the load of the layer that follows it, as in a squeeze-and-excite block. */
import type {Formula} from '../../wgsl/formula';
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import type {MatMulSizes} from './mat_mul';

/** One thread goes through the whole depth, and shares no load with other rows. */
const MOST_DEPTH = 128;
const MOST_ROWS = 8;
/** A step waits for its loads once, however many they are. */
const QUADS_PER_STEP = 4;

export class DenseFormula implements Formula {
  readonly variableNames = ['a', 'b'];
  readonly width = 4;

  constructor(private readonly sizes: MatMulSizes) {}

  static suits({batches, rows, columns, depth, a, b}: MatMulSizes): boolean {
    const isPlain = batches === 1 && a.along === 'depth' && b.along === 'outer' && depth % 4 === 0 && columns % 4 === 0;
    return isPlain && rows <= MOST_ROWS && depth <= MOST_DEPTH;
  }

  get outputShape(): number[] {
    return [this.sizes.rows, this.sizes.columns];
  }

  getUniforms(): Uniforms {
    return {depth: int(this.sizes.depth), columns: int(this.sizes.columns)};
  }

  getElementCode(): string {
    return `fn productsFrom(wanted: i32, at: vec2<i32>) -> vec4<Out> {
  let k = min(wanted, uniforms.depth - 4);
  let a = vec4<Out>(loadA4(at.x * uniforms.depth + k));
  let sum = ${unroll(4, i => `a[${i}] * vec4<Out>(loadB4((k + ${i}) * uniforms.columns + at.y))`, ' + ')};
  return select(vec4<Out>(), sum, k == wanted);
}
fn element(index: i32) -> vec4<Out> {
  let at = divMod(index, uniforms.columns);
  var sum: vec4<Out>;
  for (var k = 0; k < uniforms.depth; k += ${QUADS_PER_STEP * 4}) {
    sum += ${unroll(QUADS_PER_STEP, i => `productsFrom(k + ${i * 4}, at)`, ' + ')};
  }
  return sum;
}`;
  }
}
