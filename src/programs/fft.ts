/** The programs of the Fourier transform. Each writes all its real parts, then all its imaginary parts. */
import {ceilDiv, ceilPowerOfTwo, product, range} from '../arithmetic';
import {unroll} from '../wgsl/syntax';
import {float, int, type Uniforms} from '../wgsl/uniform_block';
import {ELEMENT_WORK, PerElementProgram, type Triple, type WebGPUProgram} from './program';

const THREADS = 256;
/** Short transforms share a workgroup. The larger figure lets strided ones load and store runs of neighbours. */
const POINTS_PER_GROUP = {contiguous: 1024, strided: 2048};

/** WGSL for `value` times exp(-2 pi i k / n). */
function rotated(value: string, k: number, n: number): string {
  const quarters = 4 * (k % n) / n;
  if (Number.isInteger(quarters)) return [value, `vec2(${value}.y, -${value}.x)`, `(-${value})`, `vec2(-${value}.y, ${value}.x)`][quarters];
  const angle = -quarters * Math.PI / 2;
  return `times(${value}, vec2(${Math.cos(angle)}, ${Math.sin(angle)}))`;
}

/**
 * One pass of Stockham's algorithm over rows of `length` points, after passes whose radices multiply to `done`.
 * The pass's own radix is the product of `factors`. Each of its butterflies, a line, is a whole transform in workgroup
 * memory, with a stage for each factor. A row that fits there is one line, and needs no other pass.
 */
export class FftPassProgram implements WebGPUProgram {
  readonly variableNames = ['real', 'imag'];
  readonly workgroupSize: Triple = [THREADS, 1, 1];
  readonly loadFusion = 'any';
  readonly outputShape: readonly number[];

  constructor(
      private readonly rows: number, private readonly length: number, private readonly done: number,
      private readonly factors: readonly number[], private readonly scale: number) {
    this.outputShape = [2, rows, length];
  }

  get dispatch(): Triple {
    return [ceilDiv(this.lines, this.linesPerGroup), 1, 1];
  }

  get work(): number {
    return product(this.outputShape) * this.factors.length * 2 * ELEMENT_WORK;
  }

  getUniforms(): Uniforms {
    const {rows, length, done, radix, factors} = this;
    return {
      radix: int(radix),
      // One octal digit for each stage.
      firstFactors: int(factors.reduceRight((digits, factor) => digits * 8 + factor, 0)),
      lastFactors: int(factors.reduce((digits, factor) => digits * 8 + factor, 0)),
      lines: int(this.lines),
      linesPerGroup: int(this.linesPerGroup),
      linesPerRow: int(length / radix),
      done: int(done),
      imagStart: int(rows * length),
      scale: float(this.scale),
    };
  }

