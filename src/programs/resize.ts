/** Bilinear and nearest-neighbour resizing of NHWC images. */
import {vectorType, widthFor, widthSuffix} from '../wgsl/syntax';
import {float, type Uniforms} from '../wgsl/uniform_block';
import {PerElementProgram} from './program';

export class ResizeBilinearProgram extends PerElementProgram {
  readonly variableNames = ['x'];

  constructor(
      private readonly inputShape: readonly number[], size: readonly number[], private readonly alignCorners: boolean,
      private readonly halfPixelCenters: boolean) {
    super([inputShape[0], size[0], size[1], inputShape[3]], widthFor(inputShape[3]));
  }

  getUniforms(): Uniforms {
    const scale = (axis: number): number => {
      const inset = this.alignCorners && this.outputShape[axis] > 1 ? 1 : 0;
      return (this.inputShape[axis] - inset) / (this.outputShape[axis] - inset);
    };
    return {scale: float(scale(1), scale(2)), shift: float(this.halfPixelCenters ? 0.5 : 0)};
  }

  protected getElementCode(): string {
    const type = vectorType('f32', this.width);
    const corner = (y: string, x: string): string => `${type}(readX${widthSuffix(this.width)}(at.x, ${y}.x, ${x}.y, at.w))`;
    return `fn element(index: i32) -> ${type} {
  let at = getCoordsFromIndex(index);
  let source = (vec2<f32>(at.yz) + uniforms.shift) * uniforms.scale - uniforms.shift;
  let low = clamp(vec2<i32>(floor(source)), vec2(0), uniforms.xShape.yz - 1);
  let high = clamp(vec2<i32>(ceil(source)), vec2(0), uniforms.xShape.yz - 1);
  let fraction = source - vec2<f32>(low);
  let topLeft = ${corner('low', 'low')};
  let bottomLeft = ${corner('high', 'low')};
  let top = topLeft + (${corner('low', 'high')} - topLeft) * fraction.y;
  let bottom = bottomLeft + (${corner('high', 'high')} - bottomLeft) * fraction.y;
  return top + (bottom - top) * fraction.x;
}`;
  }
}
