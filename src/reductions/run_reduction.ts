/** Runs a reduction as one op of the engine, with its own gradient. */
import {backend as activeBackend, customGrad, engine, getBackend, reshape, type Tensor, type TensorLike, tidy} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../backend/backend';
import type {Graph} from '../graph/graph';
import type {Operand} from '../graph/operand';
import {reducedShape} from '../ops/reduce';
import {type Axis, numericTensor, parseAxes, parseFlag} from './arguments';

/** `dy` has the reduced axes, with size 1. */
export type Gradient = (dy: Tensor, x: Tensor, axes: number[]) => Tensor;

export interface Reduction {
  readonly name: string;
  readonly run: (graph: Graph, x: Operand, axes: readonly number[], keepDims: boolean) => Operand;
  readonly gradient: Gradient|null;
}

export function runReduction({name, run, gradient}: Reduction, x: Tensor|TensorLike, axis?: Axis, keepDims?: boolean): Tensor {
  const backend = activeBackend();
  if (!(backend instanceof WebGPUCustomBackend)) {
    throw new Error(`${name} needs the 'webgpu-custom' backend, but the active backend is '${getBackend()}'.`);
  }
  return tidy(name, () => {
    const input = numericTensor(name, x);
    const axes = parseAxes(name, axis, input.rank);
    const keeps = parseFlag(name, 'keepDims', keepDims);
    const gradFunc = (dy: Tensor, [saved]: Tensor[]): Tensor => {
      if (gradient === null) throw new Error(`${name} has no gradient. Give it one with tf.customGrad, or use ordinary ops.`);
      return gradient(reshape(dy, reducedShape(saved.shape, axes, true)), saved, axes);
    };
    return customGrad((_, save) => {
      if (gradient !== null) (save as (tensors: Tensor[]) => void)([input]);
      const {graph} = backend;
      const source = backend.operandOf(input);
      graph.beginKernel(name, false);
      try {
        return {value: engine().makeTensorFromTensorInfo(backend.tensorInfoOf(run(graph, source, axes, keeps)), backend), gradFunc};
      } finally {
        graph.endKernel();
      }
    })(input);
  });
}