  getUserCode(): string {
    const {isStrided, done} = this;
    // With both 2 and 4 always there, all powers of two share a shader.
    const butterflies = [...new Set([2, 4, ...this.factors])].sort();
    const forEachPoint = (linesAreAdjacent: boolean, body: string): string => `for (var i = local; i < count; i += ${THREADS}) {
    let place = ${linesAreAdjacent ? 'divMod(i, lines).yx' : 'divMod(i, radix)'};
    let line = firstLine + place.x;
    ${body}
  }`;
    return `var<workgroup> points: array<vec2<f32>, ${this.pointsPerGroup}>;
fn times(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> { return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
fn reverseDigits(point: i32) -> i32 {
  var digit = vec2(point, 0);
  var reversed = 0;
  for (var factors = uniforms.lastFactors; factors != 0; factors >>= 3u) {
    digit = divMod(digit.x, factors & 7);
    reversed = reversed * (factors & 7) + digit.y;
  }
  return reversed;
}
${butterflies.map(butterflyCode).join('\n')}
fn main(group: vec3<i32>, local: i32) {
  let radix = uniforms.radix;
  let firstLine = group.x * uniforms.linesPerGroup;
  let lines = min(uniforms.linesPerGroup, uniforms.lines - firstLine);
  let count = lines * radix;
  ${forEachPoint(isStrided, `let at = ${isStrided ? 'divMod(line, uniforms.linesPerRow)' : 'vec2(line, 0)'};
    let index = (at.x * radix + place.y) * uniforms.linesPerRow + at.y;
    var value = vec2(f32(loadReal(index)), f32(loadImag(index)));
    ${done > 1 ? 'value = times(value, unitRoot(divMod(line, uniforms.done).y * place.y, uniforms.done * radix));' : ''}
    points[place.x * radix + reverseDigits(place.y)] = value;`)}
  var span = 1;
  for (var factors = uniforms.firstFactors; ; factors >>= 3u) {
    workgroupBarrier();
    if (factors == 0) { break; }
    let factor = factors & 7;
    for (var i = local; i * factor < count; i += ${THREADS}) {
      let at = divMod(i, span);
      let first = at.x * span * factor + at.y;
      let twiddle = unitRoot(at.y, span * factor);
      ${butterflies.map(size => `if (factor == ${size}) { butterfly${size}(first, span, twiddle); }`).join(' else ')}
    }
    span *= factor;
  }
  ${forEachPoint(done > 1, `let at = ${done > 1 ? 'divMod(line, uniforms.done)' : 'vec2(line, 0)'};
    let index = (at.x * radix + place.y) * uniforms.done + at.y;
    let value = points[place.x * radix + place.y] * uniforms.scale;
    store(index, value.x);
    store(uniforms.imagStart + index, value.y);`)}
}`;
  }

  private get radix(): number {
    return product(this.factors);
  }

  private get isStrided(): boolean {
    return this.radix < this.length;
  }

  private get lines(): number {
    return this.rows * this.length / this.radix;
  }

  private get pointsPerGroup(): number {
    return Math.max(ceilPowerOfTwo(this.radix), POINTS_PER_GROUP[this.isStrided ? 'strided' : 'contiguous']);
  }

  private get linesPerGroup(): number {
    return Math.floor(this.pointsPerGroup / this.radix);
  }
}

/** Joins one point from each of `size` transforms of `span` points. It writes only the points that it read. */
function butterflyCode(size: number): string {
  const point = (r: number): string => `points[first + ${r} * span]`;
  return `fn butterfly${size}(first: i32, span: i32, w1: vec2<f32>) {
  ${range(size).slice(2).map(r => `let w${r} = times(w${r >> 1}, w${r - (r >> 1)});`).join(' ')}
  ${unroll(size, r => `let v${r} = ${r === 0 ? point(r) : `times(${point(r)}, w${r})`};`, ' ')}
  ${unroll(size, k => `${point(k)} = ${unroll(size, r => rotated(`v${r}`, k * r, size), ' + ')};`, '\n  ')}
}`;
}

/** Bluestein's exp(-pi i k^2 / length) for |k| < length, wrapped round `padded` points. The rest are zero. */
export class ChirpProgram extends PerElementProgram {
  readonly variableNames = [];

  constructor(private readonly length: number, padded: number) {
    super([2, 1, padded]);
  }

  getUniforms(): Uniforms {
    return {count: int(this.length)};
  }

  // The square passes 32 bits, so it is built a bit at a time, modulo the period.
  getElementCode(): string {
    return `fn element(index: i32) -> f32 {
  let at = divMod(index, uniforms.outShape.z);
  let k = u32(min(at.y, uniforms.outShape.z - at.y));
  if (k >= u32(uniforms.count)) { return 0; }
  let period = 2u * u32(uniforms.count);
  var square = 0u;
  for (var bit = firstLeadingBit(i32(k)); bit >= 0; bit--) {
    square = (2u * square + k * ((k >> u32(bit)) & 1u)) % period;
  }
  return unitRoot(i32(square), i32(period))[at.x];
}`;
  }
}
