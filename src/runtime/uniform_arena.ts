/** The one buffer that holds the uniform blocks of the plan being submitted. */
import {ceilPowerOfTwo} from '../arithmetic';
import type {Plan} from './plan';

const INITIAL_BYTES = 65536;

export class UniformArena {
  buffer: GPUBuffer;
  private bytes = INITIAL_BYTES;

  constructor(private readonly device: GPUDevice) {
    this.buffer = this.create();
  }

  /** Earlier work must have been submitted. Returns true if `buffer` was replaced by a larger one. */
  write({uniformWords, scalarPatches}: Plan, scalars: readonly number[]): boolean {
    const grows = uniformWords.byteLength > this.bytes;
    if (grows) {
      this.buffer.destroy();
      this.bytes = ceilPowerOfTwo(uniformWords.byteLength);
      this.buffer = this.create();
    }
    for (let i = 0; i < scalars.length; i++) uniformWords[scalarPatches[i].word] = scalars[i];
    this.device.queue.writeBuffer(this.buffer, 0, uniformWords);
    return grows;
  }

  private create(): GPUBuffer {
    return this.device.createBuffer({size: this.bytes, usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST});
  }
}
