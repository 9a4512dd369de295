/** From quantized steps to what their reader computes with, inside its loads. The zero point and the scale are scalars. */
import type {Formula} from '../../wgsl/formula';
import {vectorType, type Width, widthSuffix} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';

export class WidenFormula implements Formula {
  /** It has code for quads and for single elements, so its end is never needed. */
  readonly outputShape = [];
  readonly width: Width = 4;
  readonly hasSingle = true;

  constructor(private readonly hasZeroPoint: boolean, private readonly hasScale: boolean) {}

  get variableNames(): string[] {
    return ['steps', ...this.hasZeroPoint ? ['zeroPoint'] : [], ...this.hasScale ? ['scale'] : []];
  }

  getUniforms(): Uniforms {
    return this.hasScale ? {zero: int(0)} : {};
  }

  getElementCode(): string {
    return `fn element(index: i32) -> vec4<Out> { return ${this.value(4)}; }
fn single(index: i32) -> Out { return ${this.value(1)}; }`;
  }

  private value(width: Width): string {
    const centered = `loadSteps${widthSuffix(width)}(index)${this.hasZeroPoint ? ' - loadZeroPoint(0)' : ''}`;
    if (!this.hasScale) return centered;
    const [floats, bits] = [vectorType('f32', width), vectorType('i32', width)];
    // A compiler cannot see through the uniform, so the product is rounded as a stored one is, and not fused with a sum.
    return `bitcast<${floats}>(bitcast<${bits}>(${floats}(${centered}) * loadScale(0)) ^ ${bits}(uniforms.zero))`;
  }
}
