/** RoiAlign as a shader. How many samples a bin takes may depend on its box, which no composition of ops could know without a read. */
import {getMainHeaderString, webgpu_util, type WebGPUProgram} from '../../api';

export interface RoiSampling {
  readonly takesMaximum: boolean;
  /** Along each axis of a bin. If it is 0, about one for each pixel. */
  readonly samples: number;
  /** From a box's coordinates to pixels. */
  readonly scale: number;
  /** Whether pixels lie at half coordinates. Otherwise a box is at least one pixel wide. */
  readonly isCentred: boolean;
}

/** `image` is [batch, height, width, channels], and the output [boxes, rows, columns, channels]. */
export class RoiAlignProgram implements WebGPUProgram {
  readonly variableNames = ['image', 'boxes', 'owners'];
  readonly workgroupSize: [number, number, number] = [64, 1, 1];
  readonly shaderKey = 'RoiAlign';
  readonly storeFusion = true;
  readonly dispatchLayout: WebGPUProgram['dispatchLayout'];
  readonly dispatch: [number, number, number];

  constructor(readonly outputShape: number[], private readonly sampling: RoiSampling) {
    const layout = this.dispatchLayout = webgpu_util.flatDispatchLayout(outputShape);
    this.dispatch = webgpu_util.computeDispatch(layout, outputShape, this.workgroupSize);
  }

  getUniforms(): Record<string, {type: 'f32', values: number[]}> {
    return {samples: {type: 'f32', values: [this.sampling.samples]}, scale: {type: 'f32', values: [this.sampling.scale]}};
  }

  getUserCode(): string {
    const {takesMaximum, isCentred} = this.sampling;
    return `
// A bin's samples along one axis. Only those from 'first' on, and only 'trips' of them, can lie in the image.
struct Line { start: f32, step: f32, count: f32, first: f32, trips: i32 }

fn lineOf(low: f32, high: f32, bin: i32, bins: i32, size: i32) -> Line {
  let start = low * uniforms.scale - ${isCentred ? 0.5 : 0};
  let given = high * uniforms.scale - ${isCentred ? 0.5 : 0} - start;
  let span = ${isCentred ? 'given' : 'max(given, 1)'};
  let width = span / f32(bins);
  let binStart = start + f32(bin) * width;
  if (uniforms.samples > 0) { return Line(binStart, width / uniforms.samples, uniforms.samples, 0, i32(uniforms.samples)); }
  // A GPU's quotient may be a little off, which must not change the count.
  let nearest = round(width);
  let count = max(nearest + f32(nearest * f32(bins) < span), 0);
  let step = width / max(count, 1);
  let first = max(floor((-1 - binStart) / max(step, 0.5)) - 1, 0) * f32(count > 1);
  return Line(binStart, step, count, first, clamp(i32(count - first), 0, 2 * size + 8));
}

${getMainHeaderString('index')} {
  if (index >= uniforms.size) { return; }
  let place = getCoordsFromIndex(index);
  let owner = loadOwners(place.x);
  let size = uniforms.imageShape.yz;
  let rows = lineOf(getBoxes(place.x, 1), getBoxes(place.x, 3), place.y, uniforms.outShape.y, size.x);
  let columns = lineOf(getBoxes(place.x, 0), getBoxes(place.x, 2), place.z, uniforms.outShape.z, size.y);
  var total = 0.0;
  var taken = 0.0;
  for (var i = 0; i < rows.trips && owner >= 0 && owner < uniforms.imageShape.x; i++) {
    for (var j = 0; j < columns.trips; j++) {
      let steps = vec2(rows.first + f32(i), columns.first + f32(j)) + 0.5;
      let point = vec2(rows.start, columns.start) + steps * vec2(rows.step, columns.step);
      if (any(point < vec2(-1)) || any(point > vec2<f32>(size))) { continue; }
      let inside = clamp(point, vec2(0), vec2<f32>(size - 1));
      let low = vec2<i32>(inside);
      let high = min(low + 1, size - 1);
      let far = fract(inside);
      let near = 1 - far;
      let terms = vec4(near.x * near.y, near.x * far.y, far.x * near.y, far.x * far.y) * vec4(
          getImage(owner, low.x, low.y, place.w), getImage(owner, low.x, high.y, place.w),
          getImage(owner, high.x, low.y, place.w), getImage(owner, high.x, high.y, place.w));
      ${takesMaximum ? `let peak = max(max(terms.x, terms.y), max(terms.z, terms.w));
      total = select(max(total, peak), peak, taken == 0);` : 'total += terms.x + terms.y + terms.z + terms.w;'}
      taken += 1;
    }
  }
  // A sample outside the image counts as 0.
  let count = rows.count * columns.count;
  setOutputAtIndex(index, ${takesMaximum ? 'select(total, max(total, 0), taken < count)' : 'total / max(count, 1)'});
}`;
  }
}
