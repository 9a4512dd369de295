/** Bilinear and nearest-neighbour resizing of NHWC images, and its gradient. */
import {product} from '../../arithmetic';
import {memoize} from '../../memoize';
import {vectorType, type Width, widthFor, widthSuffix} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {ELEMENT_WORK, PerElementProgram} from '../program';
import {pointCode} from '../window/window';
import {type Interpolation, locateCode, type Resize, resizeUniforms} from './resize_axes';

/** Defines `fn interpolate(batch: i32, low: vec2<i32>, high: vec2<i32>, fraction: vec2<f32>, channel: i32)` over the input `x`. */
export function interpolateCode(width: Width): string {
  const type = vectorType('f32', width);
  const corner = (row: string, column: string): string => `${type}(readX${widthSuffix(width)}(batch, ${row}.x, ${column}.y, channel))`;
  return `fn interpolate(batch: i32, low: vec2<i32>, high: vec2<i32>, fraction: vec2<f32>, channel: i32) -> ${type} {
  let topLeft = ${corner('low', 'low')};
  let bottomLeft = ${corner('high', 'low')};
  let top = topLeft + (${corner('low', 'high')} - topLeft) * fraction.y;
  let bottom = bottomLeft + (${corner('high', 'high')} - bottomLeft) * fraction.y;
  return top + (bottom - top) * fraction.x;
}`;
}

const resizeCode = memoize((interpolation: Interpolation, width: Width): string => {
  const isBilinear = interpolation === 'bilinear';
  const [type, suffix] = [vectorType('Out', width), widthSuffix(width)];
  return `${locateCode(interpolation)}
${pointCode(2)}
fn readX${suffix}(batch: i32, row: i32, column: i32, channel: i32) -> ${type} {
  return ${type}(loadX${suffix}(flatten(batch, Point(row, column), uniforms.fromSize) * uniforms.channels + channel));
}
${isBilinear ? interpolateCode(width) : ''}
fn element(index: i32) -> ${type} {
  let pixelAndChannel = divMod(index, uniforms.channels);
  let at = split(pixelAndChannel.x, uniforms.toSize);
  let sources = locate(at.point);
  return ${isBilinear ? 'interpolate(at.rest, sources.low, sources.high, sources.fraction, pixelAndChannel.y)' :
                        `readX${suffix}(at.rest, sources.low.x, sources.low.y, pixelAndChannel.y)`};
}`;
});

export class ResizeProgram extends PerElementProgram {
  readonly variableNames = ['x'];

  /** `isRagged` says that the channels change, and are not always a multiple of four. */
  constructor(batch: number, channels: number, private readonly resize: Resize, isRagged = false) {
    super([batch, ...resize.to, channels], isRagged ? 1 : widthFor(channels));
  }

  getUniforms(): Uniforms {
    return {...resizeUniforms(this.resize), channels: int(this.outputShape[3])};
  }

  getElementCode(): string {
    return resizeCode(this.resize.interpolation, this.width);
  }
}

/** Each input sums over the outputs that can have read it, which it finds by inverting their positions. */
export class ResizeGradientProgram extends PerElementProgram {
  readonly variableNames = ['dy'];

  constructor(batch: number, channels: number, private readonly resize: Resize) {
    super([batch, ...resize.from, channels], widthFor(channels));
  }

  get work(): number {
    const [batch, , , channels] = this.outputShape;
    // Up to nine inputs look at each output, and each works out its position.
    return batch * product(this.resize.to) * channels * 16 * ELEMENT_WORK;
  }

  getUniforms(): Uniforms {
    return resizeUniforms(this.resize);
  }

  getElementCode(): string {
    const {width, resize: {interpolation}} = this;
    const type = vectorType('f32', width);
    return `${locateCode(interpolation)}
fn lastOutputUpTo(point: vec2<i32>) -> vec2<i32> {
  let found = divide(point, uniforms.denominators, -uniforms.offsets, max(uniforms.steps, vec2(1))).whole;
  return clamp(found, vec2(0), uniforms.toSize - 1);
}
fn element(index: i32) -> ${type} {
  let at = getCoordsFromIndex(index);
  let point = at.yz;
  let first = select(lastOutputUpTo(point${interpolation === 'bilinear' ? ' - 1' : ''}), vec2(0), point == vec2(0));
  let last = select(lastOutputUpTo(point + 1), uniforms.toSize - 1, point == uniforms.fromSize - 1);
  var sum = ${type}(0);
  for (var row = first.x; row <= last.x; row++) {
    for (var column = first.y; column <= last.y; column++) {
      let sources = locate(vec2(row, column));
      let weights = select(vec2(0.0), 1 - sources.fraction, sources.low == point) +
          select(vec2(0.0), sources.fraction, sources.high == point);
      let weight = weights.x * weights.y;
      if (weight != 0) { sum += ${type}(readDy${widthSuffix(width)}(at.x, row, column, at.w)) * weight; }
    }
  }
  return sum;
}`;
  }
}
