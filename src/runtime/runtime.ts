/** Everything that touches the device, behind one ordered queue of work. */
import {roundUp} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {Choices} from '../tuning/choices';
import {BufferPool, DeviceBuffer} from './buffer_pool';
import {Check, CheckBoard, FLAG_BYTES, mergeChecks, NO_CHECKS, throwIfFailed} from './checks';
import {Commands} from './commands';
import {type DeviceContext, profileOf} from './device';
import {Executor, type Job} from './executor';
import {type Pipeline, PipelineCache} from './pipeline_cache';
import type {Plan} from './plan';
import {MAX_STAGED_BYTES, ReadBack, type Span} from './read_back';
import {ShaderLog} from './shader_log';
import {type DispatchTiming, Stopwatch} from './timing';
import {WorkQueue} from './work_queue';

/** The first `bytes` of a buffer. */
export interface Region {
  readonly buffer: DeviceBuffer;
  readonly bytes: number;
}

/** Running totals of the work done, which tests and benchmarks take differences of. */
export interface Counters {
  readonly dispatches: number;
  readonly submits: number;
  readonly readBacks: number;
  readonly buffersCreated: number;
  readonly bindGroupsCreated: number;
  readonly pipelinesCreated: number;
}

export class Runtime {
  readonly device: GPUDevice;
  readonly profile: DeviceProfile;
  readonly pool: BufferPool;
  readonly choices = new Choices();
  /** Each hears of every dispatch that is queued. */
  readonly pipelineObservers = new Set<(pipeline: Pipeline, label: string) => void>();
  readonly shaderLog = new ShaderLog();
  private readonly commands: Commands;
  private readonly board: CheckBoard;
  private readonly executor: Executor;
  private readonly readBack: ReadBack;
  private readonly pipelineCache: PipelineCache;
  private readonly pipelinesOfPlan = new WeakMap<Plan, Pipeline[]>();
  private readonly queue: WorkQueue;
  private stopwatch: Stopwatch|null = null;
  private readBacks = 0;
  private sharesBuffers = false;

  constructor({device, syncReader, languageFeatures}: DeviceContext) {
    this.device = device;
    this.profile = profileOf(device, languageFeatures);
    this.pool = new BufferPool(device, this.profile.maxBindingBytes);
    this.commands = new Commands(device);
    this.board = new CheckBoard(device);
    this.executor = new Executor(device, this.commands, this.board, () => this.settleChecks());
    this.readBack = new ReadBack(device, this.commands, syncReader);
    this.pipelineCache = PipelineCache.of(device);
    this.queue = new WorkQueue(isEmpty => {
      this.commands.submit();
      if (isEmpty) this.pool.trim();
    });
  }

  get counters(): Counters {
    return {
      dispatches: this.executor.dispatches,
      submits: this.commands.submits,
      readBacks: this.readBacks,
      buffersCreated: this.pool.buffersCreated,
      bindGroupsCreated: this.executor.bindGroups.bindGroupsCreated,
      pipelinesCreated: this.pipelineCache.pipelinesCreated,
    };
  }

  get hasTimestamps(): boolean {
    return this.device.features.has('timestamp-query');
  }

  /** The buffer holds what `data` holds now. */
  upload(data: Float32Array|Int32Array): DeviceBuffer {
    const buffer = this.pool.acquire(data.byteLength);
    const write = (values: Float32Array|Int32Array): void => {
      this.commands.submit();
      buffer.checks = NO_CHECKS;
      this.device.queue.writeBuffer(buffer.gpuBuffer, 0, values as Float32Array<ArrayBuffer>);
    };
    if (this.queue.isEmpty) {
      write(data);
    } else {
      const copy = data.slice();
      this.queue.push({run: () => write(copy)});
    }
    return buffer;
  }

