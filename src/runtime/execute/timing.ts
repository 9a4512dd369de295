/** Times each dispatch with timestamp queries. */
import {hurry} from '../device/hurry';
import {LossWatch} from '../device/loss';
import {catchGpuErrors} from '../errors/scopes';
import {outOfMemory} from '../memory/allocator';
import type {PlanStep} from '../plan';

export interface DispatchTiming {
  readonly step: PlanStep;
  /** NaN on a device with no timestamps. */
  readonly ms: number;
}

/** A query set holds at most 4,096 timestamps. */
const DISPATCHES_PER_SET = 256;

export class Stopwatch {
  private readonly dispatches: PlanStep[] = [];
  private readonly sets: GPUQuerySet[] = [];
  private readonly nested: Promise<DispatchTiming[]>[] = [];

  constructor(private readonly device: GPUDevice) {}

  /** The descriptor for a pass that holds only this dispatch. */
  passFor(dispatch: PlanStep): GPUComputePassDescriptor {
    const index = (this.dispatches.push(dispatch) - 1) % DISPATCHES_PER_SET;
    if (!this.device.features.has('timestamp-query')) return {};
    if (index === 0) this.sets.push(this.device.createQuerySet({type: 'timestamp', count: DISPATCHES_PER_SET * 2}));
    const querySet = this.sets[this.sets.length - 1];
    return {timestampWrites: {querySet, beginningOfPassWriteIndex: index * 2, endOfPassWriteIndex: index * 2 + 1}};
  }

  /** Counts what a stopwatch that ran inside this one measures. */
  include(results: Promise<DispatchTiming[]>): void {
    this.nested.push(results);
  }

  /** Call it once, after the timed work is submitted. */
  async results(): Promise<DispatchTiming[]> {
    return (await Promise.all([...this.nested, this.ownResults()])).flat();
  }

  private async ownResults(): Promise<DispatchTiming[]> {
    const {device, dispatches, sets} = this;
    if (sets.length === 0) return dispatches.map(step => ({step, ms: NaN}));
    const setBytes = DISPATCHES_PER_SET * 16;
    const size = sets.length * setBytes;
    let resolved!: GPUBuffer;
    let staging!: GPUBuffer;
    const failure = await catchGpuErrors(device, () => {
      resolved = device.createBuffer({size, usage: GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC});
      staging = device.createBuffer({size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST});
      const encoder = device.createCommandEncoder();
      sets.forEach((set, i) => encoder.resolveQuerySet(set, 0, set.count, resolved, i * setBytes));
      encoder.copyBufferToBuffer(resolved, 0, staging, 0, size);
      device.queue.submit([encoder.finish()]);
    });
    try {
      // A dropped command buffer would leave every time zero.
      if (failure !== null) throw new Error(`WebGPU could not read the times: ${outOfMemory(size, failure)}`);
      await hurry(device, staging.mapAsync(GPUMapMode.READ));
      const stamps = new BigInt64Array(staging.getMappedRange());
      return dispatches.map((step, i) => ({step, ms: Math.max(0, Number(stamps[2 * i + 1] - stamps[2 * i])) / 1e6}));
    } catch (error) {
      await LossWatch.of(device).catchUp();
      throw error;
    } finally {
      for (const resource of [resolved, staging, ...sets]) resource.destroy();
    }
  }
}
