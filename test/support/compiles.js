/** Holds compiles back, or waits for them. */
import * as tf from '@tensorflow/tfjs-core';
import {PlanCache} from '../../src/compiler/plan_cache';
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
  const {waiting} = tf.backend().graph.plans.universals;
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

/** For the rest of the spec, TF.js code runs on the universal shaders of the first list of its kin. */
export function useUniversalPlans() {
  spyOn(PlanCache.prototype, 'isTimeFor').and.returnValue(false);
  spyOn(PlanCache.prototype, 'interimFor').and.callFake(function(list, level, {kin}, best) {
    const {universals} = this;
    try {
      if (kin.lenders.length === 0) {
        universals.anticipate(kin, list, best);
        if (!kin.isAnticipated) return null;
        kin.lenders.push(universals.waiting.pop().plan());
      }
      return universals.standInsFor(kin, list, best.plan)[0].plan();
    } catch (error) {
      // The graph would go on to plan each op alone, and so hide it.
      return fail(error);
    }
  });
}
