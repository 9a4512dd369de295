/** Storage buffers, reused whole and by size class. */
import {floorPowerOfTwo, roundUp} from '../arithmetic';
import {catchGpuErrors, type Check, NO_CHECKS} from './checks';
import {OldestFirst} from './oldest_first';

type Ownership = 'pooled'|'borrowed'|'lent';

let lastId = 0;

export class DeviceBuffer {
  readonly id = ++lastId;
  references = 1;
  lastUse = 0;
  /** What its contents depend on that has not passed yet, as of the work submitted so far. */
  checks: readonly Check[] = NO_CHECKS;
  /** Why it could not be allocated. */
  allocationError: string|null = null;

  /** The application can write to or destroy it at any time. */
  readonly isForeign: boolean;

  /** A 'borrowed' buffer is the application's own; a 'lent' one was made for it, and dies with its tensor. */
  constructor(readonly gpuBuffer: GPUBuffer, readonly bytes: number, readonly ownership: Ownership) {
    this.isForeign = ownership !== 'pooled';
  }
}

const SMALLEST_CLASS = 256;
const CLASSES_PER_DOUBLING = 8;
/** Free buffers may hold this much, or `POOLED_PER_PEAK` times the most that was ever in use. */
const ALWAYS_POOLED_BYTES = 16 * 2 ** 20;
const POOLED_PER_PEAK = 3;

function sizeClass(bytes: number): number {
  return bytes <= SMALLEST_CLASS ? SMALLEST_CLASS :
                                   roundUp(bytes, Math.max(floorPowerOfTwo(bytes) / CLASSES_PER_DOUBLING, SMALLEST_CLASS));
}

export class BufferPool {
  bytesInUse = 0;
  bytesPooled = 0;
  buffersCreated = 0;
  private peakBytesInUse = 0;
  private clock = 0;
  private readonly all = new Set<DeviceBuffer>();
  private readonly returned: DeviceBuffer[] = [];
  /** By size. Taking the oldest gives a repeated frame the same buffers, and so its bind groups. */
  private readonly free = new Map<number, OldestFirst<DeviceBuffer>>();

  constructor(private readonly device: GPUDevice, private readonly maxBytes: number) {}

  acquire(bytes: number): DeviceBuffer {
    const size = Math.min(sizeClass(bytes), this.maxBytes);
    this.bytesInUse += size;
    if (this.bytesInUse > this.peakBytesInUse) this.peakBytesInUse = this.bytesInUse;
    const free = this.free.get(size);
    for (let buffer = free?.pop(); buffer !== undefined; buffer = free?.pop()) {
      this.bytesPooled -= size;
      buffer.references = 1;
      if (buffer.allocationError === null) return buffer;
      this.all.delete(buffer);
    }
    return this.create(size, 'pooled');
  }

  /** Unpadded, so that the application can go by its size. An empty buffer could not be bound. */
  lend(bytes: number): DeviceBuffer {
    const size = Math.max(bytes, 4);
    this.bytesInUse += size;
    return this.create(size, 'lent');
  }

  release(buffer: DeviceBuffer): void {
    if (--buffer.references > 0 || buffer.ownership === 'borrowed') return;
    this.bytesInUse -= buffer.bytes;
    if (buffer.ownership === 'lent') {
      this.returned.push(buffer);
      return;
    }
    this.bytesPooled += buffer.bytes;
    buffer.lastUse = ++this.clock;
    let free = this.free.get(buffer.bytes);
    if (free === undefined) this.free.set(buffer.bytes, free = new OldestFirst());
    free.push(buffer);
  }

  /** Destroys the buffers that have been free longest. No unsubmitted work may use one. */
  trim(): void {
    while (this.returned.length > 0) this.destroy(this.returned.pop() as DeviceBuffer);
    const allowed = Math.max(ALWAYS_POOLED_BYTES, POOLED_PER_PEAK * this.peakBytesInUse);
    if (this.bytesPooled <= allowed) return;
    for (const buffer of [...this.free.values()].flatMap(free => free.items).sort((a, b) => a.lastUse - b.lastUse)) {
      if (this.bytesPooled <= allowed * 0.75) break;
      this.bytesPooled -= buffer.bytes;
      this.destroy(buffer);
    }
    for (const free of this.free.values()) {
      for (const buffer of free.items.splice(0)) {
        if (this.all.has(buffer)) free.push(buffer);
      }
    }
  }

  dispose(): void {
    for (const buffer of this.all) buffer.gpuBuffer.destroy();
    this.all.clear();
    this.free.clear();
  }

  private destroy(buffer: DeviceBuffer): void {
    this.all.delete(buffer);
    buffer.gpuBuffer.destroy();
  }

  private create(size: number, ownership: Ownership): DeviceBuffer {
    const drawable = ownership === 'lent' ? GPUBufferUsage.VERTEX : 0;
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST | drawable;
    let buffer!: DeviceBuffer;
    void catchGpuErrors(this.device, () => buffer = new DeviceBuffer(this.device.createBuffer({size, usage}), size, ownership))
        .then(error => {
          if (error !== null) buffer.allocationError = `a buffer of ${size} bytes could not be allocated: ${error.message}`;
        });
    this.all.add(buffer);
    this.buffersCreated++;
    return buffer;
  }
}
