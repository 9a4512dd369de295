/** The columns of a deformable convolution over a plane: each tap is sampled between four pixels, at its place plus an offset. */
import {product} from '../../arithmetic';
import {vectorType, widthFor, widthSuffix} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {ELEMENT_WORK, PerElementProgram} from '../program';
import {pointCode, type SlidingWindow, windowUniforms} from './window';

export interface Deformation {
  readonly window: SlidingWindow;
  readonly groups: number;
  readonly offsetGroups: number;
  readonly hasMask: boolean;
  /** Of each image's windows in row-major order, `count` are sampled from `first` on. */
  readonly first: number;
  readonly count: number;
}

/** Its inputs have channels last. The output is [groups, batch, count, taps, channels of a group]. */
export class DeformedTapsProgram extends PerElementProgram {
  constructor(private readonly deformation: Deformation) {
    const {window: {batch, filter, inChannels}, groups, offsetGroups, count} = deformation;
    super([groups * batch * count * product(filter), inChannels / groups],
        widthFor(inChannels / offsetGroups) === 4 ? widthFor(inChannels / groups) : 1);
  }

  get variableNames(): string[] {
    return ['x', 'offsets', ...this.deformation.hasMask ? ['mask'] : []];
  }

  get work(): number {
    return product(this.outputShape) * 4 * ELEMENT_WORK;
  }

  getUniforms(): Uniforms {
    const {window, offsetGroups, first, count} = this.deformation;
    return {
      ...windowUniforms(window), batch: int(window.batch), first: int(first), count: int(count), offsetGroups: int(offsetGroups),
      channelsPerOffset: int(window.inChannels / offsetGroups),
    };
  }

  getElementCode(): string {
    const type = vectorType('f32', this.width);
    return `${pointCode(2)}
fn term(image: i32, pixel: Point, channel: i32, weight: f32) -> ${type} {
  let nearest = clamp(pixel, Point(0), uniforms.inSize - 1);
  let read = loadX${widthSuffix(this.width)}(flatten(image, nearest, uniforms.inSize) * uniforms.inChannels + channel);
  return select(${type}(0), read * weight, all(nearest == pixel));
}

fn element(index: i32) -> ${type} {
  let lane = divMod(index, uniforms.outShape.y);
  let tap = split(lane.x, uniforms.filterSize);
  let row = divMod(tap.rest, uniforms.count);
  let owner = divMod(row.x, uniforms.batch);
  let channel = owner.x * uniforms.outShape.y + lane.y;
  let place = split(uniforms.first + row.y, uniforms.outSize).point;
  let offsetGroup = flatten(owner.y, place, uniforms.outSize) * uniforms.offsetGroups + divMod(channel, uniforms.channelsPerOffset).x;
  let source = flatten(offsetGroup, tap.point, uniforms.filterSize);
  let start = place * uniforms.strides + tap.point * uniforms.dilations - uniforms.pads;
  let moved = vec2<f32>(start) + vec2(loadOffsets(2 * source), loadOffsets(2 * source + 1));
  let point = clamp(moved, vec2(-2.0), vec2<f32>(uniforms.inSize));
  let low = Point(floor(point));
  let far = point - floor(point);
  let near = 1 - far;
  let sum = term(owner.y, low, channel, near.x * near.y) + term(owner.y, low + Point(0, 1), channel, near.x * far.y) +
      term(owner.y, low + Point(1, 0), channel, far.x * near.y) + term(owner.y, low + 1, channel, far.x * far.y);
  return sum${this.deformation.hasMask ? ' * loadMask(source)' : ''};
}`;
  }
}
