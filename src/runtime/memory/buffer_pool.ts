/** Storage buffers, reused whole and by size class. */
import {floorPowerOfTwo, roundUp} from '../../arithmetic';
import {Allocator} from './allocator';
import {DeviceBuffer, type Ownership} from './device_buffer';
import {OldestFirst} from './oldest_first';
import {ALWAYS_POOLED_BYTES, PERIOD_MS, PoolAllowance} from './pool_allowance';

const SMALLEST_CLASS = 256;
const CLASSES_PER_DOUBLING = 8;
/** A shorter pause may be one between a loop's rounds. */
const IDLE_PERIODS_AFTER_LOOP = 2;

function sizeClass(bytes: number): number {
  return bytes <= SMALLEST_CLASS ? SMALLEST_CLASS :
                                   roundUp(bytes, Math.max(floorPowerOfTwo(bytes) / CLASSES_PER_DOUBLING, SMALLEST_CLASS));
}

const SMALL_BYTES = 4 * 2 ** 20;
/** Beyond this, small work would keep a large buffer from ever being given back. */
const MOST_EXCESS = 16;
/** Each new buffer needs new bind groups, so scratch is made larger than it must be. */
const SMALL_HEADROOM = 4;
const LARGE_HEADROOM = 1.125;

function suits(size: number, bytes: number): boolean {
  return size >= bytes && size <= Math.max(bytes * MOST_EXCESS, SMALL_BYTES);
}

/** Names the list that it joins when it is free. */
function listOf({bytes, isScratch}: DeviceBuffer): number {
  return isScratch ? -bytes : bytes;
}

/** What the pool needs to know of the work that uses its buffers. */
export interface PoolUser {
  /** Whether all work is submitted. Until then a free buffer may still be needed. */
  isSubmitted(): boolean;
  isAwaitingGpu(): boolean;
  onShortage(): void;
}

export class BufferPool {
  bytesInUse = 0;
  bytesPooled = 0;
  readonly allocator: Allocator;
  private readonly allowance = new PoolAllowance();
  /** Counts releases. No unsubmitted work uses a buffer that has been free since `submittedAt`. */
  private clock = 0;
  private submittedAt = 0;
  private readonly all = new Set<DeviceBuffer>();
  private readonly returned: DeviceBuffer[] = [];
  /** By `listOf`. Taking the oldest gives a repeated frame the same buffers, and so its bind groups. */
  private readonly free = new Map<number, OldestFirst<DeviceBuffer>>();
  private hasGrown = false;
  private isShort = false;
  /** A loop that disposes everything in each round should lose its buffers only once. */
  private wasVacated = false;
  private idlePeriods = 0;
  private timer: ReturnType<typeof setTimeout>|null = null;
  private closedBecause: string|null = null;

  constructor(device: GPUDevice, private readonly maxBytes: number, private readonly user: PoolUser) {
    this.allocator = new Allocator(device, {onShortage: () => this.makeRoom(), onFailure: (buffer, cause) => this.fail(buffer, cause)});
  }

  /** Of lent buffers whose tensors are gone. They last until the next trim, as the application may be about to submit a use. */
  get bytesReturned(): number {
    return this.returned.reduce((sum, buffer) => buffer.failure === null ? sum + buffer.bytes : sum, 0);
  }

  /** Queued work may still use a free buffer, but never a new one. A buffer that will be kept for long `isExact`, and has no class. */
  acquire(bytes: number, mustBeNew = false, isExact = false): DeviceBuffer {
    let size = isExact ? roundUp(bytes, SMALLEST_CLASS) : sizeClass(bytes);
    // A driver may not manage a buffer of the very size that it states as its limit, so none is rounded up to that.
    if (size >= this.maxBytes) size = roundUp(bytes, 16);
    const buffer = mustBeNew ? undefined : this.free.get(size)?.pop();
    return buffer === undefined ? this.create(size, 'pooled') : this.reuse(buffer);
  }

