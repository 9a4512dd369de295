/** Keeps GPU work in order while some of it waits for its pipelines to compile, or for its buffers to be allocated. */
import type {DeviceBuffer} from '../memory/device_buffer';
import {MAX_BACKLOG_BYTES} from './backlog';
import type {Pipeline} from './pipeline_cache';

export interface Work {
  readonly pipelines?: readonly Pipeline[];
  /** Those of its buffers that may not be allocated yet. */
  readonly newBuffers?: readonly DeviceBuffer[];
  /** Host memory that it holds until it runs. */
  readonly bytes?: number;
  run(): void;
}

/** What the queue needs of its runtime. */
export interface QueueOwner {
  compile(pipelines: readonly Pipeline[]): void;
  /** Whether there are weights that must be sent before any work runs. The owner drains the queue once they are. */
  isAwaitingWeights(): boolean;
  /** Sends them at once. */
  sendWeights(): void;
  /** Called after work has run. */
  onDrained(): void;
}

/** A loop that never yields never sees an asynchronous compile end, so past this the queue stops waiting. */
const MAX_WAITING = 256;

function isReady({pipelines, newBuffers}: Work): boolean {
  return (pipelines?.every(pipeline => pipeline.isCompiled) ?? true) && (newBuffers?.every(buffer => buffer.allocating === null) ?? true);
}

export class WorkQueue {
  /** Work stays here while it runs. */
  private readonly waiting: Work[] = [];
  private bytes = 0;
  /** How many from the front have their compiles started. */
  private started = 0;
  private awaited: Work|null = null;

  /**
   * With `compilesOnYield`, no compile starts until the running script ends. The browser would not send it sooner, and a `draw` or
   * `dataSync()` later in that script would compile the shader again.
   */
  constructor(private readonly owner: QueueOwner, private readonly compilesOnYield: boolean) {}

  get isEmpty(): boolean {
    return this.waiting.length === 0;
  }

  get holdsTooMuch(): boolean {
    return this.bytes > MAX_BACKLOG_BYTES;
  }

  push(work: Work): void {
    this.waiting.push(work);
    this.bytes += work.bytes ?? 0;
  }

  clear(): void {
    this.waiting.length = this.bytes = this.started = 0;
    this.awaited = null;
  }

  /** The pipelines that queued work lacks and has not asked for, in the order in which it needs them. */
  get missingPipelines(): Pipeline[] {
    return [...new Set(this.waiting.slice(this.started).flatMap(({pipelines = []}) => pipelines.filter(({isCompiled}) => !isCompiled)))];
  }

  /** Runs everything, compiling on this thread what is missing. */
  drainNow(): void {
    this.owner.sendWeights();
    while (this.waiting.length > 0) this.runFirst();
    this.owner.onDrained();
  }

  /** Runs what is ready, starts every missing compile at once, and runs the rest as they end. */
  drainWhenCompiled(): void {
    const {waiting} = this;
    if (waiting.length > MAX_WAITING) return this.drainNow();
    if (!this.owner.isAwaitingWeights()) while (waiting.length > 0 && isReady(waiting[0])) this.runFirst();
    this.owner.onDrained();
    if (waiting.length === 0) return;
    if (this.compilesOnYield) queueMicrotask(() => this.startCompiles());
    else this.startCompiles();
  }

  startCompiles(): void {
    const {waiting} = this;
    this.owner.compile(this.missingPipelines);
    this.started = waiting.length;
    if (waiting.length === 0 || waiting[0] === this.awaited) return;
    const head = this.awaited = waiting[0];
    const compiles = head.pipelines?.map(pipeline => pipeline.compile()) ?? [];
    void Promise.all([...compiles, ...head.newBuffers?.map(buffer => buffer.allocating) ?? []]).then(() => {
      if (this.awaited === head) this.drainWhenCompiled();
    });
  }

  private runFirst(): void {
    const [work] = this.waiting;
    try {
      work.run();
    } finally {
      this.waiting.shift();
      this.bytes -= work.bytes ?? 0;
      if (this.started > 0) this.started--;
      this.awaited = null;
    }
  }
}
