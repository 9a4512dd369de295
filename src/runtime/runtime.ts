/** Everything that touches the device, behind one ordered queue of work. */
import type {DeviceProfile} from '../device_profile';
import {Choices} from '../tuning/choices';
import {IS_CHROMIUM} from './device/browsers';
import {Commands} from './device/commands';
import {type DeviceContext, profileOf} from './device/device';
import {hurryWaitsOn, workDone} from './device/hurry';
import {Lifetime} from './device/lifetime';
import {Check, CheckBoard, mergeChecks, NO_CHECKS} from './errors/checks';
import {FaultLog} from './errors/fault_log';
import type {AssertedRun} from './errors/verdicts';
import {Backlog} from './execute/backlog';
import type {CompileQueue} from './execute/compile_queue';
import {Executor, type Job} from './execute/executor';
import {longestFirst, type Pipeline, PipelineCache} from './execute/pipeline_cache';
import {ShaderLog} from './execute/shader_log';
import {type DispatchTiming, Timings} from './execute/timing';
import {WorkQueue} from './execute/work_queue';
import {BufferPool} from './memory/buffer_pool';
import {DeviceBuffer, type Region} from './memory/device_buffer';
import {Scratch} from './memory/scratch';
import type {OnnxNode, Plan} from './plan';
import {ReadAhead} from './transfer/read_ahead';
import {ReadBack} from './transfer/read_back';
import {readRegions, readRegionSync, settleAllocations, settleChecks, waitForGpu} from './transfer/region_reads';
import {Uploader} from './transfer/upload';
import {Weights} from './transfer/weights';

/** Running totals of the work done, which tests and benchmarks take differences of. */
export type Counters = Readonly<Record<'dispatches'|'submits'|'readBacks'|`${'buffers'|'bindGroups'|'pipelines'}Created`, number>>;

export class Runtime {
  readonly device: GPUDevice;
  readonly profile: DeviceProfile;
  readonly pool: BufferPool;
  readonly lifetime: Lifetime;
  readonly weights: Weights;
  readonly choices = new Choices();
  /** Each hears of every dispatch that is queued. */
  readonly pipelineObservers = new Set<(pipeline: Pipeline, label: string) => void>();
  readonly shaderLog = new ShaderLog();
  /** Set once the application can see a buffer. */
  sharesBuffers = false;
  /** How many warm-ups are running their function. Images then wait for compiles, rather than force them. */
  warmUps = 0;
  /** Every image that is imported passes through this one texture, which only grows. */
  importTexture: GPUTexture|null = null;
  private readonly commands: Commands;
  private readonly board: CheckBoard;
  private readonly faults: FaultLog;
  private isAskingForFaults = false;
  private readonly executor: Executor;
  private readonly readBack: ReadBack;
  private readonly readAhead = new ReadAhead();
  private readonly uploader: Uploader;
  private readonly pipelineCache: PipelineCache;
  private readonly pipelinesOfPlan = new WeakMap<Plan['structure'], Pipeline[]>();
  private readonly scratchOfPlan = new WeakMap<Plan['structure'], Scratch|null>();
  private readonly queue: WorkQueue;
  private readonly backlog: Backlog;
  private readonly timings: Timings;
  private readBacks = 0;
  private isOnlyCompiling = false;