  /** Takes this very buffer, if it is free and suits `bytes`. */
  reclaim(buffer: DeviceBuffer, bytes: number): boolean {
    return suits(buffer.bytes, bytes) && this.free.get(listOf(buffer))?.remove(buffer) === true && this.reuse(buffer) === buffer;
  }

  /** For a plan's temporaries. It takes the smallest free buffer that suits, or else replaces the one that was outgrown. */
  acquireScratch(bytes: number, mayGrow: boolean, earlier?: DeviceBuffer): DeviceBuffer {
    let best: OldestFirst<DeviceBuffer>|undefined;
    for (const free of this.free.values()) {
      const size = free.items[0]?.bytes;
      if (suits(size, bytes) && size < (best?.items[0].bytes ?? Infinity)) best = free;
    }
    const isOutgrown = earlier !== undefined && earlier.bytes < bytes;
    if (best === undefined && isOutgrown && earlier.lastUse <= this.submittedAt && this.free.get(listOf(earlier))?.remove(earlier)) {
      this.bytesPooled -= earlier.bytes;
      this.destroy(earlier);
    }
    const roomy = Math.max(mayGrow ? Math.min(bytes * SMALL_HEADROOM, SMALL_BYTES) : 0, isOutgrown ? bytes * LARGE_HEADROOM : 0);
    const buffer = best ? this.reuse(best.pop() as DeviceBuffer) : this.acquire(Math.max(bytes, Math.min(roomy, this.maxBytes / 2)));
    buffer.isScratch = buffer.bytes <= SMALL_BYTES;
    return buffer;
  }

  /** Unpadded, so that the application can go by its size. An empty buffer could not be bound. */
  lend(bytes: number): DeviceBuffer {
    return this.create(Math.max(bytes, 4), 'lent');
  }

  borrow(source: GPUBuffer, bytes: number): DeviceBuffer {
    if (this.closedBecause !== null) return DeviceBuffer.failed(this.closedBecause);
    const buffer = new DeviceBuffer(source, bytes, 'borrowed');
    this.all.add(buffer);
    return buffer;
  }

  release(buffer: DeviceBuffer): void {
    if (--buffer.references > 0 || buffer.failure !== null) return;
    buffer.output = null;
    if (buffer.ownership === 'borrowed') return void this.all.delete(buffer);
    this.bytesInUse -= buffer.bytes;
    if (buffer.ownership === 'lent') return void this.returned.push(buffer);
    this.bytesPooled += buffer.bytes;
    buffer.lastUse = ++this.clock;
    let free = this.free.get(listOf(buffer));
    if (free === undefined) this.free.set(listOf(buffer), free = new OldestFirst());
    free.push(buffer);
  }

  /** Call it before queueing work. */
  noteWhatIsSubmitted(): void {
    if (this.user.isSubmitted()) this.submittedAt = this.clock;
  }

  /** Destroys the buffers that have been free longest, if there are too many and all work is submitted. */
  trim(): void {
    if (!this.user.isSubmitted()) return;
    this.submittedAt = this.clock;
    while (this.returned.length > 0) this.destroy(this.returned.pop() as DeviceBuffer);
    if (this.hasGrown) this.allowance.noteGrowth(this.bytesInUse);
    if (this.isShort) this.shrinkTo(0);
    this.hasGrown = this.isShort = false;
    if (this.bytesPooled <= ALWAYS_POOLED_BYTES) return;
    if (this.bytesInUse === 0 && !this.wasVacated) {
      this.wasVacated = true;
      this.idlePeriods = 0;
      this.allowance.reset(0);
    }
    const allowed = this.allowance.bytes;
    if (this.bytesPooled > allowed) this.shrinkTo(allowed * 0.75);
    if (this.timer === null) this.startPeriod();
  }

