/** This backend as an engine of the race. */
import * as tf from '@tensorflow/tfjs-core';
import {capture, listDispatches, whyEager} from 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {isPast, presentOf} from './cache_names.js';

const KINDS = {float32: ['float', Float32Array], int32: ['integer', Int32Array], bool: ['bool', Uint8Array]};

async function timesOfDispatches(work) {
  const dispatches = await listDispatches(async () => void await work());
  const shaders = [...new Set(dispatches.map(({wgsl}) => wgsl))];
  return dispatches.map(({wgsl, ...rest}) => ({...rest, shader: shaders.indexOf(wgsl)}));
}

function adapt(model, isCaptured) {
  const plain = inputs => model.execute(inputs);
  const execute = isCaptured ? capture(plain) : plain;
  const describe = ({name, shape, dtype}) => ({name, shape, kind: KINDS[dtype][0]});
  const dtypes = new Map(model.inputs.map(({name, dtype}) => [name, dtype]));
  const pasts = model.inputs.filter(isPast).map(({name}) => [name, presentOf(name)]);
  const others = model.outputs.map(({name}) => name).filter(name => !pasts.some(([, present]) => present === name));
  return {
    inputs: model.inputs.map(describe),
    outputs: model.outputs.map(describe),
    feed: (name, values, shape) => ({name, shape, values: KINDS[dtypes.get(name)][1].from(values)}),
    run(feeds, cache) {
      const inputs = {...cache};
      for (const {name, values, shape} of feeds) inputs[name] = tf.tensor(values, shape, dtypes.get(name));
      const outputs = execute(inputs);
      for (const name in inputs) inputs[name].dispose();
      return {
        cache: Object.fromEntries(pasts.map(([past, present]) => [past, outputs[present]])),
        async read(names = others) {
          const arrays = await Promise.all(names.map(name => outputs[name].data()));
          for (const name of others) outputs[name].dispose();
          return arrays.map(values => () => values);
        },
      };
    },
    settle: () => tf.backend().checkCompileCompletionAsync(),
    whyEager: () => isCaptured || whyEager(model) === null ? undefined : `not replayed: ${whyEager(model)}`,
    listDispatches: timesOfDispatches,
  };
}

export function ourEngine({adapter, memory, flush, finished, guard = work => work}, isCaptured) {
  return {
    isOurs: true, adapter, memory, guard,
    finished() {
      flush();
      return finished();
    },
    load: async (bytes, external) => adapt(await loadOnnxModel(bytes, {externalData: Object.fromEntries(external)}), isCaptured),
  };
}
