/** Moves tensors between this engine's device and the host, where the fallback takes and gives them. */
import {TensorProto_DataType as Code} from 'onnx-buf';
import {Tensor} from 'onnxruntime-common';
import {check, inContext} from '../../onnx/errors';
import {type ElementType, elementType} from '../../onnx/file/element_types';
import type {NumberArray} from '../../onnx/values/tensor_ops';
import {wordsIn} from '../buffers';
import type {Engine} from '../engine';
import {residentBehind, unreadContentsOf} from '../resident';

/** The data of the outputs whose GPUBuffer nobody has asked for. */
const notUploaded = new WeakMap<Tensor, Tensor.DataType>();

function typeNamed(name: Tensor.Type): ElementType {
  return elementType(name === 'float32' ? Code.FLOAT : Code[name.toUpperCase() as keyof typeof Code]);
}

export function bytesOf(data: Tensor.DataType): Uint8Array {
  const {buffer, byteOffset, byteLength} = data as ArrayBufferView;
  return new Uint8Array(buffer, byteOffset, byteLength);
}

async function readBuffer(engine: Engine, buffer: GPUBuffer, {type: name, dims}: Tensor): Promise<Tensor.DataType> {
  const [type, size] = [typeNamed(name), dims.reduce((product, each) => product * each, 1)];
  const copy = engine.make(() => wordsIn(buffer, type, size));
  const reading = engine.backend.read(copy.dataId);
  copy.dispose();
  const {buffer: words, byteOffset} = await reading as NumberArray;
  return new type.raw(words as ArrayBuffer, byteOffset, type.bits === 4 ? Math.ceil(size / 2) : size) as Tensor.DataType;
}

async function dataOf(feed: Tensor, engine: Engine|null): Promise<Tensor.DataType> {
  const unread = unreadContentsOf(feed);
  if (unread !== null) return copyOf(await unread.read());
  const onHost = feed.location === 'gpu-buffer' ? notUploaded.get(feed) : (residentBehind(feed) ?? feed).data;
  if (onHost !== undefined) return Array.isArray(onHost) ? [...onHost] : copyOf(onHost);
  return engine === null ? copyOf(await feed.getData()) : readBuffer(engine, feed.gpuBuffer as GPUBuffer, feed);
}

/** The `slice` of a Node Buffer is no copy. */
function copyOf(data: Tensor.DataType): Tensor.DataType {
  return Uint8Array.prototype.slice.call(data);
}

async function hostCopyOf(feed: Tensor, engine: Engine|null): Promise<Tensor> {
  check(Array.isArray(feed?.dims) && typeof feed.type === 'string', () => 'it is not a Tensor');
  check(feed.location !== 'none', () => 'it is disposed');
  const [type, dims] = [feed.type, [...feed.dims]];
  return new Tensor(type, await dataOf(feed, engine), dims);
}

/** What the feeds hold at the call. They stay where they are, and the caller may change or dispose them at once. */
export async function hostCopiesOf(feeds: Readonly<Record<string, Tensor>>, engine: Engine|null): Promise<Record<string, Tensor>> {
  return Object.fromEntries(await Promise.all(Object.entries(feeds).map(([name, feed]) => hostCopyOf(feed, engine).then(
      copy => [name, copy] as const, error => Promise.reject(inContext(`Cannot run the session: the input '${name}'`, error))))));
}

/** In whole words, as a GPUBuffer is written. */
export function wordAligned(data: Tensor.DataType): Uint8Array<ArrayBuffer> {
  const bytes = bytesOf(data);
  const words = new Uint8Array(Math.ceil(bytes.length / 4) * 4);
  words.set(bytes);
  return words;
}

/** A tensor with the location 'gpu-buffer'. Most are only fed again, so its buffer is made when it is first asked for. */
export function onDevice(engine: Engine, {type, dims, data}: Tensor): Tensor {
  let buffer: GPUBuffer|null = null;
  const tensor: Tensor = Tensor.fromGpuBuffer(undefined as never, {
    dataType: type as 'float32', dims,
    download: async () => (buffer === null ? data : await readBuffer(engine, buffer, tensor)) as Float32Array,
    dispose: () => buffer?.destroy(),
  });
  const upload = (): GPUBuffer => {
    const words = wordAligned(data);
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    const made = engine.backend.device.createBuffer({size: Math.max(words.length, 4), usage});
    engine.backend.queue.writeBuffer(made, 0, words);
    notUploaded.delete(tensor);
    return made;
  };
  notUploaded.set(tensor, data);
  return Object.defineProperty(tensor, 'gpuBuffer', {
    get() {
      check(tensor.location === 'gpu-buffer', () => `The tensor is ${tensor.location === 'none' ? 'disposed' : 'not in a GPUBuffer'}.`);
      return buffer ??= upload();
    },
  });
}
