/**
 * Finds out whether submitted work ran. WebGPU drops a command buffer with an invalid part, which would leave
 * stale data to be read, and it reports errors only asynchronously. So work that is not yet proven also clears a
 * flag on the GPU, which a synchronous read can fetch.
 */
import {range} from '../../arithmetic';
import {catchGpuErrors} from './scopes';

const FLAGS = 1024;
export const FLAG_BYTES = FLAGS * 4;
const RAISED = new Uint32Array([1]);

/** What a check needs to know of a buffer. */
interface Allocation {
  readonly failure: string|null;
  readonly allocating: Promise<void>|null;
}

export class Check {
  state: 'pending'|'passed'|'failed' = 'pending';
  settled: Promise<void> = Promise.resolve();
  private cause = 'the device rejected its shader or its buffers; an asynchronous read gives the details';

  /** If one of `buffers` turns out to have no memory, that is the cause of a failure. */
  constructor(private readonly label: string, readonly buffers: readonly Allocation[] = []) {}

  static failure(label: string, cause: string): Check {
    const check = new Check(label);
    check.fail(cause);
    return check;
  }

  get error(): Error {
    const cause = this.buffers.find(buffer => buffer.failure !== null)?.failure ?? this.cause;
    return new Error(`WebGPU could not run ${this.label}: ${cause}`);
  }

  fail(cause = this.cause): void {
    this.state = 'failed';
    this.cause = cause;
  }
}

export const NO_CHECKS: readonly Check[] = [];

/** The checks of both lists that have not passed. One that has failed stands for all, so that a list cannot grow for ever. */
export function mergeChecks(a: readonly Check[], b: readonly Check[]): readonly Check[] {
  if (b.length === 0 || (a === b && a.every(check => check.state !== 'passed'))) return a;
  const open = [...new Set([...a, ...b])].filter(check => check.state !== 'passed');
  const failed = open.find(check => check.state === 'failed');
  return failed !== undefined ? [failed] : open.length > 0 ? open : NO_CHECKS;
}

export function throwIfFailed(checks: readonly Check[]): void {
  const failed = checks.find(check => check.state === 'failed');
  if (failed !== undefined) throw failed.error;
}

export class CheckBoard {
  readonly flags: GPUBuffer;
  private readonly freeFlags = range(FLAGS);
  private readonly pending = new Map<Check, number>();

  /** `settleNow` waits for the GPU, and calls `settle` if it answers. */
  constructor(private readonly device: GPUDevice, private readonly settleNow: () => void) {
    this.flags = device.createBuffer({size: FLAG_BYTES, usage: GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST});
  }

  get hasPending(): boolean {
    return this.pending.size > 0;
  }

  /** Submits what `encode` records in a command buffer of its own. `explain` may know a better cause. */
  submit(check: Check, encode: (encoder: GPUCommandEncoder) => void, explain?: () => Promise<string|null>): void {
    const {device, flags} = this;
    if (this.freeFlags.length === 0) this.settleNow();
    if (this.freeFlags.length === 0) {
      // There was no answer, which says nothing about the work. Those checks are left to their error scopes.
      this.freeFlags.push(...this.pending.values());
      this.pending.clear();
    }
    const index = this.freeFlags.pop() as number;
    this.pending.set(check, index);
    device.queue.writeBuffer(flags, index * 4, RAISED);
    check.settled = catchGpuErrors(device, () => {
      const encoder = device.createCommandEncoder();
      encode(encoder);
      encoder.clearBuffer(flags, index * 4, 4);
      device.queue.submit([encoder.finish()]);
    }).then(async error => {
      if (error !== null) {
        await Promise.all(check.buffers.map(buffer => buffer.allocating));
        check.fail(await explain?.() ?? error.message);
      }
      this.close(check);
    });
  }

  /** Settles every pending check from a copy of the flags made after all of them were submitted. */
  settle(copy: ArrayBuffer): void {
    const flags = new Uint32Array(copy);
    for (const [check, index] of this.pending) {
      if (flags[index] !== 0) check.fail();
      this.close(check);
    }
  }

  dispose(): void {
    this.flags.destroy();
  }

  private close(check: Check): void {
    if (check.state === 'pending') check.state = 'passed';
    const index = this.pending.get(check);
    if (index !== undefined) this.freeFlags.push(index);
    this.pending.delete(check);
  }
}
