/** onnxruntime-web's WebGPU provider as an engine of the race. */
import {create, toBinary} from '@bufbuild/protobuf';
import {ModelProtoSchema, TensorProto_DataType as Code} from 'onnx-buf';
import {isPast, presentOf} from './cache_names.js';
import {fromElements, toElements} from './onnxruntime_elements.js';

const OPTIONS = {executionProviders: ['webgpu'], logSeverityLevel: 3};

/** A session that only moves a tensor to the GPU. */
function copyingSession(ort, elementType) {
  const elemType = {float32: Code.FLOAT, float64: Code.DOUBLE}[elementType] ?? Code[elementType.toUpperCase()];
  const type = {value: {case: 'tensorType', value: {elemType}}};
  const node = [{opType: 'Identity', input: ['x'], output: ['y']}];
  const graph = {name: 'copy', node, input: [{name: 'x', type}], output: [{name: 'y', type}]};
  const bytes = toBinary(ModelProtoSchema, create(ModelProtoSchema, {irVersion: 10n, opsetImport: [{version: 17n}], graph}));
  return ort.InferenceSession.create(bytes, {...OPTIONS, preferredOutputLocation: 'gpu-buffer'});
}

function describe({name, type, shape}) {
  const kind = type === 'bool' ? type : type.startsWith('float') ? 'float' : 'integer';
  return {name, kind, shape: shape.map(size => typeof size === 'number' ? size : -1)};
}

/**
 * Graph capture needs each input in one GPU buffer for good. It has to be onnxruntime's own: its handle of another buffer is freed
 * after each run, while the graph still has it, and later frames may fail or be wrong.
 */
function uploader(ort, device) {
  const tensors = new Map();
  return async ({name, type, elements, shape}) => {
    if (!tensors.has(name)) {
      const session = await copyingSession(ort, type);
      tensors.set(name, (await session.run({x: new ort.Tensor(type, elements, shape)})).y);
    }
    const bytes = new Uint8Array(elements.buffer);
    const words = bytes.length % 4 === 0 ? bytes : Uint8Array.from({length: (bytes.length | 3) + 1}, (_, i) => bytes[i]);
    device.queue.writeBuffer(tensors.get(name).gpuBuffer, 0, words);
    return tensors.get(name);
  };
}

function adapt(session, tensorOf) {
  const types = new Map(session.inputMetadata.map(({name, type}) => [name, type]));
  const pasts = session.inputMetadata.filter(isPast).map(({name}) => [name, presentOf(name)]);
  const others = session.outputNames.filter(name => !pasts.some(([, present]) => present === name));
  return {
    inputs: session.inputMetadata.map(describe),
    outputs: session.outputMetadata.map(describe),
    feed: (name, values, shape) => ({name, shape, type: types.get(name), elements: toElements(types.get(name), values)}),
    async run(feeds, cache) {
      const inputs = {...cache};
      for (const feed of feeds) inputs[feed.name] = await tensorOf(feed);
      const outputs = await session.run(inputs);
      for (const name in cache) cache[name].dispose();
      return {
        cache: Object.fromEntries(pasts.map(([past, present]) => [past, outputs[present]])),
        read: (names = others) => Promise.all(names.map(async name => {
          const elements = await outputs[name].getData();
          return () => fromElements(outputs[name].type, elements);
        })),
      };
    },
  };
}

/** `ort` is any engine with onnxruntime's API. With `capturingDevice`, the session uses graph capture on that device. */
export async function loadSession(ort, bytes, external, cacheOutputs, capturingDevice) {
  const isCaptured = capturingDevice !== undefined;
  const session = await ort.InferenceSession.create(bytes, {
    ...OPTIONS, externalData: external.map(([path, data]) => ({path, data})), enableGraphCapture: isCaptured,
    ...isCaptured && {preferredOutputLocation: 'gpu-buffer'},
    ...cacheOutputs.length > 0 && {preferredOutputLocation: Object.fromEntries(cacheOutputs.map(name => [name, 'gpu-buffer']))},
  });
  return adapt(session, isCaptured ? uploader(ort, capturingDevice) : ({type, elements, shape}) => new ort.Tensor(type, elements, shape));
}

export async function onnxRuntimeEngine(ort, isCaptured) {
  // This starts its wasm and its device, which is no part of a model's load.
  await copyingSession(ort, 'float32');
  const device = await ort.env.webgpu.device;
  const fault = new Promise((_, reject) => device.lost.then(({message}) => reject(new Error(`the GPU device was lost: ${message}`))));
  return {
    version: ort.env.versions.web,
    guard: work => Promise.race([work, fault]),
    finished: () => device.queue.onSubmittedWorkDone(),
    load: (bytes, external, cacheOutputs) => loadSession(ort, bytes, external, cacheOutputs, isCaptured ? device : undefined),
  };
}
