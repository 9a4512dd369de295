/** Copies buffers to the host through staging buffers, and proves that each copy happened. */
import {ceilPowerOfTwo, range} from '../../arithmetic';
import {IS_CHROMIUM} from '../device/browsers';
import type {Commands} from '../device/commands';
import type {DeviceContext} from '../device/device';
import {hurry} from '../device/hurry';
import {LossWatch} from '../device/loss';
import {catchGpuErrors} from '../errors/scopes';
import {outOfMemory} from '../memory/allocator';

export interface Span {
  readonly source: GPUBuffer;
  readonly offset: number;
  readonly bytes: number;
  /** Where its bytes go, if not to a new array. Its result is then the whole buffer of this one. */
  readonly into?: Uint8Array<ArrayBuffer>;
}

interface Staging {
  readonly buffer: GPUBuffer;
  readonly size: number;
  readonly usage: GPUBufferUsageFlags;
  /** The first word after the last copy that happened. */
  stamp: number;
  /** The outcome of its allocation, until a read has worked. */
  allocation: Promise<GPUError|null>|null;
}

/** Larger reads go in pieces, which keeps below maxBufferSize. */
export const MAX_STAGED_BYTES = 32 * 2 ** 20;
const MAX_POOLED_BYTES = 40 * 2 ** 20;
const LEAST_PREPARED_BYTES = 128 * 2 ** 10;
const PAGE_BYTES = 4096;
const STAMPS = 64;
const STAMP_BYTES = 4;
const UNREADABLE = 'WebGPU could not read a tensor';

export class ReadBack {
  private readonly device: GPUDevice;
  private readonly stamps: GPUBuffer;
  private readonly free: Staging[] = [];
  private bytesPooled = 0;
  private lastStamp = 0;
  private isDisposed = false;

  constructor(private readonly context: DeviceContext, private readonly commands: Commands, private readonly onShortage: () => void) {
    const device = this.device = context.device;
    this.stamps = device.createBuffer({size: STAMPS * 4, usage: GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST});
    device.queue.writeBuffer(this.stamps, 0, Uint32Array.from(range(STAMPS)));
  }

  /** `areSound` says that the sources are known to be valid. */
  async read(spans: readonly Span[], areSound: boolean): Promise<ArrayBuffer[]> {
    const bytes = sizeOf(spans);
    const staging = this.acquire(bytes, GPUBufferUsage.MAP_READ);
    let parts: ArrayBuffer[]|null = null;
    try {
      const mapping = this.isolating(areSound, staging, () => {
        this.stage(spans, staging);
        return staging.buffer.mapAsync(GPUMapMode.READ, 0, bytes);
      });
      const mapped = hurry(this.device, mapping);
      const prepared = IS_CHROMIUM ? spans.map(span => this.withPagedArray(span)) : spans;
      await mapped;
      parts = split(staging.buffer.getMappedRange(0, bytes), prepared, staging);
      staging.buffer.unmap();
    } catch {
      await LossWatch.of(this.device).catchUp();
    }
    this.recycle(staging, parts !== null);
    if (parts !== null) return parts;
    const error = await staging.allocation;
    if (error === null) throw new Error(`${UNREADABLE}: its buffer is invalid or destroyed, or the device is lost.`);
    this.onShortage();
    throw new Error(`${UNREADABLE}: ${outOfMemory(staging.size, error)}`);
  }

  readSync(spans: readonly Span[], areSound: boolean): ArrayBuffer[] {
    const parts = this.tryReadSync(spans, areSound);
    if (parts !== null) return parts;
    this.onShortage();
    const {ownFailure} = this.context.syncReader;
    throw new Error(`${UNREADABLE}: the device is lost, the tensor's buffer is destroyed, or the GPU has no memory left for a copy of ${
      sizeOf(spans) - STAMP_BYTES} bytes. An asynchronous read gives the details.${
      ownFailure === undefined ? '' : ` If that works, ${ownFailure}: use await tensor.data().`}`);
  }

