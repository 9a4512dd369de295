/** Mapped buffers of one size for uploads that repeat. Each is mapped again after its use. */
import type {Commands} from '../device/commands';
import {catchGpuErrors} from '../errors/scopes';

export const STAGED_BYTES = 512 * 2 ** 10;
const MAX_BUFFERS = 32;
const IDLE_MS = 2000;

export class UploadStaging {
  private readonly all = new Set<GPUBuffer>();
  /** Only a valid buffer can be mapped, so a copy from one of these is sure to happen. */
  private readonly mapped: GPUBuffer[] = [];
  private isGrowing = false;
  private wasUsed = false;
  private timer: ReturnType<typeof setInterval>|undefined;

  constructor(private readonly device: GPUDevice, private readonly commands: Commands) {}

  /** Submits as many whole pieces from the start of `bytes` as it has buffers for, and returns their length. */
  write(target: GPUBuffer, bytes: Uint8Array): number {
    let offset = 0;
    for (; offset + STAGED_BYTES <= bytes.length; offset += STAGED_BYTES) {
      const staging = this.mapped.pop();
      // `device.destroy()` unmaps every buffer before the loss is announced.
      if (staging?.mapState !== 'mapped') break;
      new Uint8Array(staging.getMappedRange()).set(bytes.subarray(offset, offset + STAGED_BYTES));
      staging.unmap();
      this.commands.encoder.copyBufferToBuffer(staging, 0, target, offset, STAGED_BYTES);
      this.commands.submit();
      void this.map(staging);
    }
    this.wasUsed = true;
    this.grow(Math.min(Math.floor((bytes.length - offset) / STAGED_BYTES), MAX_BUFFERS - this.all.size));
    return offset;
  }

  free(): void {
    for (const staging of this.all) staging.destroy();
    this.all.clear();
    this.mapped.length = 0;
    clearInterval(this.timer);
    this.timer = undefined;
  }

  /** A loop that never yields never gets a buffer back, so it grows only once. */
  private grow(count: number): void {
    if (count === 0 || this.isGrowing) return;
    this.isGrowing = true;
    // Without the memory the mapping fails, and uploads go on without that buffer.
    void catchGpuErrors(this.device, () => {
      const mappings = Array.from({length: count}, () => {
        const staging = this.device.createBuffer({size: STAGED_BYTES, usage: GPUBufferUsage.MAP_WRITE | GPUBufferUsage.COPY_SRC});
        this.all.add(staging);
        return this.map(staging);
      });
      void Promise.all(mappings).then(() => this.isGrowing = false);
    });
    this.timer ??= setInterval(() => {
      if (!this.wasUsed) this.free();
      this.wasUsed = false;
    }, IDLE_MS);
  }

  private map(staging: GPUBuffer): Promise<unknown> {
    return staging.mapAsync(GPUMapMode.WRITE).then(() => this.all.has(staging) && this.mapped.push(staging), () => {
      this.all.delete(staging);
      staging.destroy();
    });
  }
}
