/** Tensors for work that is only rehearsed. */
import {type Tensor, tensor, util} from '@tensorflow/tfjs-core';
import {product} from '../../arithmetic';
import type {WebGPUCustomBackend} from '../../backend/backend';
import {type Graph, MAX_HOST_COPY_SIZE} from '../../graph/graph';
import {operand} from '../../graph/operand';
import type {Value, ValueDType} from '../../graph/value';
import {DeviceBuffer} from '../../runtime/memory/device_buffer';

/** It has no data and takes no memory. The GPU skips what depends on it. */
export function madeUpValue(graph: Graph, size: number, dtype: ValueDType): Value {
  return graph.fromBuffer(DeviceBuffer.failed('it was made up for a rehearsal.'), size, dtype);
}

/** Only one that is small enough for the host to compute with has its elements. */
export function madeUpTensor(backend: WebGPUCustomBackend, shape: readonly number[], dtype: Tensor['dtype'], element: number): Tensor {
  const size = product(shape);
  if (size <= MAX_HOST_COPY_SIZE) return tensor(util.makeZerosTypedArray(size, dtype as 'float32').fill(element), [...shape], dtype);
  return backend.tensorOf(operand(madeUpValue(backend.graph, size, dtype as ValueDType), shape));
}
