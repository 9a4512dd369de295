/** Starts to compile a model's shaders as it loads, where its inputs' shapes are known, so that the first frame need not. */
import {tidy, zeros} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../api';
import {execute} from './execution';
import type {LoweredGraph} from './lower';
import type {OnnxTensorInfo} from './signature';

/** A smaller model is mostly a test or a step of preprocessing, whose few shaders depend on where its inputs are. */
const LEAST_WEIGHTS = 2 ** 18;

/** Only the batch may be left open, and is taken to be 1. */
function likelyShape({shape}: OnnxTensorInfo): number[]|null {
  return shape === null || shape.includes(-1, shape.length > 1 ? 1 : 0) ? null : shape.map(Math.abs);
}

/** It runs the model on zeros, and waits for nothing. So the model must read nothing, and have no loop. */
export function rehearse(backend: WebGPUCustomBackend, graph: LoweredGraph, inputs: readonly OnnxTensorInfo[]): void {
  const shapes = inputs.map(likelyShape);
  const isStraight = graph.steeringInputs.length === 0 && graph.main.steps.every(step => 'run' in step);
  if (!isStraight || shapes.includes(null) || graph.tensors.reduce((sum, {size}) => sum + size, 0) < LEAST_WEIGHTS) return;
  try {
    tidy(() => {
      const given = inputs.map(({dtype}, i) => zeros(shapes[i] as number[], dtype));
      execute(graph, given);
      // It flushes at once, while the outputs are alive.
      void backend.checkCompileCompletionAsync().catch(() => undefined);
    });
  } catch {
    // The batch may be the wrong guess. Any other fault comes again in the first real run, which reports it.
  }
}
