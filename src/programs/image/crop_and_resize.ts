/** Resamples a box of an image for each output image. A box whose image does not exist gives zeros. */
import {vectorType, widthFor, widthSuffix} from '../../wgsl/syntax';
import {PerElementProgram} from '../program';
import {interpolateCode} from './resize';
import type {Interpolation} from './resize_axes';

export class CropAndResizeProgram extends PerElementProgram {
  readonly variableNames = ['x', 'boxes', 'imageIndices', 'fill'];

  constructor(outputShape: readonly number[], private readonly interpolation: Interpolation) {
    super(outputShape, widthFor(outputShape[3]));
  }

  getElementCode(): string {
    const {width} = this;
    const type = vectorType('f32', width);
    const isBilinear = this.interpolation === 'bilinear';
    // Positions stay multiplied by `steps`, because division is inexact: a box that ends on the edge must not pass it.
    return `${isBilinear ? interpolateCode(width) : ''}
fn element(index: i32) -> ${type} {
  let at = getCoordsFromIndex(index);
  let image = i32(loadImageIndices(at.x));
  if (u32(image) >= u32(uniforms.xShape.x)) { return ${type}(0); }
  let box = vec4<f32>(loadBoxes4(at.x * 4));
  let isSingle = uniforms.outShape.yz == vec2(1);
  let steps = vec2<f32>(select(uniforms.outShape.yz - 1, vec2(2), isSingle));
  let taken = vec2<f32>(select(at.yz, vec2(1), isSingle));
  let last = uniforms.xShape.yz - 1;
  let along = box.xy * (steps - taken) + box.zw * taken;
  if (isNan(along.x) | isNan(along.y)) { return ${type}(nan()); }
  if (any(((along < vec2(0.0)) | (along > steps)) & (last > vec2(0)))) { return ${type}(f32(loadFill(0))); }
  let position = along * vec2<f32>(last);
  let estimate = floor(position / steps);
  let excess = position - estimate * steps;
  let correction = vec2<f32>(excess >= steps) - vec2<f32>(excess < vec2(0.0));
  let rest = excess - correction * steps;
  let low = clamp(vec2<i32>(estimate + correction), vec2(0), last);
  ${isBilinear ? 'return interpolate(image, low, min(low + vec2<i32>(rest > vec2(0.0)), last), rest / steps, at.w);' :
                 `let nearest = min(low + vec2<i32>(2 * rest >= steps), last);
  return ${type}(readX${widthSuffix(width)}(image, nearest.x, nearest.y, at.w));`}
}`;
  }
}