  constructor(context: DeviceContext) {
    const {device} = context;
    this.device = device;
    if (context.pollsSlowly) hurryWaitsOn(device);
    this.profile = profileOf(context);
    this.pool = new BufferPool(device, this.profile.maxBindingBytes, {
      isSubmitted: () => this.queue.isEmpty,
      isAwaitingGpu: () => this.lifetime.isAwaited,
      freeStaging: () => {
        this.readBack.freeStaging();
        this.uploader.freeStaging();
      },
    });
    this.commands = new Commands(device);
    this.readBack = new ReadBack(context, this.commands, () => this.pool.makeRoom());
    this.uploader = new Uploader(device, this.commands);
    this.faults = new FaultLog(device);
    const wait = (): void => waitForGpu(this.pool.allocator, this.board, this.faults, this.readBack);
    this.board = new CheckBoard(device, wait);
    this.backlog = new Backlog(device.queue, wait);
    this.executor = new Executor(device, this.commands, this.board, this.backlog);
    this.pipelineCache = PipelineCache.of(device);
    this.weights = new Weights(this.pool, this.uploader, this.backlog, {
      // Work that waits cannot be using a new buffer, so writes to it may pass that work.
      acquire: bytes => this.acquire(bytes, !this.queue.isEmpty, true),
      afterWork: () => this.afterWork(),
      workDone: () => this.lifetime.guard(workDone(device)),
      resume: () => this.submitWhenCompiled(),
    });
    this.queue = new WorkQueue({
      compile: pipelines => this.startCompiles(longestFirst(pipelines)),
      isAwaitingWeights: () => this.weights.areAwaited,
      sendWeights: () => this.weights.sendAll(),
      onDrained: () => this.afterWork(),
    }, context.pollsSlowly && !IS_CHROMIUM);
    this.lifetime = new Lifetime(device, cause => this.free(cause));
    this.timings = new Timings(device, stopwatch => this.lifetime.guard(this.afterQueuedWork(() => {
      this.commands.submit();
      return stopwatch.results();
    })));
  }

  get counters(): Counters {
    return {
      dispatches: this.executor.dispatches,
      submits: this.commands.submits,
      readBacks: this.readBacks,
      buffersCreated: this.pool.allocator.buffersCreated,
      bindGroupsCreated: this.executor.bindGroups.bindGroupsCreated,
      pipelinesCreated: this.pipelineCache.pipelinesCreated,
    };
  }

  get hasTimestamps(): boolean {
    return this.device.features.has('timestamp-query');
  }

  get isTimed(): boolean {
    return this.timings.stopwatch !== null;
  }

  get hasQueuedWork(): boolean {
    return !this.queue.isEmpty;
  }

  /** Whether work of the backend's own would wait for nothing, and show in no profile or list of the application's. */
  get isFree(): boolean {
    return this.queue.isEmpty && !this.isTimed && this.pipelineObservers.size === 0 && !this.lifetime.hasEnded;
  }

  /** The buffer holds what `data` holds now. */
  upload(data: Float32Array|Int32Array): DeviceBuffer {
    const buffer = this.acquire(data.byteLength);
    if (buffer.failure !== null) return buffer;
    const write = (values: Float32Array|Int32Array): void => {
      this.uploader.write(buffer, values);
      this.backlog.addTransfer(values.byteLength);
    };
    if (this.queue.isEmpty) {
      write(data);
      this.afterWork();
    } else {
      const copy = data.slice();
      this.queue.push({newBuffers: [buffer], bytes: Math.max(copy.byteLength, 4096), run: () => write(copy)});
      if (this.queue.holdsTooMuch) this.submitNow();
    }
    return buffer;
  }

  /** A buffer that holds anything, until a plan updates it. */
  allocate(bytes: number): DeviceBuffer {
    const buffer = this.acquire(bytes);
    this.queue.push({run: () => void (buffer.checks = NO_CHECKS)});
    return buffer;
  }

  /** The plans that `work` runs only have their shaders compiled. What it uploads or computes takes no memory, and cannot be read. */
  onlyCompiling<Result>(work: () => Result): Result {
    this.isOnlyCompiling = true;
    try {
      return work();
    } finally {
      this.isOnlyCompiling = false;
    }
  }

  /** Starts the compiles of a plan that somebody is about to wait for, and returns its pipelines. */
  compile(plan: Plan): Pipeline[] {
    const pipelines = this.pipelinesFor(plan);
    this.startCompiles(longestFirst(pipelines));
    return pipelines;
  }

