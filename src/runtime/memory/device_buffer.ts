/** A storage buffer, with what is known of its memory and its contents. */
import {type Check, NO_CHECKS, throwIfFailed} from '../errors/checks';
import type {Verdict} from '../errors/verdicts';

/** A 'borrowed' buffer is the application's own; a 'lent' one was made for it, and dies with its tensor. */
export type Ownership = 'pooled'|'borrowed'|'lent';

/** What one run of a plan left in a buffer, as `ReadAhead` follows it. */
export interface PlanOutput {
  /** For each of the plan's outputs, whether it was read late. All its runs share this. */
  readonly areLate: boolean[];
  readonly index: number;
  /** How many reads had gone to the GPU before the run. Infinity once it has been asked for. */
  tripsBefore: number;
  /** Its bytes, where they came before they were asked for. */
  copy: ArrayBuffer|null;
}

let lastId = 0;

export class DeviceBuffer {
  readonly id = ++lastId;
  references = 1;
  lastUse = 0;
  /** Whether its latest use is for a plan's temporaries, and whether that fills enough of it to be worth keeping it for. */
  isScratch = false;
  isFilled = true;
  /** The pool's period in which that was last so. */
  lastFilled = 0;
  /** What it has beyond the size class of its tensor. */
  spareBytes = 0;
  /** A part has contents, and so checks, of its own. All else about it is to be asked of its whole. */
  whole: DeviceBuffer = this;
  offset = 0;
  /** What its contents depend on that has not passed yet, as of the work submitted so far. */
  checks: readonly Check[] = NO_CHECKS;
  /** Of its latest contents, as of the work queued so far. A value keeps the verdict that the buffer had when it was computed. */
  verdict: Verdict|null = null;
  /** Set until the device has said whether it had the memory. Never rejects. */
  allocating: Promise<void>|null = null;
  /** Why it has no memory, for good. Its `gpuBuffer` must not be used then. */
  failure: string|null = null;
  /** Until a command names it, a failed allocation can be made again. */
  isTouched = false;
  /** Null once the buffer is released or written again, as of the work queued so far. */
  output: PlanOutput|null = null;
  /** The application can write to or destroy it at any time. */
  readonly isForeign: boolean;

  constructor(public gpuBuffer: GPUBuffer, readonly bytes: number, readonly ownership: Ownership) {
    this.isForeign = ownership !== 'pooled';
  }

  static unallocated(bytes: number, ownership: Ownership): DeviceBuffer {
    return new DeviceBuffer(null as unknown as GPUBuffer, bytes, ownership);
  }

  /** Stands for data that could not be made. */
  static failed(cause: string): DeviceBuffer {
    const buffer = DeviceBuffer.unallocated(0, 'pooled');
    buffer.failure = cause;
    return buffer;
  }

  part(offset: number, bytes: number): DeviceBuffer {
    return Object.assign(DeviceBuffer.unallocated(bytes, 'pooled'), {whole: this, offset});
  }

  /** Whether a command that names it is sure to be valid. */
  get isSound(): boolean {
    return this.whole.allocating === null && this.whole.failure === null && !this.isForeign;
  }

  get hasFailed(): boolean {
    return this.failure !== null || (this.checks.length > 0 && this.checks.some(check => check.state === 'failed'));
  }

  /** `checks` may be those that it had when a read began. */
  throwIfFailed(checks = this.checks): void {
    if (this.failure !== null) throw new Error(`This tensor has no data: ${this.failure}`);
    throwIfFailed(checks);
  }
}

/** `bytes` of a buffer, by default the first. */
export interface Region {
  readonly buffer: DeviceBuffer;
  readonly offset?: number;
  readonly bytes: number;
}
