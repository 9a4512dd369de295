/** Makes packed values, from bytes and from each other. Only a transpose and a join copy anything. */
import {ceilDiv, product, range} from '../arithmetic';
import {MAX_ELEMENTS} from '../device_profile';
import {type Graph, MAX_HOST_COPY_SIZE} from '../graph/graph';
import {addNode, type Operand, operand} from '../graph/operand';
import {Packed} from '../graph/packed';
import {packedValue, type Value} from '../graph/value';
import {BITS, type CodeFormat, hasTable, holdsFloats, type PackedFormat} from '../programs/packed/formats';
import type {Spread} from '../programs/packed/spread';
import {stridesOf} from '../symbolic/dim';
import {concat} from './concat';
import {transpose} from './views';

type Shape = readonly number[];

/** Scales or zero points. */
export interface Parameter {
  readonly value: Value;
  readonly spread: Spread;
}

/** A product with fewer gains more from the rewrites that put other work into a matMul. */
const LEAST_STREAMED_FLOATS = 2 ** 16;

function upload(graph: Graph, bytes: Uint8Array, dtype: 'float32'|'int32'): Value {
  const size = ceilDiv(bytes.length, 4);
  const isShared = bytes.buffer[Symbol.toStringTag] === 'SharedArrayBuffer';
  if (size > MAX_HOST_COPY_SIZE && bytes.length % 4 === 0 && !isShared && graph.recorder === null) {
    return graph.fromBuffer(graph.runtime.weights.upload(bytes), size, dtype);
  }
  const words = new (dtype === 'float32' ? Float32Array : Int32Array)(size);
  new Uint8Array(words.buffer).set(bytes);
  return size > MAX_HOST_COPY_SIZE ? graph.copyFromHost(words, dtype) : graph.fromHost(words, dtype);
}

/** As many elements as a binding holds, in whole rows. A part starts at a multiple of 32 elements, and so with a whole chunk. */
function partSizeFor(graph: Graph, shape: Shape, bits: number): number {
  const size = product(shape);
  const most = Math.floor(graph.profile.maxBindingBytes / 4) * 32 / bits;
  if (size > MAX_ELEMENTS) graph.assertFits(size);
  if (size <= most) return size;
  const row = size / (shape.find(length => length > 1) as number);
  const unit = row % 32 === 0 && row * 4 > most ? row : row * (row % 8 === 0 ? 4 : 32);
  if (unit > most) graph.assertFits(size);
  return most - most % unit;
}

/** `partOf` gives the words for a range of the weight's bytes. */
function fromParts(
    graph: Graph, format: PackedFormat, shape: Shape, partOf: (start: number, end: number, dtype: 'float32'|'int32') => Value): Operand {
  const size = product(shape);
  const partSize = partSizeFor(graph, shape, BITS[format]);
  const [bytes, partBytes] = [size, partSize].map(count => ceilDiv(count * BITS[format], 8));
  if (format === 'float32' && partSize === size) {
    const value = partOf(0, bytes, 'float32');
    if (size >= LEAST_STREAMED_FLOATS) value.asPacked = Packed.unscaled(format, size, [value]);
    return operand(value, shape);
  }
  const parts = range(ceilDiv(size, partSize)).map(i => partOf(i * partBytes, Math.min((i + 1) * partBytes, bytes), 'int32'));
  const packed = Packed.unscaled(format, size, parts, partSize);
  return operand(packedValue(packed, holdsFloats(format) ? 'float32' : 'int32'), shape);
}

export function fromBytes(graph: Graph, bytes: Uint8Array, format: PackedFormat, shape: Shape): Operand {
  return fromParts(graph, format, shape, (start, end, dtype) => upload(graph, bytes.subarray(start, end), dtype));
}

/** Nothing may read it before `writeWeight` has filled it. */
export function unfilled(graph: Graph, format: PackedFormat, shape: Shape): Operand {
  return fromParts(graph, format, shape, (start, end, dtype) => {
    const size = ceilDiv(end - start, 4);
    return graph.fromBuffer(graph.runtime.weights.bufferFor(size * 4), size, dtype);
  });
}

function wordsOf(weight: Value): readonly Value[] {
  return weight.packed?.parts ?? [weight];
}