  /** There may be no more work to trim after. Every disposal comes here, so it does nothing while the timer will do. */
  trimAfterDisposal(): void {
    if (this.bytesPooled > ALWAYS_POOLED_BYTES && (this.timer === null || this.bytesInUse === 0)) this.trim();
    else if (this.returned.length > 0 && this.timer === null) this.startPeriod();
  }

  /** Empties the pool: at once, and of what queued work still needs as soon as that is submitted. */
  makeRoom(): void {
    this.noteWhatIsSubmitted();
    this.shrinkTo(0);
    this.isShort = !this.user.isSubmitted();
    this.user.onShortage();
  }

  /** Destroys every buffer. Those that tensors hold, and all that are asked for later, fail with `cause`. */
  close(cause: string): void {
    this.closedBecause = cause;
    for (const buffer of this.all) {
      buffer.failure = cause;
      this.destroy(buffer);
    }
    this.free.clear();
    this.bytesInUse = this.bytesPooled = this.returned.length = 0;
    if (this.timer !== null) clearTimeout(this.timer);
  }

  private startPeriod(): void {
    const start = this.clock;
    this.timer = setTimeout(() => {
      this.timer = null;
      // A slow frame is not idleness.
      if (this.clock !== start || !this.user.isAwaitingGpu()) this.allowance.endPeriod(this.bytesInUse);
      this.trim();
      this.idlePeriods = this.clock === start ? this.idlePeriods + 1 : 0;
      if (this.idlePeriods >= IDLE_PERIODS_AFTER_LOOP && this.bytesPooled <= ALWAYS_POOLED_BYTES) this.wasVacated = false;
      if (this.wasVacated && this.timer === null) this.startPeriod();
    }, PERIOD_MS);
    // It must not keep Node alive. A browser's timer is a number.
    (this.timer as {unref?: () => void}).unref?.();
  }

  private shrinkTo(bytes: number): void {
    for (const buffer of [...this.free.values()].flatMap(free => free.items).sort((a, b) => a.lastUse - b.lastUse)) {
      if (this.bytesPooled <= bytes || buffer.lastUse > this.submittedAt) break;
      this.bytesPooled -= buffer.bytes;
      this.destroy(buffer);
    }
    for (const free of this.free.values()) this.dropDestroyed(free);
  }

  private dropDestroyed(free: OldestFirst<DeviceBuffer>): void {
    for (const buffer of free.items.splice(0)) {
      if (this.all.has(buffer)) free.push(buffer);
    }
  }

  private fail(buffer: DeviceBuffer, cause: string): void {
    buffer.failure ??= cause;
    if (!this.all.delete(buffer)) return;
    if (buffer.references > 0) {
      this.bytesInUse -= buffer.bytes;
    } else if (buffer.ownership === 'pooled') {
      this.bytesPooled -= buffer.bytes;
      this.dropDestroyed(this.free.get(listOf(buffer)) as OldestFirst<DeviceBuffer>);
    }
    this.allowance.reset(this.bytesInUse);
  }

  private destroy(buffer: DeviceBuffer): void {
    this.all.delete(buffer);
    this.allocator.abandon(buffer);
    if (buffer.ownership !== 'borrowed') buffer.gpuBuffer.destroy();
  }

  private reuse(buffer: DeviceBuffer): DeviceBuffer {
    this.bytesPooled -= buffer.bytes;
    this.use(buffer.bytes);
    buffer.references = 1;
    buffer.verdict = null;
    return buffer;
  }

  private use(bytes: number): void {
    this.bytesInUse += bytes;
    if (this.bytesInUse > this.allowance.peak) this.allowance.peak = this.bytesInUse;
  }

  private create(size: number, ownership: Ownership): DeviceBuffer {
    if (this.closedBecause !== null) return DeviceBuffer.failed(this.closedBecause);
    const buffer = this.allocator.create(size, ownership);
    this.all.add(buffer);
    this.use(size);
    this.hasGrown = true;
    return buffer;
  }
}
