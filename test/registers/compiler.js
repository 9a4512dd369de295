/** Starts the backend on an absent GPU, and gets the compiler's figures for the shaders that some work asks for. */
import {createHash} from 'node:crypto';
import {existsSync, mkdirSync, readFileSync, rmSync, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import * as tf from '@tensorflow/tfjs-core';
import 'tfjs-backend-webgpu-custom/node';
import {ENTRY_POINT} from '../../src/wgsl/entry_point';
import {compilesEnded} from '../support/compiles.js';

const {SHADER_FIGURES, FIGURES_CACHE} = process.env;
const EMPTY_SHADER = `@compute @workgroup_size(1) fn ${ENTRY_POINT}() {}`;

/** Returns a function that runs some work, and gives {code, figures} for each shader that is new to this backend. */
export async function startCompiler(flags) {
  tf.engine().reset();
  tf.env().setFlags({...flags, WEBGPU_CUSTOM_TUNING: false});
  if (!await tf.setBackend('webgpu-custom')) throw new Error('The backend did not start.');
  const backend = tf.backend();
  const {device} = backend;
  // The backend's check of subgroups has failed, as nothing executes.
  backend.graph.profile.subgroups = {min: device.adapterInfo.subgroupMinSize, max: device.adapterInfo.subgroupMaxSize};
  const createModule = device.createShaderModule.bind(device);
  const createPipeline = device.createComputePipeline.bind(device);
  const emptyModule = createModule({code: EMPTY_SHADER});
  const asked = [];
  // The backend gets empty pipelines, so that only what is not in the cache is compiled, and one at a time.
  Object.assign(device, {
    createShaderModule: ({code}) => ({code}),
    createComputePipeline: ({layout, compute}) => {
      asked.push({layout, code: compute.module.code});
      return createPipeline({layout, compute: {module: emptyModule}});
    },
    createComputePipelineAsync: async descriptor => device.createComputePipeline(descriptor),
  });
  mkdirSync(FIGURES_CACHE, {recursive: true});
  const figuresOf = ({layout, code}) => {
    const file = join(FIGURES_CACHE, `${createHash('sha256').update(code).digest('hex')}.json`);
    if (!existsSync(file)) {
      rmSync(SHADER_FIGURES, {force: true});
      createPipeline({layout, compute: {module: createModule({code})}});
      if (!existsSync(SHADER_FIGURES)) throw new Error(`The driver gave no figures for this shader:\n${code}`);
      writeFileSync(file, readFileSync(SHADER_FIGURES));
    }
    return JSON.parse(readFileSync(file, 'utf8'));
  };
  return async work => {
    tf.engine().startScope();
    await work();
    await settle();
    // The universal shaders, which would otherwise come with whichever later workload has a pause.
    const {universals} = backend.graph.plans;
    while (universals.waiting.length > 0) universals.compile(0);
    await compilesEnded();
    tf.engine().endScope();
    return asked.splice(0).map(shader => ({code: shader.code, figures: figuresOf(shader)}));
  };
}

/** Submits what is pending, and lets the backend ask for the shaders that it compiles between calls. Passes on `results`. */
export async function settle(results) {
  tf.backend().flush();
  await new Promise(resolve => setTimeout(resolve));
  await tf.backend().checkCompileCompletionAsync();
  return results;
}

/** A tensor on the GPU, of a size that would take long to fill. */
export function blank(shape, dtype = 'float32') {
  const size = tf.util.sizeFromShape(shape) * 4;
  const buffer = tf.backend().device.createBuffer({size, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC});
  const tensor = tf.tensor({buffer}, shape, dtype);
  tf.backend().flush();
  buffer.destroy();
  return tensor;
}
