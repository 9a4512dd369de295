/**
 * Core's gradients of sum and mean build a JavaScript array of ones as large as their input. Filling and uploading
 * those took 80% of a batch-norm training step, so on this backend the ones are a `fill`, which fusion never stores.
 */
import {
  backend, div, fill, getGradient, type GradConfig, Mean, mul, registerGradient, reshape, Sum, type Tensor, util,
} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from './backend';

const replaced = new Set<string>();

function spread(dy: Tensor, shape: number[], axis: number|number[], averages: boolean): Tensor {
  const axes = util.parseAxisParam(axis, shape);
  const repeated = mul(reshape(dy, shape.map((size, i) => axes.includes(i) ? 1 : size)), fill(shape, 1, 'float32'));
  return averages ? div(repeated, util.sizeFromShape(axes.map(i => shape[i]))) : repeated;
}

/** Each is replaced once, so a gradient that the application registers later stays. Other backends keep core's. */
export function replaceReductionGradients(): void {
  for (const kernelName of [Sum, Mean]) {
    const original = getGradient(kernelName) as GradConfig|undefined;
    if (original === undefined || replaced.has(kernelName)) continue;
    replaced.add(kernelName);
    registerGradient({
      ...original,
      gradFunc: (dy, saved, attrs) => backend() instanceof WebGPUCustomBackend ?
          {x: () => spread(dy as Tensor, saved[0].shape, attrs.axis as number|number[], kernelName === Mean)} :
          original.gradFunc(dy, saved, attrs),
    });
  }
}
