/** Max and average pooling over two or three spatial axes, four channels at a time where they allow. */
import {product, range, stridesOf} from '../arithmetic';
import {type DeviceDType, vectorType, widthFor, widthSuffix} from '../wgsl/syntax';
import type {Uniforms} from '../wgsl/uniform_block';
import {PerElementProgram} from './program';
import {INT_MIN} from './reducers';
import {outputShapeOf, pointCode, type SlidingWindow, windowUniforms} from './window';

const MOST_UNROLLED_TAPS = 9;

export class PoolProgram extends PerElementProgram {
  readonly variableNames = ['x'];

  constructor(private readonly window: SlidingWindow, private readonly kind: 'max'|'avg', private readonly dtype: DeviceDType) {
    super(outputShapeOf(window), widthFor(window.inChannels));
  }

  getUniforms(): Uniforms {
    return windowUniforms(this.window);
  }

  protected getElementCode(): string {
    const {width, kind, window: {filter}} = this;
    const type = vectorType(kind === 'avg' ? 'f32' : 'Out', width);
    const isFloatMax = kind === 'max' && this.dtype === 'float32';
    const identity = `${type}(${kind === 'avg' ? '0' : isFloatMax ? '-infinity()' : INT_MIN})`;
    // As on the cpu backend, the maximum passes over NaN.
    const isNan = `(bitcast<${vectorType('u32', width)}>(value) & ${vectorType('u32', width)}(0x7fffffff)) > ${
        vectorType('u32', width)}(0x7f800000)`;
    const take = (tap: string): string => `{
    let point = corner + ${tap} * uniforms.dilations;
    let inside = contains(uniforms.inSize, point);
    let source = flatten(at.rest, point, uniforms.inSize) * uniforms.inChannels + pixelAndChannel.y;
    let value = select(identity, ${type}(loadX${widthSuffix(width)}(select(0, source, inside))), inside);
    ${kind === 'avg' ? 'acc += value; count += i32(inside);' : `acc = max(acc, ${isFloatMax ? `select(value, identity, ${isNan})` : 'value'});`}
  }`;
    const strides = stridesOf(filter);
    const taps = product(filter) <= MOST_UNROLLED_TAPS ?
        range(product(filter)).map(tap => take(`Point(${filter.map((size, i) => Math.floor(tap / strides[i]) % size).join(', ')})`)).join(' ') :
        filter.reduceRight(
            (body, _, i) => `for (var tap${i} = 0; tap${i} < uniforms.filterSize[${i}]; tap${i}++) { ${body} }`,
            take(`Point(${filter.map((_, i) => `tap${i}`).join(', ')})`));
    return `${pointCode(filter.length)}
fn element(index: i32) -> ${vectorType('Out', width)} {
  let pixelAndChannel = divMod(index, uniforms.inChannels);
  let at = split(pixelAndChannel.x, uniforms.outSize);
  let corner = at.point * uniforms.strides - uniforms.pads;
  let identity = ${identity};
  var acc = identity;
  var count = 0;
  ${taps}
  return ${kind === 'avg' ? `${vectorType('Out', width)}(acc / f32(max(count, 1)))` : 'acc'};
}`;
  }
}