/** Writes whole words into a weight that `unfilled` made, from the byte `offset` on. */
export function writeWeight(graph: Graph, weight: Value, offset: number, words: Uint8Array): void {
  let start = 0;
  for (const part of wordsOf(weight)) {
    const piece = words.subarray(Math.max(start - offset, 0), Math.max(start + part.size * 4 - offset, 0));
    if (piece.length > 0) graph.runtime.weights.write(graph.bufferOf(part), piece, Math.max(offset - start, 0));
    start += part.size * 4;
  }
}

/** Weights of one format side by side. Each has `rows` rows of whole words, and together they fit a binding. */
export function joined(graph: Graph, weights: readonly Operand[], rows: number, format: PackedFormat, shape: Shape): Operand {
  const parts = weights.map(({value}) => wordsOf(value)[0]).map(words => operand(words, [rows, words.size / rows]));
  return fromParts(graph, format, shape, () => concat(graph, parts, 1).value);
}

function withParameters(packed: Packed<Value>, scales: Parameter|null, zeroPoints: Parameter|null): Packed<Value> {
  const unpacking = {...packed.unpacking, scales: scales?.spread ?? null, zeroPoints: zeroPoints?.spread ?? null};
  return new Packed(unpacking, packed.parts, packed.partSize, [scales, zeroPoints].flatMap(each => each?.value ?? []));
}

/** (x - zeroPoints) * scales. Null unless x is packed, and has neither yet. */
export function scaled(x: Operand, scales: Parameter|null, zeroPoints: Parameter|null): Operand|null {
  const {packed, dtype} = x.value;
  if (packed?.parameters.length !== 0) return null;
  return operand(packedValue(withParameters(packed, scales, zeroPoints), scales === null ? dtype : 'float32'), x.shape);
}

/** The same weight, whose products may round their other operand to 8 bits. Null unless x is packed. */
export function allowingRounding(x: Operand): Operand|null {
  const {packed, dtype} = x.value;
  if (packed === null) return null;
  const allowing = new Packed({...packed.unpacking, allowsRounding: true}, packed.parts, packed.partSize, packed.parameters);
  return operand(packedValue(allowing, dtype), x.shape);
}

/** The codes that x's bytes hold, as far as `shape` needs them. Null unless x is packed as plain uint8. */
export function codesOfBytes({value: {packed}}: Operand, format: CodeFormat, shape: Shape): Operand|null {
  const size = product(shape);
  if (packed?.parameters.length !== 0 || packed.unpacking.format !== 'uint8' || size > MAX_ELEMENTS) return null;
  const codes = Packed.unscaled(format, size, packed.parts, Math.min(packed.partSize * 8 / BITS[format], size));
  return operand(packedValue(codes, holdsFloats(format) ? 'float32' : 'int32'), shape);
}

/** The transpose in the same format. Null unless x is packed in one part, with parameters that go along axes of its present shape. */
export function repacked(graph: Graph, x: Operand, perm: Shape): Operand|null {
  const {packed, size, dtype} = x.value;
  if (packed?.parts.length !== 1 || !graph.fits(size) || hasTable(packed.unpacking.format)) return null;
  const {format, scales, zeroPoints} = packed.unpacking;
  const shape = perm.map(axis => x.shape[axis]);
  const strides = stridesOf(x.shape);
  const axisOf = ({length, inner}: Spread): number => strides.findIndex((stride, i) => stride === inner && x.shape[i] === length);
  if ([scales, zeroPoints].some(spread => spread !== null && spread.by !== 'tensor' && axisOf(spread) < 0)) return null;
  const moved = (spread: Spread|null, value: Value): Parameter|null => {
    if (spread === null || spread.by === 'tensor') return spread && {value, spread};
    const axis = axisOf(spread);
    const byBlock = operand(value, x.shape.map((length, i) => i === axis ? spread.blocks : length));
    return {
      value: spread.by === 'axis' ? value : (repacked(graph, byBlock, perm) ?? transpose(graph, byBlock, perm)).value,
      spread: {...spread, inner: stridesOf(shape)[perm.indexOf(axis)]},
    };
  };
  const bits = BITS[format];
  const codes = packedValue(Packed.unscaled(`uint${bits}` as PackedFormat, size, packed.parts), 'int32');
  const transposed = transpose(graph, operand(codes, x.shape), perm);
  const words = addNode(graph, 'pack', {count: size, bits}, [transposed], [ceilDiv(size * bits, 32)], 'int32');
  const {parameters} = packed;
  const result = withParameters(
      Packed.unscaled(format, size, [words.value]), moved(scales, parameters[0]), moved(zeroPoints, parameters[parameters.length - 1]));
  return operand(packedValue(result, dtype), shape);
}