  /** Waits for all that was submitted. Null if the copy did not happen. */
  tryReadSync(spans: readonly Span[], areSound: boolean): ArrayBuffer[]|null {
    const bytes = sizeOf(spans);
    const staging = this.acquire(bytes, this.context.syncReader.usage);
    let parts: ArrayBuffer[]|null = null;
    try {
      this.isolating(areSound, staging, () => {
        this.stage(spans, staging);
        this.context.syncReader.read(staging.buffer, bytes, data => parts = split(data, spans, staging));
      });
    } finally {
      this.recycle(staging, parts !== null);
    }
    return parts;
  }

  freeStaging(): void {
    this.shrinkTo(0);
  }

  dispose(): void {
    this.isDisposed = true;
    this.stamps.destroy();
    this.freeStaging();
  }

  /**
   * The first write to each page of a new array costs more than the copy into it, so it is made while the GPU works. The
   * empty submits keep Chromium looking for the end of that work meanwhile.
   */
  private withPagedArray(span: Span): Span {
    if (span.bytes < LEAST_PREPARED_BYTES) return span;
    const into = span.into ?? new Uint8Array(span.bytes);
    for (let offset = 0; offset < span.bytes; offset += PAGE_BYTES) {
      if (offset % (2 * LEAST_PREPARED_BYTES) === 0) this.device.queue.submit([]);
      into[offset] = 0;
    }
    return {...span, into};
  }

  /** A copy that may be invalid gets a command buffer of its own, or it would take the work before it along. */
  private isolating<T>(areSound: boolean, staging: Staging, copy: () => T): T {
    if (areSound && staging.allocation === null) return copy();
    this.commands.submit();
    let result!: T;
    void catchGpuErrors(this.device, () => result = copy());
    return result;
  }

  private stage(spans: readonly Span[], staging: Staging): void {
    const {encoder} = this.commands;
    // A dropped command buffer leaves the buffer's previous stamp.
    do this.lastStamp = this.lastStamp % (STAMPS - 1) + 1; while (this.lastStamp === staging.stamp);
    staging.stamp = this.lastStamp;
    encoder.copyBufferToBuffer(this.stamps, staging.stamp * 4, staging.buffer, 0, STAMP_BYTES);
    let offset = STAMP_BYTES;
    for (const span of spans) {
      encoder.copyBufferToBuffer(span.source, span.offset, staging.buffer, offset, span.bytes);
      offset += span.bytes;
    }
    this.commands.submit();
  }

  private acquire(bytes: number, usage: GPUBufferUsageFlags): Staging {
    const slack = 8192;
    const size = ceilPowerOfTwo(Math.max(bytes - slack, 1024)) + slack;
    const [smallest] = this.free.filter(staging => staging.size >= size && staging.usage === usage).sort((a, b) => a.size - b.size);
    if (smallest !== undefined) {
      this.bytesPooled -= smallest.size;
      return this.free.splice(this.free.indexOf(smallest), 1)[0];
    }
    let buffer!: GPUBuffer;
    const allocation = catchGpuErrors(this.device, () => buffer = this.device.createBuffer({size, usage: usage | GPUBufferUsage.COPY_DST}));
    return {buffer, size, usage, stamp: 0, allocation};
  }

  private recycle(staging: Staging, hasWorked: boolean): void {
    if (!hasWorked || this.isDisposed) return staging.buffer.destroy();
    staging.allocation = null;
    this.free.push(staging);
    this.bytesPooled += staging.size;
    this.shrinkTo(MAX_POOLED_BYTES);
  }

  private shrinkTo(bytes: number): void {
    while (this.bytesPooled > bytes) {
      const oldest = this.free.shift() as Staging;
      oldest.buffer.destroy();
      this.bytesPooled -= oldest.size;
    }
  }
}

function sizeOf(spans: readonly Span[]): number {
  return spans.reduce((sum, span) => sum + span.bytes, STAMP_BYTES);
}

function split(data: ArrayBuffer, spans: readonly Span[], {stamp}: Staging): ArrayBuffer[]|null {
  if (new Uint32Array(data, 0, 1)[0] !== stamp) return null;
  let offset = STAMP_BYTES;
  return spans.map(({bytes, into}) => {
    into?.set(new Uint8Array(data, offset, bytes));
    offset += bytes;
    return into?.buffer ?? data.slice(offset - bytes, offset);
  });
}