  /**
   * Queues a plan. `buffers` has one reference to each of its inputs, which the plan gives up, and receives the
   * buffer of every other slot.
   */
  run(plan: Plan, buffers: DeviceBuffer[], scalars: readonly number[]): void {
    const {pool} = this;
    const readsForeign = this.sharesBuffers && this.padForeignInputs(plan, buffers);
    for (const {slots, readCount, releases} of plan.steps) {
      for (let i = readCount; i < slots.length; i++) buffers[slots[i]] ??= pool.acquire(plan.slotBytes[slots[i]]);
      for (let i = 0; i < releases.length; i++) pool.release(buffers[releases[i]]);
    }
    let pipelines = this.pipelinesOfPlan.get(plan);
    if (pipelines === undefined) {
      pipelines = plan.steps.map(step => this.pipelineCache.pipelineFor(step));
      this.pipelinesOfPlan.set(plan, pipelines);
      pipelines.forEach((pipeline, i) => this.shaderLog.add(pipeline, plan.steps[i]));
    }
    for (const observer of this.pipelineObservers) pipelines.forEach((pipeline, i) => observer(pipeline, plan.steps[i].label));
    const job: Job = {plan, pipelines, buffers, scalars, stopwatch: this.stopwatch};
    this.queue.push({pipelines, run: () => this.executor.execute(job)});
    // The owner may write to its buffer as soon as the call returns.
    if (readsForeign) this.submitNow();
  }

  /**
   * Submits, after all queued work, commands that touch objects of the application's, such as a canvas. What
   * they write depends on what they read, and on their own success.
   */
  submitForeign(
      label: string, reads: readonly DeviceBuffer[], writes: readonly DeviceBuffer[],
      encode: (encoder: GPUCommandEncoder) => void): void {
    this.submitNow();
    if (this.board.isFull) this.settleChecks();
    const check = new Check(label);
    const checks = reads.reduce<readonly Check[]>((merged, buffer) => mergeChecks(merged, buffer.checks), [check]);
    for (const buffer of writes) buffer.checks = checks;
    this.board.submit(check, encode);
  }

  /** Reads the first `bytes` of the application's buffer in place. */
  borrow(source: GPUBuffer, bytes: number): DeviceBuffer {
    const padded = roundUp(bytes, 16);
    this.sharesBuffers = true;
    return new DeviceBuffer(source, source.size >= padded ? padded : bytes, 'borrowed');
  }

  /** A pooled copy of what the application's buffer holds now. */
  copyIn(source: DeviceBuffer, bytes: number): DeviceBuffer {
    return this.copy('the copy of a GPUBuffer', source, this.pool.acquire(bytes), bytes);
  }

  /** A copy for the application to use, which is destroyed, not pooled, when it is released. */
  copyOut(source: DeviceBuffer, bytes: number): DeviceBuffer {
    this.submitNow();
    throwIfFailed(source.checks);
    this.sharesBuffers = true;
    return this.copy('dataToGPU', source, this.pool.lend(bytes), bytes);
  }

  /** False once one of the plan's shaders is known not to compile. */
  canRun({steps}: Plan): boolean {
    return steps.every(step => this.pipelineCache.pipelineFor(step).error === null);
  }

  submitNow(): void {
    this.queue.drainNow();
  }

  submitWhenCompiled(): void {
    this.queue.drainWhenCompiled();
  }

  /** Resolves once the GPU has finished all the work queued so far. */
  finished(): Promise<void> {
    return this.afterQueuedWork(() => {
      this.commands.submit();
      return this.device.queue.onSubmittedWorkDone();
    });
  }

  /** Each result rejects only for failures that its own region depends on. */
  read(regions: readonly Region[]): Promise<ArrayBuffer>[] {
    this.readBacks++;
    const started = this.afterQueuedWork(() => {
      const isSound = ({buffer}: Region): boolean => !buffer.isForeign && buffer.checks.every(check => check.state === 'passed');
      const total = regions.reduce((sum, region) => sum + region.bytes, 0);
      if (total > MAX_STAGED_BYTES || !regions.every(isSound)) return regions.map(region => this.readAlone(region));
      const together = this.readBack.read(regions.flatMap(spansOf));
      return regions.map((_, i) => together.then(parts => parts[i]));
    });
    return regions.map((_, i) => started.then(results => results[i]));
  }

