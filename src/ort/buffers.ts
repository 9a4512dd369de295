/** Converts between tensors of TF.js, with a word for each element, and GPUBuffers in ONNX's own layout. */
import {cast, engine, notEqual, reshape, scalar, type Tensor, tensor} from '@tensorflow/tfjs-core';
import {getMainHeaderString as main, webgpu_util, type WebGPUProgram} from '../api';
import {check} from '../onnx/errors';
import type {ElementType} from '../onnx/file/element_types';
import type {Engine} from './engine';

/** `statements` set the element `index` of `result` from `x`. */
function compute({backend}: Engine, x: Tensor, size: number, dtype: 'float32'|'int32', statements: string): Tensor {
  const dispatchLayout = webgpu_util.flatDispatchLayout([size]);
  const workgroupSize: [number, number, number] = [64, 1, 1];
  const program: WebGPUProgram = {
    variableNames: ['x'], uniforms: 'count: i32', outputShape: [size], workgroupSize, dispatchLayout,
    dispatch: webgpu_util.computeDispatch(dispatchLayout, [size], workgroupSize),
    getUserCode: () => `${main('index')} { if (index < uniforms.size) { ${statements} } }`,
  };
  const uniforms = [{type: 'int32', data: [x.size]}];
  return engine().makeTensorFromTensorInfo(backend.runWebGPUProgram(program, [reshape(x, [x.size])], dtype, uniforms));
}

export function wordsFor({bits}: ElementType, size: number): number {
  return Math.ceil(size * bits / 32);
}

/** The words that a GPUBuffer of onnxruntime's would hold for `x`. */
export function packed(on: Engine, x: Tensor, type: ElementType): Tensor {
  const {bits, dtype} = type;
  if (bits === 32 || x.size === 0) return x;
  const perWord = 32 / bits;
  const statements = bits === 64 ? 'result[index] = select(x[index / 2], x[index / 2] >> 31u, index % 2 == 1);' : `
    var word = 0u;
    for (var i = 0; i < min(${perWord}, uniforms.count - index * ${perWord}); i++) {
      let element = ${dtype === 'float32' ? 'halfBits' : 'bitcast<u32>'}(x[index * ${perWord} + i]);
      word = insertBits(word, element, u32(i) * ${bits}u, ${bits}u);
    }
    result[index] = bitcast<i32>(word);`;
  return compute(on, dtype === 'bool' ? cast(x, 'int32') : x, wordsFor(type, x.size), 'int32', statements);
}

/** A copy of the words that the buffer holds now. */
export function wordsIn(buffer: GPUBuffer, type: ElementType, size: number): Tensor {
  const words = wordsFor(type, size);
  check(buffer?.size >= words * 4, () => `its GPUBuffer must have at least ${words * 4} bytes`);
  return tensor({buffer}, [words], type.name === 'float' ? 'float32' : 'int32');
}

/** Whether a value may be too large for int32, which only a read can tell. */
export function needsRangeCheck({bits, name}: ElementType): boolean {
  return bits === 64 || name === 'uint32';
}

/** The elements in `words`, of a type that needs no range check. Where it has several in a word, words left off the end are zeros. */
export function unpacked(on: Engine, words: Tensor, type: ElementType, size: number): Tensor {
  const {bits, dtype, wraps} = type;
  if (bits === 32) return words;
  if (size === 0) return cast(words, dtype);
  const perWord = 32 / bits;
  const word = `bitcast<${wraps?.isSigned ? 'i32' : 'u32'}>(select(0, x[index / ${perWord}], index / ${perWord} < uniforms.count))`;
  const field = `extractBits(${word}, u32(index % ${perWord}) * ${bits}u, ${bits}u)`;
  if (dtype === 'float32') return compute(on, words, size, dtype, `result[index] = ofHalfBits(${field});`);
  const integers = compute(on, words, size, 'int32', `result[index] = i32(${field});`);
  return dtype === 'bool' ? notEqual(integers, scalar(0, 'int32')) : integers;
}
