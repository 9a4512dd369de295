/** The one buffer that holds every uniform block. A plan's blocks are written again only when its scalars change. */
import {ceilPowerOfTwo, sameNumbers} from '../../arithmetic';
import {catchGpuErrors} from '../errors/scopes';
import type {Plan} from '../plan';

const INITIAL_BYTES = 256 * 1024;

interface Placement {
  readonly offset: number;
  scalars: readonly number[]|null;
}

export class UniformArena {
  buffer: GPUBuffer;
  private bytes = INITIAL_BYTES;
  private used = 0;
  private placements = new WeakMap<Plan, Placement>();

  /** `beforeWrite` must submit whatever is being encoded, and `onReplaced` forget the bind groups of the old buffer. */
  constructor(private readonly device: GPUDevice, private readonly beforeWrite: () => void, private readonly onReplaced: () => void) {
    this.buffer = this.create();
  }

  /** Returns where the plan's blocks start. */
  place(plan: Plan, scalars: readonly number[]): number {
    const placement = this.placements.get(plan) ?? this.allocate(plan);
    if (placement.scalars === null || !sameNumbers(placement.scalars, scalars)) {
      const {uniformWords, scalarPatches} = plan;
      for (let i = 0; i < scalars.length; i++) uniformWords[scalarPatches[i].word] = scalars[i];
      this.beforeWrite();
      this.device.queue.writeBuffer(this.buffer, placement.offset, uniformWords);
      placement.scalars = scalars;
    }
    return placement.offset;
  }

  /** A full arena starts again from the top, which is safe because the queue orders writes after earlier work. */
  private allocate(plan: Plan): Placement {
    const {byteLength} = plan.uniformWords;
    if (this.used + byteLength > this.bytes) {
      this.used = 0;
      this.placements = new WeakMap();
    }
    if (byteLength > this.bytes) {
      this.beforeWrite();
      this.buffer.destroy();
      this.bytes = Math.max(ceilPowerOfTwo(byteLength), INITIAL_BYTES);
      this.buffer = this.create();
      this.onReplaced();
    }
    const placement: Placement = {offset: this.used, scalars: null};
    this.used += byteLength;
    this.placements.set(plan, placement);
    return placement;
  }

  private create(): GPUBuffer {
    let buffer!: GPUBuffer;
    const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
    void catchGpuErrors(this.device, () => buffer = this.device.createBuffer({size: this.bytes, usage})).then(error => {
      if (error === null || buffer !== this.buffer) return;
      // The work that used it fails its checks, and the next plan gets a new one.
      this.bytes = 0;
      this.placements = new WeakMap();
    });
    return buffer;
  }
}