  readSync(region: Region): ArrayBuffer {
    this.readBacks++;
    this.submitNow();
    const {checks} = region.buffer;
    if (this.board.hasPending) this.settleChecks();
    throwIfFailed(checks);
    return joined(spansOf(region).flatMap(span => this.readBack.readSync([span])));
  }

  /** Times the dispatches of the plans that `queueWork` queues. It needs `hasTimestamps`. */
  time(queueWork: () => void): Promise<DispatchTiming[]> {
    const outer = this.stopwatch;
    const stopwatch = this.stopwatch = new Stopwatch(this.device);
    try {
      queueWork();
    } finally {
      this.stopwatch = outer;
    }
    const results = this.afterQueuedWork(() => {
      this.commands.submit();
      return stopwatch.results();
    });
    outer?.include(results);
    return results;
  }

  /** Work that is queued, reads included, is submitted first. */
  dispose(): void {
    this.submitNow();
    this.pool.dispose();
    this.executor.dispose();
    this.readBack.dispose();
    this.board.flags.destroy();
  }

  private copy(label: string, source: DeviceBuffer, target: DeviceBuffer, bytes: number): DeviceBuffer {
    this.submitForeign(label, [source], [target], encoder => encoder.copyBufferToBuffer(source.gpuBuffer, 0, target.gpuBuffer, 0, bytes));
    return target;
  }

  /** Shaders load four elements at a time, so they read a copy of a buffer that ends sooner. Returns whether any is read in place. */
  private padForeignInputs(plan: Plan, buffers: DeviceBuffer[]): boolean {
    for (const slot of plan.inputs) {
      const source = buffers[slot];
      if (source.bytes % 16 === 0) continue;
      buffers[slot] = this.copyIn(source, source.bytes);
      this.pool.release(source);
    }
    return plan.inputs.some(slot => buffers[slot].isForeign);
  }

  private afterQueuedWork<T>(work: () => T|Promise<T>): Promise<T> {
    const result = new Promise<T>((resolve, reject) => this.queue.push({
      run: () => {
        try {
          resolve(work());
        } catch (error) {
          reject(error as Error);
        }
      },
    }));
    this.submitWhenCompiled();
    return result;
  }

  private async readAlone(region: Region): Promise<ArrayBuffer> {
    const {checks} = region.buffer;
    // A buffer that is not proven could spoil the command buffer that it is copied in.
    this.commands.submit();
    const reading = Promise.all(spansOf(region).map(span => this.readBack.read([span])));
    await Promise.allSettled([reading, ...checks.map(check => check.settled)]);
    throwIfFailed(checks);
    if (region.buffer.allocationError !== null) throw new Error(`WebGPU could not hold a tensor: ${region.buffer.allocationError}`);
    return joined((await reading).flat());
  }

  private settleChecks(): void {
    const [flags] = this.readBack.readSync([{source: this.board.flags, offset: 0, bytes: FLAG_BYTES}]);
    this.board.settle(new Uint32Array(flags));
  }
}

function spansOf({buffer, bytes}: Region): Span[] {
  const spans: Span[] = [];
  for (let offset = 0; offset < bytes; offset += MAX_STAGED_BYTES) {
    spans.push({source: buffer.gpuBuffer, offset, bytes: Math.min(MAX_STAGED_BYTES, bytes - offset)});
  }
  return spans;
}

function joined(parts: readonly ArrayBuffer[]): ArrayBuffer {
  if (parts.length === 1) return parts[0];
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.byteLength, 0));
  parts.forEach((part, i) => whole.set(new Uint8Array(part), i * MAX_STAGED_BYTES));
  return whole.buffer;
}
