/** Converts between tensors and RGBA pixels of one word each. */
import {unroll, vectorType, widthFor} from '../../wgsl/syntax';
import {float, int, type Uniforms} from '../../wgsl/uniform_block';
import {PerElementProgram} from '../program';

export class UnpackPixelsProgram extends PerElementProgram {
  readonly variableNames = ['words'];

  /** `pitch` is the words from one row to the next. */
  constructor(height: number, width: number, channels: number, private readonly pitch: number) {
    super([height, width, channels], widthFor(height * width * channels));
  }

  getUniforms(): Uniforms {
    const [, columns] = this.outputShape;
    return {columns: int(columns), rowPadding: int(this.pitch - columns)};
  }

  getElementCode(): string {
    const [, columns, channels] = this.outputShape;
    const type = vectorType('i32', this.width);
    return `fn byteAt(index: i32) -> i32 {
  let at = divMod(index, ${channels});
  let word = loadWords(at.x${this.pitch === columns ? '' : ' + divMod(at.x, uniforms.columns).x * uniforms.rowPadding'});
  return (word >> u32(at.y * 8)) & 0xff;
}
fn element(index: i32) -> ${type} { return ${type}(${unroll(this.width, i => `byteAt(index + ${i})`, ', ')}); }`;
  }
}

/** Clamps an image to bytes and premultiplies its alpha, as a canvas needs. Each row is padded to `pitch` words. */
export class PackPixelsProgram extends PerElementProgram {
  readonly variableNames = ['image'];

  /** `fullScale` is the value that stands for a byte of 255. `alpha` is for images that have none. */
  constructor(
      height: number, private readonly columns: number, private readonly channels: number, pitch: number,
      private readonly fullScale: number, private readonly alpha: number) {
    super([height, pitch]);
  }

  getUniforms(): Uniforms {
    return {columns: int(this.columns), scale: float(255 / this.fullScale), alpha: float(Math.round(255 * this.alpha))};
  }

  getElementCode(): string {
    const {channels} = this;
    return `fn byteAt(index: i32) -> f32 {
  let value = f32(loadImage(index));
  return select(floor(clamp(value * uniforms.scale, 0, 255) + 0.5), 0, isNan(value));
}
fn element(index: i32) -> i32 {
  let at = getCoordsFromIndex(index);
  let first = (at.x * uniforms.columns + min(at.y, uniforms.columns - 1)) * ${channels};
  let colour = vec3(${unroll(Math.min(channels, 3), i => `byteAt(first + ${i})`, ', ')});
  let alpha = ${channels === 4 ? 'byteAt(first + 3)' : 'uniforms.alpha'};
  return bitcast<i32>(pack4x8unorm(vec4(colour * alpha / 255, alpha) / 255));
}`;
  }
}
