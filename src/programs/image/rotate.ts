/** Nearest-neighbour rotation. Positions are in 32.32 fixed point, because float32 would pick a wrong pixel every few thousand. */
import {clamp} from '../../arithmetic';
import {vectorType, widthFor, widthSuffix} from '../../wgsl/syntax';
import {PerElementProgram} from '../program';

const ONE = 2 ** 32;
const FAR_OUTSIDE = 2 ** 30;

/**
 * The program's `lines` input. For the source row and then the source column, it has four whole parts and four
 * fractions: the factors of the output's row and column, a constant, and 0.
 */
export function rotationLines(radians: number, centerX: number, centerY: number): Int32Array {
  const [sin, cos] = [Math.sin(radians), Math.cos(radians)];
  // The extra half turns the shader's floor into rounding.
  const lines = [
    [cos, sin, centerY - centerX * sin - centerY * cos + 0.5, 0],
    [-sin, cos, centerX - centerX * cos + centerY * sin + 0.5, 0],
  ];
  return Int32Array.from(lines.flatMap(line => {
    const usable = line.every(Number.isFinite) ? line : [0, 0, -1, 0];
    const fixed = usable.map(term => Math.round(clamp(term, -FAR_OUTSIDE, FAR_OUTSIDE) * ONE));
    return [...fixed.map(term => Math.floor(term / ONE)), ...fixed.map(term => term | 0)];
  }));
}

export class RotateProgram extends PerElementProgram {
  /** `fill` has a value for each channel. */
  readonly variableNames = ['x', 'lines', 'fill'];

  constructor(shape: readonly number[]) {
    super(shape, widthFor(shape[3]));
  }

  getElementCode(): string {
    const suffix = widthSuffix(this.width);
    return `fn floorOfLine(line: i32, point: vec2<i32>) -> i32 {
  let terms = vec4(point, 1, 0);
  let fractions = bitcast<vec4<u32>>(loadLines4(line * 8 + 4));
  // The wrapped sum is the exact fraction, so a rough sum is enough to tell what was carried.
  let carried = dot(vec4<f32>(fractions), vec4<f32>(terms)) - f32(dot(fractions, vec4<u32>(terms)));
  return dot(loadLines4(line * 8), terms) + i32(round(carried / ${ONE}.0));
}
fn element(index: i32) -> ${vectorType('Out', this.width)} {
  let at = getCoordsFromIndex(index);
  let source = vec2(floorOfLine(0, at.yz), floorOfLine(1, at.yz));
  if (any(vec2<u32>(source) >= vec2<u32>(uniforms.xShape.yz))) { return ${vectorType('Out', this.width)}(loadFill${suffix}(at.w)); }
  return readX${suffix}(at.x, source.x, source.y, at.w);
}`;
  }
}
