/** Starts to compile a model's shaders as it loads, where its inputs' shapes are known, so that the first frame need not. */
import type {WebGPUCustomBackend} from '../../api';
import {range} from '../../arithmetic';
import type {LoweredGraph} from '../lowering/lower';
import type {OnnxTensorInfo} from '../lowering/signature';
import type {DType} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import type {Segments} from './segments';

/** A smaller model is mostly a test or a step of preprocessing, whose few shaders depend on where its inputs are. */
const LEAST_WEIGHTS = 2 ** 18;

/** Only the batch may be left open, and is taken to be 1. */
function likelyShape({shape}: OnnxTensorInfo): number[]|null {
  return shape === null || shape.includes(-1, shape.length > 1 ? 1 : 0) ? null : shape.map(Math.abs);
}

export function rehearse(backend: WebGPUCustomBackend, segments: Segments, graph: LoweredGraph, inputs: readonly OnnxTensorInfo[]): void {
  const shapes = inputs.map(likelyShape);
  if (graph.steeringInputs.length > 0 || shapes.includes(null)) return;
  if (graph.tensors.reduce((sum, tensor) => sum + OnnxValue.of(tensor).size, 0) < LEAST_WEIGHTS) return;
  try {
    segments.prepare(backend, inputs.map(({dtype}, i) => {
      const shape = shapes[i] as number[];
      return {shape, dtype: dtype as DType, order: range(shape.length), entries: null, fitsTensor: true};
    }));
  } catch {
    // The batch may be the wrong guess. Any other fault comes again in the first real run, which reports it.
  }
}