  /**
   * Queues a plan. `buffers` has one reference to each of its inputs, which the plan gives up, and receives the
   * buffer of every other slot. `nodes` has those of each step, for a timing.
   */
  run(plan: Plan, buffers: DeviceBuffer[], scalars: readonly number[], asserted: AssertedRun|null, nodes?: readonly OnnxNode[][]): void {
    const {pool} = this;
    pool.noteWhatIsSubmitted();
    // A rearranged weight can then have the buffer of an earlier one.
    this.weights.postponed?.unreserve();
    const scratch = this.weights.postponed === null && !this.isOnlyCompiling ? this.scratchFor(plan) : null;
    scratch?.reserve();
    for (const {slots, readCount, releases, sharedBuffers} of plan.steps) {
      for (let i = 0; i < sharedBuffers.length; i++) (buffers[sharedBuffers[i][0]] = buffers[sharedBuffers[i][1]]).references++;
      for (let i = readCount; i < slots.length; i++) {
        (buffers[slots[i]] ??= scratch?.acquire(slots[i]) ?? this.acquire(plan.slotBytes[slots[i]])).output = null;
      }
      for (let i = 0; i < releases.length; i++) {
        if (scratch?.release(releases[i]) !== true) pool.release(buffers[releases[i]]);
      }
    }
    if (this.lifetime.hasEnded) return;
    if (this.isOnlyCompiling) return void this.compile(plan);
    for (const [slot, verdict] of asserted?.results ?? []) buffers[slot].verdict = verdict;
    this.readAhead.noteOutputs(plan, buffers);
    const pipelines = this.pipelinesFor(plan);
    const job: Job = {plan, pipelines, buffers, scalars, stopwatch: this.timings.stopwatch?.timerFor(plan, nodes) ?? null};
    const newBuffers = pool.allocator.isSettled ? undefined : buffers.map(({whole}) => whole).filter(whole => whole.allocating !== null);
    this.queue.push({pipelines, newBuffers, run: () => this.execute(job, asserted)});
  }

  /** Also tells the observers that the plan is about to be used. */
  pipelinesFor(plan: Plan): Pipeline[] {
    let pipelines = this.pipelinesOfPlan.get(plan.structure);
    if (pipelines === undefined) {
      pipelines = plan.steps.map(step => this.pipelineCache.pipelineFor(step));
      this.pipelinesOfPlan.set(plan.structure, pipelines);
      pipelines.forEach((pipeline, i) => this.shaderLog.add(pipeline, plan.steps[i]));
    }
    for (const observer of this.pipelineObservers) pipelines.forEach((pipeline, i) => observer(pipeline, plan.steps[i].label));
    return pipelines;
  }

  /**
   * Submits, after all queued work, commands that touch objects of the application's, such as a canvas. What
   * they write depends on what they read, and on their own success.
   */
  submitForeign(
      label: string, reads: readonly DeviceBuffer[], writes: readonly DeviceBuffer[],
      encode: (encoder: GPUCommandEncoder) => void): Check {
    this.submitNow();
    return this.submitAhead(label, reads, writes, encode);
  }

  /** Like `submitForeign`, but ahead of queued work, which must not come first with these buffers. */
  submitAhead(
      label: string, reads: readonly DeviceBuffer[], writes: readonly DeviceBuffer[],
      encode: (encoder: GPUCommandEncoder) => void): Check {
    this.commands.submit();
    const buffers = [...reads, ...writes];
    const check = new Check(label, buffers);
    const checks = reads.reduce<readonly Check[]>((merged, buffer) => mergeChecks(merged, buffer.checks), [check]);
    for (const buffer of writes) buffer.checks = checks;
    for (const buffer of buffers) buffer.isTouched = true;
    if (buffers.some(buffer => buffer.failure !== null)) check.fail();
    else this.board.submit(check, encode);
    this.backlog.addTransfer(buffers[0].bytes);
    return check;
  }

  /** False once one of the plan's shaders is known not to compile. */
  canRun({steps}: Plan): boolean {
    return !steps.some(step => this.pipelineCache.hasFailed(step));
  }

