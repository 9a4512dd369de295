/** Copies buffers to the host through staging buffers, and proves that each copy happened. */
import {ceilPowerOfTwo, range} from '../arithmetic';
import type {Commands} from './commands';

/** How a platform gets a buffer's bytes without returning to the event loop. */
export interface SyncReader {
  /** The usage that the staging buffer needs beside COPY_DST. */
  readonly usage: GPUBufferUsageFlags;
  /** Calls `use` with the first `bytes` of the buffer, which are valid only during the call. */
  read(staging: GPUBuffer, bytes: number, use: (data: ArrayBuffer) => void): void;
}

export interface Span {
  readonly source: GPUBuffer;
  readonly offset: number;
  readonly bytes: number;
}

interface Staging {
  readonly buffer: GPUBuffer;
  readonly size: number;
  readonly usage: GPUBufferUsageFlags;
  /** The first word after the last copy that happened. */
  stamp: number;
}

/** Larger reads go in pieces, which bounds staging memory and keeps below maxBufferSize. */
export const MAX_STAGED_BYTES = 32 * 2 ** 20;
const MAX_POOLED_BYTES = 40 * 2 ** 20;
const STAMPS = 64;
const STAMP_BYTES = 4;

export class ReadBack {
  private readonly stamps: GPUBuffer;
  private free: Staging[] = [];
  private isDisposed = false;

  constructor(private readonly device: GPUDevice, private readonly commands: Commands, private readonly syncReader: SyncReader) {
    this.stamps = device.createBuffer({size: STAMPS * 4, usage: GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST});
    device.queue.writeBuffer(this.stamps, 0, Uint32Array.from(range(STAMPS)));
  }

  async read(spans: readonly Span[]): Promise<ArrayBuffer[]> {
    const {staging, bytes} = this.stage(spans, GPUBufferUsage.MAP_READ);
    await staging.buffer.mapAsync(GPUMapMode.READ, 0, bytes);
    const parts = split(staging.buffer.getMappedRange(0, bytes), spans, staging);
    staging.buffer.unmap();
    return this.finish(staging, parts);
  }

  readSync(spans: readonly Span[]): ArrayBuffer[] {
    const {staging, bytes} = this.stage(spans, this.syncReader.usage);
    let parts: ArrayBuffer[]|null = null;
    this.syncReader.read(staging.buffer, bytes, data => parts = split(data, spans, staging));
    return this.finish(staging, parts);
  }

  dispose(): void {
    this.isDisposed = true;
    this.stamps.destroy();
    for (const {buffer} of this.free.splice(0)) buffer.destroy();
  }

  private stage(spans: readonly Span[], usage: GPUBufferUsageFlags): {staging: Staging, bytes: number} {
    const bytes = spans.reduce((sum, span) => sum + span.bytes, STAMP_BYTES);
    const staging = this.acquire(bytes, usage);
    const {encoder} = this.commands;
    // A dropped command buffer leaves the previous stamp, and so cannot pass for data.
    staging.stamp = staging.stamp % (STAMPS - 1) + 1;
    encoder.copyBufferToBuffer(this.stamps, staging.stamp * 4, staging.buffer, 0, STAMP_BYTES);
    let offset = STAMP_BYTES;
    for (const span of spans) {
      encoder.copyBufferToBuffer(span.source, span.offset, staging.buffer, offset, span.bytes);
      offset += span.bytes;
    }
    this.commands.submit();
    return {staging, bytes};
  }

  private acquire(bytes: number, usage: GPUBufferUsageFlags): Staging {
    const slack = 8192;
    const size = ceilPowerOfTwo(Math.max(bytes - slack, 1024)) + slack;
    const index = this.free.findIndex(staging => staging.size === size && staging.usage === usage);
    if (index >= 0) return this.free.splice(index, 1)[0];
    return {buffer: this.device.createBuffer({size, usage: usage | GPUBufferUsage.COPY_DST}), size, usage, stamp: 0};
  }

  private finish(staging: Staging, parts: ArrayBuffer[]|null): ArrayBuffer[] {
    if (parts === null || this.isDisposed) staging.buffer.destroy();
    else this.free.push(staging);
    let pooled = this.free.reduce((sum, {size}) => sum + size, 0);
    while (pooled > MAX_POOLED_BYTES) {
      const oldest = this.free.shift() as Staging;
      oldest.buffer.destroy();
      pooled -= oldest.size;
    }
    if (parts === null) throw new Error('WebGPU could not read a tensor: its buffer is invalid or destroyed, or the device is lost.');
    return parts;
  }
}

function split(data: ArrayBuffer, spans: readonly Span[], {stamp}: Staging): ArrayBuffer[]|null {
  if (new Uint32Array(data, 0, 1)[0] !== stamp) return null;
  let offset = STAMP_BYTES;
  return spans.map(({bytes}) => data.slice(offset, offset += bytes));
}
