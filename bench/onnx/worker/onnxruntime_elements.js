/** Between numbers and the arrays of onnxruntime's tensors. */
const ARRAYS = {
  float32: Float32Array, float64: Float64Array, bool: Uint8Array, int8: Int8Array, uint8: Uint8Array, int16: Int16Array,
  uint16: Uint16Array, int32: Int32Array, uint32: Uint32Array, int64: BigInt64Array, uint64: BigUint64Array,
};

/** Only for 0 and the normal numbers that 16 bits hold exactly, as the race's inputs are. */
function halfBits(value) {
  if (value < 0) return 0x8000 | halfBits(-value);
  const exponent = Math.floor(Math.log2(value));
  return value === 0 ? 0 : (exponent + 14) * 1024 + value * 2 ** (10 - exponent);
}

function halfValue(bits) {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const finite = (exponent === 0 ? 2 * fraction : 1024 + fraction) * 2 ** (exponent - 25);
  const size = exponent < 31 ? finite : fraction === 0 ? Infinity : NaN;
  return bits >> 15 ? -size : size;
}

export function toElements(type, values) {
  if (type === 'float32' && values instanceof Float32Array) return values;
  if (type === 'float16') return Uint16Array.from(values, halfBits);
  return ARRAYS[type].from(values, type.endsWith('int64') ? BigInt : Number);
}

/** Where JavaScript has no Float16Array, onnxruntime gives the bits. */
export function fromElements(type, elements) {
  return type === 'float16' && elements instanceof Uint16Array ? Float32Array.from(elements, halfValue) : elements;
}
