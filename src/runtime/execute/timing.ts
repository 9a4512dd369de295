/** Times each dispatch with timestamp queries. */
import {hurry} from '../device/hurry';
import {LossWatch} from '../device/loss';
import {catchGpuErrors} from '../errors/scopes';
import {outOfMemory} from '../memory/allocator';
import type {OnnxNode, Plan, PlanStep} from '../plan';

interface TimedDispatch {
  readonly step: PlanStep;
  readonly nodes: readonly OnnxNode[];
}

export interface DispatchTiming extends TimedDispatch {
  /** NaN on a device with no timestamps. */
  readonly ms: number;
  /** On the GPU's own clock. Null on such a device. */
  readonly startNs: bigint|null;
}

/** Times one run of a plan. */
export interface PassTimer {
  /** The descriptor for a pass that holds only this dispatch. */
  passFor(step: PlanStep): GPUComputePassDescriptor;
}

/** A query set holds at most 4,096 timestamps. */
const DISPATCHES_PER_SET = 256;

class Stopwatch {
  private readonly dispatches: TimedDispatch[] = [];
  private readonly sets: GPUQuerySet[] = [];

  constructor(private readonly device: GPUDevice) {}

  timerFor({steps}: Plan, nodes: readonly OnnxNode[][] = []): PassTimer {
    const nodesOf = new Map(nodes.map((each, i) => [steps[i], each]));
    return {passFor: step => this.passFor({step, nodes: nodesOf.get(step) ?? []})};
  }

  private passFor(dispatch: TimedDispatch): GPUComputePassDescriptor {
    const index = (this.dispatches.push(dispatch) - 1) % DISPATCHES_PER_SET;
    if (!this.device.features.has('timestamp-query')) return {};
    if (index === 0) this.sets.push(this.device.createQuerySet({type: 'timestamp', count: DISPATCHES_PER_SET * 2}));
    const querySet = this.sets[this.sets.length - 1];
    return {timestampWrites: {querySet, beginningOfPassWriteIndex: index * 2, endOfPassWriteIndex: index * 2 + 1}};
  }

  /** Call it once, after the timed work is submitted. */
  async results(): Promise<DispatchTiming[]> {
    const {device, dispatches, sets} = this;
    if (sets.length === 0) return dispatches.map(each => ({...each, ms: NaN, startNs: null}));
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
      return dispatches.map((each, i) =>
          ({...each, ms: Math.max(0, Number(stamps[2 * i + 1] - stamps[2 * i])) / 1e6, startNs: stamps[2 * i]}));
    } catch (error) {
      await LossWatch.of(device).catchUp();
      throw error;
    } finally {
      for (const resource of [resolved, staging, ...sets]) resource.destroy();
    }
  }
}

/** Timings may nest or overlap, and a pass has one pair of timestamps. So each start and stop begins a lap, which all open ones share. */
export class Timings {
  /** Of the present lap. Null while nothing is timed. */
  stopwatch: Stopwatch|null = null;
  private readonly open = new Set<Promise<DispatchTiming[]>[]>();

  /** `read` gives a stopwatch's results, once the work that is queued now has run. */
  constructor(private readonly device: GPUDevice, private readonly read: (stopwatch: Stopwatch) => Promise<DispatchTiming[]>) {}

  /** Returns the function that ends the timing. */
  start(): () => Promise<DispatchTiming[]> {
    const laps: Promise<DispatchTiming[]>[] = [];
    this.endLap();
    this.open.add(laps);
    this.stopwatch = new Stopwatch(this.device);
    return async () => {
      this.endLap();
      this.open.delete(laps);
      this.stopwatch = this.open.size === 0 ? null : new Stopwatch(this.device);
      return (await Promise.all(laps)).flat();
    };
  }

  private endLap(): void {
    if (this.stopwatch === null) return;
    const lap = this.read(this.stopwatch);
    // Each timing reports a failure when it ends.
    lap.catch(() => undefined);
    for (const laps of this.open) laps.push(lap);
  }
}
