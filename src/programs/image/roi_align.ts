/** RoiAlign as a shader. How many samples a bin takes may depend on its box, which no composition of ops could know without a read. */
import {float, int, type Uniforms} from '../../wgsl/uniform_block';
import {PerElementProgram} from '../program';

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
export class RoiAlignProgram extends PerElementProgram {
  readonly variableNames = ['image', 'boxes', 'owners'];

  constructor(private readonly imageShape: readonly number[], outputShape: readonly number[], private readonly sampling: RoiSampling) {
    super(outputShape);
  }

  getUniforms(): Uniforms {
    const {imageShape: [batch, height, width], outputShape: [, rows, columns], sampling: {samples, scale}} = this;
    return {samples: float(samples), scale: float(scale), batch: int(batch), imageSize: int(height, width), bins: int(rows, columns)};
  }

  getElementCode(): string {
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

fn element(index: i32) -> f32 {
  let place = getCoordsFromIndex(index);
  let owner = loadOwners(place.x);
  let size = uniforms.imageSize;
  let box = loadBoxes4(place.x * 4);
  let rows = lineOf(box.y, box.w, place.y, uniforms.bins.x, size.x);
  let columns = lineOf(box.x, box.z, place.z, uniforms.bins.y, size.y);
  var total = 0.0;
  var taken = 0.0;
  for (var i = 0; i < rows.trips && owner >= 0 && owner < uniforms.batch; i++) {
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
          readImage(owner, low.x, low.y, place.w), readImage(owner, low.x, high.y, place.w),
          readImage(owner, high.x, low.y, place.w), readImage(owner, high.x, high.y, place.w));
      ${takesMaximum ? `let peak = max(max(terms.x, terms.y), max(terms.z, terms.w));
      total = select(max(total, peak), peak, taken == 0);` : 'total += terms.x + terms.y + terms.z + terms.w;'}
      taken += 1;
    }
  }
  // A sample outside the image counts as 0.
  let count = rows.count * columns.count;
  return ${takesMaximum ? 'select(total, max(total, 0), taken < count)' : 'total / max(count, 1)'};
}`;
  }
}
