/** Projective transforms of NHWC images. */
import {vectorType, widthFor, widthSuffix} from '../../wgsl/syntax';
import {PerElementProgram} from '../program';
import type {Interpolation} from './resize_axes';

/** Where a `position` on an axis of `size` pixels reads from. These are TensorFlow's rules, the odd period of 'wrap' included. */
const FILL_MODES = {
  // The clamp only keeps the position within an i32.
  constant: 'return clamp(position, -2, size + 1);',
  nearest: 'return clamp(position, 0, size - 1);',
  reflect: `let phase = position - 2 * size * floor(position / (2 * size));
  return clamp(select(phase, 2 * size - phase - 1, phase >= size), 0, size - 1);`,
  wrap: `let period = max(size - 1, 1);
  let distance = abs(position);
  let estimate = floor(distance / period);
  let excess = distance - estimate * period;
  let periods = estimate + f32(excess >= period) - f32(excess < 0);
  let shift = select(select(0, -periods, position > size - 1), periods + 1, position < 0);
  return clamp(position + size * shift, 0, size - 1);`,
};

export type FillMode = keyof typeof FILL_MODES;

export function isFillMode(name: string): name is FillMode {
  return Object.hasOwn(FILL_MODES, name);
}

export class TransformProgram extends PerElementProgram {
  readonly variableNames = ['x', 'transforms', 'fill'];

  constructor(outputShape: readonly number[], private readonly interpolation: Interpolation, private readonly fillMode: FillMode) {
    super(outputShape, widthFor(outputShape[3]));
  }

  getElementCode(): string {
    const {width, fillMode} = this;
    const type = vectorType('Out', width);
    const floats = vectorType('f32', width);
    const isBilinear = this.interpolation === 'bilinear';
    const isLost = fillMode === 'nearest' ? 'isNan(position.x) | isNan(position.y)' : '!isFinite(position.x) | !isFinite(position.y)';
    const corner = (down: number, across: number): string => `${floats}(pixelAt(at, low + vec2(${down}, ${across})))`;
    const bilinear = `let top = (1 - fraction.y) * ${corner(0, 0)} + fraction.y * ${corner(0, 1)};
  let bottom = (1 - fraction.y) * ${corner(1, 0)} + fraction.y * ${corner(1, 1)};
  return ${type}((1 - fraction.x) * top + fraction.x * bottom);`;
    return `fn bringInside(position: f32, size: f32) -> f32 {
  ${FILL_MODES[fillMode]}
}
fn filler() -> ${type} { return ${type}(Out(loadFill(0))); }
fn pixelAt(at: vec4<i32>, point: vec2<i32>) -> ${type} {
  let inside = all(vec2<u32>(point) < vec2<u32>(uniforms.xShape.yz));
  let source = select(vec2(0), point, inside);
  return select(filler(), readX${widthSuffix(width)}(at.x, source.x, source.y, at.w), inside);
}
fn element(index: i32) -> ${type} {
  let at = getCoordsFromIndex(index);
  let first = min(at.x, uniforms.transformsShape.x - 1) * 8;
  let a = vec4<f32>(loadTransforms4(first));
  let b = vec4<f32>(loadTransforms4(first + 4));
  let row = f32(at.y);
  let column = f32(at.z);
  let projection = b.z * column + b.w * row + 1;
  if (projection == 0) { return filler(); }
  let affine = vec2(a.w * column + b.x * row + b.y, a.x * column + a.y * row + a.z);
  // Division is inexact, even by 1.
  let position = select(affine / projection, affine, projection == 1);
  if (${isLost}) { return ${isBilinear ? `${type}(${floats}(nan()))` : 'filler()'}; }
  let source = vec2(bringInside(position.x, f32(uniforms.xShape.y)), bringInside(position.y, f32(uniforms.xShape.z)));
  let low = vec2<i32>(floor(source));
  let fraction = source - floor(source);
  ${isBilinear ? bilinear : 'return pixelAt(at, low + vec2<i32>(fraction >= vec2(0.5)));'}
}`;
  }
}