  /** Whether the plan could run without waiting for the compiler. Asking has what is missing compiled in the background. */
  isCompiled({steps}: Plan): boolean {
    const missing = steps.map(step => this.pipelineCache.pipelineFor(step)).filter(pipeline => !pipeline.isCompiled);
    for (const pipeline of missing) pipeline.compileInBackground();
    return missing.length === 0;
  }

  /** Whether nothing is awaited, queued or being compiled. */
  get isAtRest(): boolean {
    return !this.lifetime.isAwaited && this.queue.isEmpty && !this.pipelineCache.queue.hasRunning;
  }

  get compiles(): CompileQueue['running'] {
    return this.pipelineCache.queue.running;
  }

  /** Whether the work that comes now may come again at other sizes. What a model's loading computes does not. */
  get expectsOtherSizes(): boolean {
    return this.weights.postponed === null && !this.lifetime.hasEnded;
  }

  /** How many of the plan's dispatches would wait for the compiler. Asking starts nothing. */
  countUncompiled({steps}: Plan): number {
    return steps.filter(step => !this.pipelineCache.isCompiled(step)).length;
  }

  submitNow(): void {
    if (IS_CHROMIUM && !this.queue.isEmpty) this.compileAhead();
    this.queue.drainNow();
  }

  submitWhenCompiled(): void {
    if (this.weights.postponed === null) return this.queue.drainWhenCompiled();
    this.queue.startCompiles();
    // A browser's GPU process then allocates the weights' buffers while this one goes on.
    this.device.queue.submit([]);
  }

  /** Resolves once the GPU has finished all the work queued so far. */
  finished(): Promise<void> {
    return this.lifetime.guardAndConfirm(this.afterQueuedWork(() => {
      this.commands.submit();
      return workDone(this.device);
    }));
  }

  /** Resolves once the verdicts of all the work queued so far are settled, or cannot be. */
  settleVerdicts(): Promise<unknown> {
    return this.lifetime.guard(this.afterQueuedWork(() => this.readWithFaults([]).settled));
  }

  /** Each result rejects only for failures that its own region depends on. Once it resolves, the verdict of its data is settled. */
  read(regions: readonly Region[]): Promise<ArrayBuffer>[] {
    const copies = regions.map(region => this.lifetime.hasEnded ? null : this.readAhead.claim(region));
    const missing = regions.filter((_, i) => copies[i] === null);
    if (missing.length === 0) this.submitWhenCompiled();
    const fetched = missing.length === 0 ? [] : this.fetch(missing);
    let next = 0;
    return copies.map(copy => copy === null ? fetched[next++] : Promise.resolve(copy));
  }

  readSync(region: Region): ArrayBuffer {
    this.lifetime.throwIfEnded();
    const copy = this.readAhead.claim(region);
    if (copy !== null) {
      this.submitWhenCompiled();
      return copy;
    }
    this.readBacks++;
    settleAllocations(this.pool.allocator, this.readBack);
    this.submitNow();
    if (this.board.hasPending) settleChecks(this.board, this.readBack);
    const riders = this.readAhead.ridersWith([region]).filter(({buffer}) => buffer.checks.every(check => check.state === 'passed'));
    const report = this.faults.report();
    const [bytes, ...copies] = readRegionSync(this.readBack, region, [...riders, ...report?.regions ?? []]);
    report?.settle(copies.slice(riders.length));
    riders.forEach(({output}, i) => output.copy = copies[i]);
    this.backlog.clear();
    return bytes;
  }

  /** Times the dispatches of the plans that `queueWork` queues, until the promise that it may return settles. */
  time(queueWork: () => unknown): Promise<DispatchTiming[]> {
    const stop = this.timings.start();
    const abandon = (error: unknown): never => {
      // Fetching the results frees their query sets.
      stop().catch(() => undefined);
      throw error;
    };
    let queueing: unknown;
    try {
      queueing = queueWork();
    } catch (error) {
      abandon(error);
    }
    return queueing instanceof Promise ? queueing.then(stop, abandon) : stop();
  }

