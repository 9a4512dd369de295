/**
 * Winograd's method for 3x3 convolutions, in a quarter of the multiplications. Each patch of 6x6 inputs and each filter is turned into
 * its values at 36 points. A batch of 36 products sums those over the channels, and each patch's sums are turned into 4x4 outputs.
 */
import {ceilDiv, product, range} from '../../arithmetic';
import {unroll} from '../../wgsl/syntax';
import {int, type Uniforms} from '../../wgsl/uniform_block';
import {FusingProgram, type LoadFusion, type Triple} from '../program';
import {outputShapeOf, pointCode, type SlidingWindow, windowUniforms} from './window';

type Matrix = readonly (readonly number[])[];

const [TILE, TAPS] = [4, 3];
const PATCH = TILE + TAPS - 1;
export const WINOGRAD_PRODUCTS = PATCH * PATCH;

/** The sixth is infinity. Reciprocals of opposite signs keep the matrices' entries near 1, and so the rounding errors small. */
const POINTS = [0, 1, -1, 0.5, -2];

/** The coefficients, lowest first, of the polynomial with these roots. */
function polynomialOf(roots: readonly number[]): number[] {
  const one = range(PATCH).map(i => Number(i === 0));
  return roots.reduce((terms, root) => terms.map((term, i) => (terms[i - 1] ?? 0) - root * term), one);
}

const othersThan = (point: number): number[] => POINTS.filter(other => other !== point);
const powersAtPoints = (count: number): Matrix =>
  [...POINTS.map(point => range(count).map(i => point ** i)), range(count).map(i => Number(i === count - 1))];

const OF_INPUTS: Matrix = [...POINTS.map(point => polynomialOf(othersThan(point))), polynomialOf(POINTS)];
const OF_FILTERS: Matrix = powersAtPoints(TAPS).map((row, i) =>
  row.map(power => power / (i < POINTS.length ? product(othersThan(POINTS[i]).map(other => POINTS[i] - other)) : 1)));
const OF_SUMS: Matrix = range(TILE).map(i => powersAtPoints(TILE).map(row => row[i]));

export function winogradPatches({batch, output}: SlidingWindow): number {
  return batch * product(output.map(size => ceilDiv(size, TILE)));
}

/** Multiplies each square of an array by a matrix on both axes. A thread gives one row of a square, for four channels. */
abstract class TransformProgram extends FusingProgram {
  constructor(protected readonly window: SlidingWindow) {
    super();
  }

  protected abstract readonly matrix: Matrix;
  protected abstract readonly squares: number;
  protected abstract readonly channels: number;

  get variableNames(): string[] {
    return ['x'];
  }

  get outputShape(): number[] {
    return [WINOGRAD_PRODUCTS, this.squares, this.channels];
  }

  get dispatch(): Triple {
    return this.groupsFor(this.squares * this.matrix.length * this.channels / 4);
  }

  override get loadFusion(): LoadFusion {
    return 'none';
  }

  getUniforms(): Uniforms {
    const tiles = int(...this.window.output.map(size => ceilDiv(size, TILE)));
    return {...windowUniforms(this.window), tiles, squares: int(this.squares), channels: int(this.channels), rows: int(this.matrix.length)};
  }

  /** Declares `given(place, row, column)`, where a place has the square, its channel, and the square as a patch. */
  protected abstract loadCode(): string;

  /** Declares `put(place, row, column, value)`. */
  protected storeCode(): string {
    return 'fn put(place: Place, row: i32, column: i32, value: vec4<f32>) { store4(atPoint(place, row, column), value); }';
  }

