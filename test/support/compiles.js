/** Holds compiles back, or waits for them. */
import * as tf from '@tensorflow/tfjs-core';
import {Compiler} from '../../src/compiler/compiler';
import {PipelineCache} from '../../src/runtime/execute/pipeline_cache';

export const nextTask = () => new Promise(resolve => setTimeout(resolve));

/** Those in the background too. */
export async function compilesEnded() {
  const {queue} = PipelineCache.of(tf.backend().device);
  do await nextTask();
  while (queue.hasRunning || queue.waiting.size > 0);
}

/** Lets the backend do all that it does while an application rests. */
export async function rested() {
  const {waiting} = tf.backend().graph.plans.atRest;
  do await compilesEnded();
  while (waiting.length > 0);
  await compilesEnded();
}

/**
 * Runs `work` while no compile that it starts can end. `work` gets a function that runs one call, and fails if the call waited for
 * a shader. Faster variants still start to compile between calls.
 */
export async function withCompilesHeld(work) {
  const backend = tf.backend();
  const {device} = backend;
  await nextTask();
  await backend.checkCompileCompletionAsync();
  const {createComputePipeline, createComputePipelineAsync} = device;
  let [release, blockingCompiles] = [null, 0];
  const released = new Promise(resolve => release = resolve);
  device.createComputePipeline = descriptor => (blockingCompiles++, createComputePipeline.call(device, descriptor));
  device.createComputePipelineAsync = descriptor => createComputePipelineAsync.call(device, descriptor).finally(() => released);
  const {runtime} = backend.graph;
  const stuck = [];
  runtime.run = (plan, ...rest) => {
    stuck.push(...plan.steps.filter(step => runtime.countUncompiled({steps: [step]}) > 0).map(({label}) => label));
    if (stuck.length > 0) release();
    Object.getPrototypeOf(runtime).run.call(runtime, plan, ...rest);
  };
  try {
    return await work(async (what, call) => {
      const before = blockingCompiles;
      const result = await call();
      if (stuck.length > 0 || blockingCompiles > before) throw new Error(`${what} waited for a new shader: ${stuck.join(', ')}`);
      await nextTask();
      return result;
    });
  } finally {
    Object.assign(device, {createComputePipeline, createComputePipelineAsync});
    delete runtime.run;
    release();
    await backend.checkCompileCompletionAsync();
  }
}

/** For the rest of the spec, TF.js code runs on the universal shaders of its structure's first sizes. */
export function useUniversalPlans() {
  const {compile} = Compiler.prototype;
  return spyOn(Compiler.prototype, 'compile').and.callFake(function(list, level, history, aim) {
    const best = compile.call(this, list, level, history, aim);
    if (history === undefined || aim !== undefined) return best;
    return compile.call(this, list, level, history, {lender: {nodes: history.first}, isUniversal: true});
  });
}
