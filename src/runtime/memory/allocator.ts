/**
 * Creates storage buffers, and finds out whether the device had the memory. WebGPU returns an invalid buffer when
 * it has none, and says so only later. A buffer that nothing has used by then gets a second try.
 */
import {workDone} from '../device/hurry';
import {catchGpuErrors} from '../errors/scopes';
import {DeviceBuffer, type Ownership} from './device_buffer';

export interface AllocationEvents {
  /** Frees what can be freed. */
  onShortage(): void;
  onFailure(buffer: DeviceBuffer, cause: string): void;
}

export function outOfMemory(bytes: number, error: GPUError|null): string {
  return `the GPU is out of memory: a buffer of ${bytes} bytes could not be allocated${error === null ? '.' : `: ${error.message}`}`;
}

export class Allocator {
  buffersCreated = 0;
  private readonly unconfirmed = new Set<DeviceBuffer>();

  constructor(private readonly device: GPUDevice, private readonly events: AllocationEvents) {}

  get isSettled(): boolean {
    return this.unconfirmed.size === 0;
  }

  create(bytes: number, ownership: Ownership): DeviceBuffer {
    const buffer = DeviceBuffer.unallocated(bytes, ownership);
    buffer.allocating = this.confirm(buffer, this.allocate(buffer));
    this.unconfirmed.add(buffer);
    return buffer;
  }

  /** For a buffer that is being destroyed. The work that used it may still need to hear why it failed. */
  abandon(buffer: DeviceBuffer): void {
    buffer.isTouched = true;
    this.unconfirmed.delete(buffer);
  }

  /** Settles every allocation without the event loop. `areValid` waits for the GPU. */
  settleNow(areValid: (buffers: readonly DeviceBuffer[]) => boolean): void {
    const buffers = [...this.unconfirmed];
    if (buffers.length === 0) return;
    if (areValid(buffers)) return buffers.forEach(buffer => this.settle(buffer));
    const invalid: DeviceBuffer[] = [];
    for (const buffer of buffers) {
      if (!areValid([buffer])) {
        // Asking takes memory too, and a question that fails by itself says nothing about the buffer.
        if (!areValid([])) break;
        if (!areValid([buffer])) invalid.push(buffer);
      }
      this.settle(buffer);
    }
    this.events.onShortage();
    for (const buffer of invalid) {
      const retries = !buffer.isTouched;
      if (retries) void this.allocate(buffer);
      if (retries && areValid([buffer])) continue;
      if (retries) buffer.gpuBuffer.destroy();
      this.events.onFailure(buffer, outOfMemory(buffer.bytes, null));
    }
  }

  private settle(buffer: DeviceBuffer): void {
    buffer.allocating = null;
    this.unconfirmed.delete(buffer);
  }

  private allocate(buffer: DeviceBuffer): Promise<GPUError|null> {
    const drawable = buffer.ownership === 'lent' ? GPUBufferUsage.VERTEX : 0;
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST | drawable;
    this.buffersCreated++;
    return catchGpuErrors(this.device, () => buffer.gpuBuffer = this.device.createBuffer({size: buffer.bytes, usage}));
  }

  private async confirm(buffer: DeviceBuffer, attempt: Promise<GPUError|null>): Promise<void> {
    const canRetry = (): boolean => buffer.allocating !== null && !buffer.isTouched;
    let error = await attempt;
    if (error !== null && buffer.allocating !== null) {
      this.events.onShortage();
      // A destroyed buffer keeps its memory until the work that uses it is done.
      if (canRetry()) await workDone(this.device).catch(() => undefined);
      if (canRetry()) error = await this.allocate(buffer);
    }
    if (buffer.allocating === null) return;
    this.settle(buffer);
    if (error !== null) this.events.onFailure(buffer, outOfMemory(buffer.bytes, error));
  }
}
