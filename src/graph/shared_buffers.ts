/** Moves tensors between the graph and GPUBuffers that the application owns. */
import {borrow, copyIn, copyOut} from '../runtime/transfer/foreign_buffers';
import type {DeviceDType} from '../wgsl/syntax';
import type {Graph} from './graph';
import {addNode, type Operand, operand} from './operand';
import {allocateHostArray, type Value} from './value';

export function valueFromBuffer(graph: Graph, source: GPUBuffer, size: number, dtype: DeviceDType, zeroCopy: boolean): Value {
  graph.recorder?.refuse('it makes a tensor from a GPUBuffer; make the tensor outside and pass it in');
  const bytes = size * 4;
  const needed = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC;
  if (source.size < bytes) throw new Error(`GPUBuffer size(${source.size}) is smaller than tensor size(${bytes})!`);
  if ((source.usage & needed) !== needed) {
    throw new Error('GPUBuffer.usage should include GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC!');
  }
  if (!zeroCopy && source.mapState === 'mapped') throw new Error('A tensor cannot be copied from a mapped GPUBuffer. Unmap it first.');
  graph.assertFits(size);
  if (size === 0) return graph.fromHost(allocateHostArray(dtype, 0), dtype);
  const borrowed = borrow(graph.runtime, source, bytes);
  return graph.fromBuffer(zeroCopy ? borrowed : copyIn(graph.runtime, borrowed, bytes), size, dtype);
}

/** A copy in a buffer of its own, whose contents are submitted. It must be held at once. Complex numbers become pairs of floats. */
export function copyForApplication(graph: Graph, source: Operand): {copy: Operand, gpuBuffer: GPUBuffer} {
  graph.recorder?.refuse('it calls dataToGPU');
  if (source.dtype === 'string') throw new Error('dataToGPU does not support string tensors.');
  graph.beginKernel('dataToGPU', false);
  const {value, shape} = source.imag === null ? source : addNode(
      graph, 'interleave', null, [source.value, source.imag].map(part => operand(part, source.shape)), [...source.shape, 2], 'float32');
  graph.assertFits(value.size);
  graph.hold(value);
  try {
    if (value.operation !== null) graph.computeFrontier([value]);
    const original = graph.bufferOf(value);
    if (value.verdict?.state === 'failed') value.verdict.throwUnlessPassed();
    const buffer = copyOut(graph.runtime, original, value.size * 4);
    buffer.verdict = value.verdict;
    const copy = graph.fromBuffer(buffer, value.size, value.dtype);
    // Kernels expect an empty tensor to be on the host.
    if (value.size === 0) copy.host = allocateHostArray(value.dtype, 0);
    return {copy: operand(copy, shape), gpuBuffer: buffer.gpuBuffer};
  } finally {
    graph.release(value);
  }
}