  getUserCode(): string {
    const {matrix} = this;
    const [rows, columns] = [matrix.length, matrix[0].length];
    const literal = (value: number): string => `${Math.fround(value)}f`;
    const combined = (row: readonly number[]): string =>
        row.flatMap((factor, i) => factor ? `${literal(factor)} * sum${i}` : []).join(' + ');
    // Both loops have uniform bounds, so that the shader has one copy of what is fused into its store, and few loads in registers.
    return `${pointCode(2)}
struct Place { square: i32, channel: i32, image: i32, corner: Point }
fn atPoint(place: Place, row: i32, column: i32) -> i32 {
  return ((row * ${PATCH} + column) * uniforms.squares + place.square) * uniforms.channels + place.channel;
}
${this.loadCode()}
${this.storeCode()}
fn factorAt(row: i32, column: i32) -> f32 {
  const factors = array<f32, ${rows * columns}>(${matrix.flat().map(literal).join(', ')});
  return factors[row * ${columns} + column];
}
fn main(thread: i32) {
  let byChannel = divMod(thread, uniforms.channels / 4);
  let square = byChannel.x / ${rows};
  let row = byChannel.x % ${rows};
  if (square >= uniforms.squares) { return; }
  let tile = split(square, uniforms.tiles);
  let place = Place(square, byChannel.y * 4, tile.rest, tile.point * ${TILE});
  ${unroll(columns, i => `var sum${i} = vec4(0f);`, ' ')}
  for (var other = 0; other < uniforms.rows + ${columns - rows}; other++) {
    let factor = factorAt(row, other);
    if (factor != 0) { ${unroll(columns, i => `sum${i} += factor * given(place, other, ${i});`, ' ')} }
  }
  for (var column = 0; column < uniforms.rows; column++) {
    var value = vec4(0f);
    switch (column) {
      ${unroll(rows, i => `${i === 0 ? 'default' : `case ${i}`} { value = ${combined(matrix[i])}; }`, '\n      ')}
    }
    put(place, row, column, value);
  }
}`;
  }
}

/** Declares `pixelOf`, the index of a pixel's first channel or 0 for padding, and `isPixel`. */
const PIXELS = `fn isPixel(point: Point) -> bool { return contains(uniforms.inSize, point - uniforms.pads); }
fn pixelOf(image: i32, point: Point) -> i32 {
  return select(0, flatten(image, point - uniforms.pads, uniforms.inSize) * uniforms.inChannels, isPixel(point));
}`;

export class WinogradInputsProgram extends TransformProgram {
  protected get matrix(): Matrix {
    return OF_INPUTS;
  }

  protected get squares(): number {
    return winogradPatches(this.window);
  }

  protected get channels(): number {
    return this.window.inChannels;
  }

  protected loadCode(): string {
    return `${PIXELS}
fn given(place: Place, row: i32, column: i32) -> vec4<f32> {
  let point = place.corner + vec2(row, column);
  return select(vec4(0f), vec4<f32>(loadX4(pixelOf(place.image, point) + place.channel)), isPixel(point));
}`;
  }
}

export class WinogradFiltersProgram extends TransformProgram {
  protected get matrix(): Matrix {
    return OF_FILTERS;
  }

  protected get squares(): number {
    return this.window.inChannels;
  }

  protected get channels(): number {
    return this.window.outChannels;
  }

  protected loadCode(): string {
    return `fn given(place: Place, row: i32, column: i32) -> vec4<f32> {
  return vec4<f32>(loadX4(((row * ${TAPS} + column) * uniforms.squares + place.square) * uniforms.channels + place.channel));
}`;
  }
}

/** An infinity or a NaN spoils its whole patch, so an output that is not finite is summed again from the input and the filter. */
export class WinogradOutputsProgram extends TransformProgram {
  override get variableNames(): string[] {
    return ['sums', 'x', 'weights'];
  }

  override get outputShape(): number[] {
    return outputShapeOf(this.window);
  }

  /** At the worst. */
  get work(): number {
    return product(this.outputShape) * TAPS * TAPS * this.window.inChannels;
  }

  protected get matrix(): Matrix {
    return OF_SUMS;
  }

  protected get squares(): number {
    return winogradPatches(this.window);
  }

  protected get channels(): number {
    return this.window.outChannels;
  }

  protected loadCode(): string {
    return 'fn given(place: Place, row: i32, column: i32) -> vec4<f32> { return loadSums4(atPoint(place, row, column)); }';
  }

  protected override storeCode(): string {
    return `${PIXELS}
fn put(place: Place, row: i32, column: i32, transformed: vec4<f32>) {
  let point = place.corner + vec2(row, column);
  if (!contains(uniforms.outSize, point)) { return; }
  var value = transformed;
  if (any((bitcast<vec4<u32>>(value) & vec4(0x7f800000u)) == vec4(0x7f800000u))) {
    value = vec4(0f);
    for (var k = 0; k < ${TAPS * TAPS} * uniforms.inChannels; k += 4) {
      let tap = divMod(k, uniforms.inChannels);
      let at = point + divMod(tap.x, ${TAPS});
      let x = select(vec4(0f), vec4<f32>(loadX4(pixelOf(place.image, at) + tap.y)), isPixel(at));
      for (var j = 0; j < uniforms.rows; j++) { value += x[j] * vec4<f32>(loadWeights4((k + j) * uniforms.channels + place.channel)); }
    }
  }
  store4(flatten(place.image, point, uniforms.outSize) * uniforms.channels + place.channel, value);
}`;
  }
}
