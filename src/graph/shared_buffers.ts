/** Moves tensors between the graph and GPUBuffers that the application owns. */
import {roundUp} from '../arithmetic';
import type {DeviceDType} from '../wgsl/syntax';
import type {Graph} from './graph';
import type {Value} from './value';

export function valueFromBuffer(graph: Graph, source: GPUBuffer, size: number, dtype: DeviceDType, zeroCopy: boolean): Value {
  graph.recorder?.refuse('it makes a tensor from a GPUBuffer; make the tensor outside and pass it in');
  const bytes = size * 4;
  const needed = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC;
  if (source.size < bytes) throw new Error(`GPUBuffer size(${source.size}) is smaller than tensor size(${bytes})!`);
  if ((source.usage & needed) !== needed) {
    throw new Error('GPUBuffer.usage should include GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC!');
  }
  graph.assertFits(size);
  // Shaders load four elements at a time, so a buffer that ends sooner has to be copied.
  const paddedBytes = roundUp(Math.max(bytes, 1), 16);
  const buffer = zeroCopy && source.size >= paddedBytes ? graph.runtime.borrow(source, paddedBytes) :
                                                          graph.runtime.copyIn(source, bytes);
  return graph.fromBuffer(buffer, size, dtype);
}

/** A copy of the value in a buffer of its own, whose contents are submitted. It must be held at once. */
export function copyForApplication(graph: Graph, value: Value): {copy: Value, gpuBuffer: GPUBuffer} {
  graph.recorder?.refuse('it calls dataToGPU');
  if (value.operation !== null) graph.computeFrontier([value]);
  const buffer = graph.runtime.copyOut(graph.bufferOf(value), value.size * 4);
  return {copy: graph.fromBuffer(buffer, value.size, value.dtype), gpuBuffer: buffer.gpuBuffer};
}