  /** The next import makes another. */
  freeImportTexture(): void {
    this.importTexture?.destroy();
    this.importTexture = null;
  }

  /** Work that is queued, reads included, is submitted first. */
  dispose(): void {
    this.submitNow();
    this.lifetime.end('its backend was removed.');
  }

  afterQueuedWork<T>(work: () => T|Promise<T>): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      this.lifetime.throwIfEnded();
      this.queue.push({
        run: () => {
          try {
            resolve(work());
          } catch (error) {
            reject(error as Error);
          }
        },
      });
      this.submitWhenCompiled();
    });
  }

  /**
   * Chromium's GPU process makes blocking compiles one after another, but finds a shader that one of its workers has finished. So those
   * start from the last, and meet it halfway.
   */
  private compileAhead(): void {
    this.startCompiles(this.queue.missingPipelines.slice(1).reverse());
  }

  private startCompiles(pipelines: readonly Pipeline[]): void {
    for (const pipeline of pipelines) void pipeline.compile();
    // A browser would not send them off before the script ends.
    if (pipelines.length > 1) this.device.queue.submit([]);
  }

  private acquire(bytes: number, mustBeNew?: boolean, isExact?: boolean): DeviceBuffer {
    return this.isOnlyCompiling ? DeviceBuffer.failed('only its shaders were compiled.') : this.pool.acquire(bytes, mustBeNew, isExact);
  }

  private scratchFor(plan: Plan): Scratch|null {
    const earlier = this.scratchOfPlan.get(plan.structure);
    const scratch = earlier === undefined ? Scratch.of(this.pool, plan) : earlier?.at(plan) ?? null;
    if (scratch !== earlier) this.scratchOfPlan.set(plan.structure, scratch);
    return scratch;
  }

  private execute(job: Job, asserted: AssertedRun|null): void {
    const place = asserted && this.faults.place(asserted);
    this.executor.execute(job, place);
    if (place !== null) this.faults.add(place);
  }

  /**
   * The records of the assertions that have run come in the same copy. Without them their verdicts stay pending, which fails a read too.
   */
  private readWithFaults(regions: readonly Region[]): {results: Promise<ArrayBuffer>[], settled: Promise<void>} {
    const report = this.faults.report();
    const all = [...regions, ...report?.regions ?? []];
    const results = all.length === 0 ? [] : readRegions(this.readBack, all);
    if (report === null) return {results, settled: Promise.resolve()};
    const settled = Promise.all(results.splice(regions.length)).then(report.settle, () => undefined);
    return {results: results.map(result => result.finally(() => settled)), settled};
  }

  private fetch(regions: readonly Region[]): Promise<ArrayBuffer>[] {
    this.readBacks++;
    // The owner may write to its buffer as soon as the call returns.
    if (this.sharesBuffers && regions.some(({buffer}) => buffer.isForeign)) this.submitNow();
    const riders = this.readAhead.ridersWith(regions);
    const started = this.afterQueuedWork(() => {
      const {results} = this.readWithFaults([...regions, ...riders]);
      // One that fails is read again when it is asked for, and fails then.
      riders.forEach(({output}, i) => results[regions.length + i].then(copy => output.copy = copy, () => undefined));
      return results;
    });
    return regions.map((_, i) => this.lifetime.guard(started.then(results => results[i])));
  }

  private free(cause: string): void {
    this.queue.clear();
    this.weights.abandon();
    this.pipelineCache.queue.clear();
    this.backlog.clear();
    this.pool.close(cause);
    this.executor.dispose();
    this.readBack.dispose();
    this.uploader.freeStaging();
    this.board.dispose();
    this.faults.dispose();
    this.freeImportTexture();
  }

  private afterWork(): void {
    if (this.faults.isCrowded && !this.isAskingForFaults) {
      this.isAskingForFaults = true;
      void this.readWithFaults([]).settled.then(() => this.isAskingForFaults = false);
    }
    this.commands.submit();
    this.backlog.limit();
    this.pool.trim();
  }
}
