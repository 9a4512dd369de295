/** Brings an output to the host, in the array that onnxruntime's Tensor has for its type. */
import {type Tensor, tensor, util} from '@tensorflow/tfjs-core';
import type {Tensor as OrtTensor} from 'onnxruntime-common';
import {inContext, shapeText} from '../onnx/errors';
import {type ElementType, FLOAT16} from '../onnx/file/element_types';
import {Pieces} from '../onnx/prefill/pieces';
import type {NumberArray} from '../onnx/values/tensor_ops';
import {packed} from './buffers';
import {halvesIn, narrowed} from './elements';
import type {Engine} from './engine';

/** From here on JavaScript takes longer to round float16s than to ask for one more dispatch, which also halves the read. */
const LEAST_PACKED = 2 ** 15;

/** By bytes, as float16s come in either of two kinds of array. */
function place(part: OrtTensor.DataType, whole: OrtTensor.DataType, byteOffset: number): OrtTensor.DataType {
  const [from, to] = [part, whole] as ArrayBufferView[];
  new Uint8Array(to.buffer, to.byteOffset + byteOffset, from.byteLength).set(new Uint8Array(from.buffer, from.byteOffset, from.byteLength));
  return whole;
}

async function readHalves(engine: Engine, x: Tensor): Promise<OrtTensor.DataType> {
  const words = engine.make(() => packed(engine, x, FLOAT16));
  const reading = engine.backend.read(words.dataId);
  words.dispose();
  return halvesIn((await reading as Int32Array).buffer as ArrayBuffer, x.size);
}

async function readWhole(engine: Engine, x: Tensor, type: ElementType): Promise<OrtTensor.DataType> {
  if (type === FLOAT16 && x.size >= LEAST_PACKED && engine.backend.hostCopyOf(x) === null) return readHalves(engine, x);
  return narrowed(await engine.backend.read(x.dataId) as NumberArray, type);
}

function arrayFor({shape}: Pieces, type: ElementType): OrtTensor.DataType {
  const empty = narrowed(new Float32Array(), type);
  try {
    return new (empty.constructor as Float32ArrayConstructor)(util.sizeFromShape(shape));
  } catch (cause) {
    throw new Error(`the host has no room for the shape ${shapeText(shape)}. Give the model fewer positions in a call, or for logits, ` +
        'set env.addNumLogitsToKeep and ask for the last ones with num_logits_to_keep', {cause});
  }
}

/** Into `target`, if there is one. The caller may dispose `result` as soon as it has the promise. */
export async function read(
    engine: Engine, result: Tensor|Pieces, type: ElementType, target: OrtTensor.DataType|undefined,
    context: string): Promise<OrtTensor.DataType> {
  if (!(result instanceof Pieces)) {
    const data = await readWhole(engine, result, type);
    return target === undefined ? data : place(data, target, 0);
  }
  try {
    const whole = target ?? arrayFor(result, type);
    await result.forEach(async (piece, offset) => void place(await readWhole(engine, piece, type), whole, offset * type.bits / 8));
    return whole;
  } catch (error) {
    throw inContext(context, error);
  }
}

/** Compiles the shader that packs float16s, so that no run waits for it. */
export async function prepareHalves(engine: Engine): Promise<void> {
  const x = engine.make(() => tensor(new Float32Array(LEAST_PACKED)));
  const reading = readHalves(engine, x);
  x.dispose();
  await reading;
}
