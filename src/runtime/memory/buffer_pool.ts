/** Storage buffers. A request takes the smallest free one that suits it, and a new one replaces smaller ones. */
import {floorPowerOfTwo, roundUp} from '../../arithmetic';
import {Allocator} from './allocator';
import {DeviceBuffer, type Ownership} from './device_buffer';
import {LARGE_BYTES} from './layout';
import {OldestFirst} from './oldest_first';
import {PERIOD_MS, RecentUse} from './recent_use';

const SMALLEST_CLASS = 256;
const CLASSES_PER_DOUBLING = 8;
/** A shorter pause may be one between a loop's rounds. */
const IDLE_PERIODS_AFTER_LOOP = 2;

function sizeClass(bytes: number): number {
  return bytes <= SMALLEST_CLASS ? SMALLEST_CLASS :
                                   roundUp(bytes, Math.max(floorPowerOfTwo(bytes) / CLASSES_PER_DOUBLING, SMALLEST_CLASS));
}

/** Free buffers up to this much in all are kept however long they go unused. */
const ALWAYS_POOLED_BYTES = 4 * 2 ** 20;
/** More than this is given back as soon as no tensor is left. */
const MOST_POOLED_WHEN_VACANT = 16 * 2 ** 20;
/** Beyond this share of the most that was in use lately, a new buffer replaces smaller ones that are free. */
const MOST_ALLOCATED_PER_PEAK = 1.125;
const LEAST_REPLACED_BYTES = 256 * 2 ** 10;
/** A tensor may keep its buffer for good, so all tensors together may have only so much more than they need. */
const LEAST_SPARE_BYTES = 16 * 2 ** 20;
const SPARE_PER_PEAK = 0.25;
const MOST_BYTES_PER_BYTE_NEEDED = 256;
const MOST_SCRATCH_PER_TENSOR = 1.25;
/** Work that fills less of a large buffer is no reason to keep it. */
const LEAST_FILLED = 1 / 4;

/** Names the list that it joins when it is free. */
function listOf({bytes, isScratch}: DeviceBuffer): number {
  return isScratch ? -bytes : bytes;
}

/** What the pool needs to know of the work that uses its buffers. */
export interface PoolUser {
  /** Whether all work is submitted. Until then a free buffer may still be needed. */
  isSubmitted(): boolean;
  isAwaitingGpu(): boolean;
  /** Frees what others hold for reuse. */
  freeStaging(): void;
}

export class BufferPool {
  bytesInUse = 0;
  bytesPooled = 0;
  /** Set while the tensors that are made will last, as a model's weights do. They then get buffers of their own size. */
  holdsLastingTensors = false;
  readonly allocator: Allocator;
  private readonly recent = new RecentUse();
  /** What the buffers in use have beyond their tensors' size classes. */
  private bytesSpare = 0;
  /** Counts releases. No unsubmitted work uses a buffer that has been free since `submittedAt`. */
  private clock = 0;
  private submittedAt = 0;
  private workStartedAt = 0;
  private readonly all = new Set<DeviceBuffer>();
  private readonly returned: DeviceBuffer[] = [];
  /** Given up, and still counted as pooled until the work that uses them is submitted. */
  private readonly replaced: DeviceBuffer[] = [];
  /** By `listOf`. Taking the oldest gives a repeated frame the same buffers, and so its bind groups. */
  private readonly free = new Map<number, OldestFirst<DeviceBuffer>>();
  private hasMisfit = false;
  private isShort = false;
  /** A loop that disposes everything in each round should lose its buffers only once. */
  private wasVacated = false;
  private idlePeriods = 0;
  private trimmedIn = 0;
  private timer: ReturnType<typeof setTimeout>|null = null;
  private closedBecause: string|null = null;

  constructor(device: GPUDevice, readonly maxBytes: number, private readonly user: PoolUser) {
    this.allocator = new Allocator(device, {onShortage: () => this.makeRoom(), onFailure: (buffer, cause) => this.fail(buffer, cause)});
  }

  /** Of lent buffers whose tensors are gone. They last until the next trim, as the application may be about to submit a use. */
  get bytesReturned(): number {
    return this.returned.reduce((sum, buffer) => buffer.failure === null ? sum + buffer.bytes : sum, 0);
  }

  /** Queued work may still use a free buffer, but never a new one. A buffer that will be kept for long `isExact`, and has no class. */
  acquire(bytes: number, mustBeNew = false, isExact = this.holdsLastingTensors): DeviceBuffer {
    const size = this.sizeFor(bytes, isExact);
    const buffer = mustBeNew ? null : isExact ? this.take(this.free.get(size), size, false) : this.takeForTensor(bytes);
    return buffer ?? this.create(size, 'pooled');
  }

  /** Small tensors and small scratch never take each other's buffers, so that bind groups last. */
  takeForTensor(bytes: number): DeviceBuffer|null {
    const size = this.sizeFor(bytes, false);
    const same = this.take(this.free.get(size), size, false);
    if (same !== null) return same;
    // In a training step, a tensor that took a far larger buffer would leave a later one to allocate that again.
    const spare = Math.max(LEAST_SPARE_BYTES - this.bytesSpare, Math.min(this.recent.peak * SPARE_PER_PEAK - this.bytesSpare, size));
    const largest = Math.min(size + spare, size * MOST_BYTES_PER_BYTE_NEEDED);
    const largestScratch = bytes < LARGE_BYTES ? 0 : bytes * MOST_SCRATCH_PER_TENSOR;
    const buffer = this.take(this.smallestFree(bytes, largestScratch, true) ?? this.smallestFree(bytes, largest, false), bytes, false);
    if (buffer !== null) this.bytesSpare += buffer.spareBytes = Math.max(buffer.bytes - size, 0);
    return buffer;
  }

  /** Scratch is given back when its plan ends, so it may have a far larger buffer than it needs. */
  takeForScratch(bytes: number, largest: number): DeviceBuffer|null {
    const free = this.smallestFree(bytes, largest, true) ?? (bytes < LARGE_BYTES ? undefined : this.smallestFree(bytes, largest, false));
    return this.take(free, bytes, true);
  }

  /** Takes this very buffer as scratch, if it is free and has `bytes`. */
  reclaim(buffer: DeviceBuffer, bytes: number): boolean {
    if (buffer.bytes < bytes || this.free.get(listOf(buffer))?.remove(buffer) !== true) return false;
    this.reuse(buffer, bytes, true);
    return true;
  }

  createScratch(bytes: number): DeviceBuffer {
    const buffer = this.create(this.sizeFor(bytes, true), 'pooled');
    buffer.isScratch = true;
    return buffer;
  }

  /** A reference to a buffer whose contents do not matter. One that is in use costs no memory. */
  anyToRead(bytes: number): DeviceBuffer {
    const live = [...this.all].find(buffer => buffer.references > 0 && buffer.bytes >= bytes && buffer.isSound && !buffer.hasFailed);
    if (live === undefined) return this.takeForScratch(bytes, Infinity) ?? this.createScratch(bytes);
    live.references++;
    return live;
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
    this.endUse(buffer);
    if (buffer.ownership === 'lent') return void this.returned.push(buffer);
    this.bytesPooled += buffer.bytes;
    buffer.lastUse = ++this.clock;
    if (buffer.isFilled) buffer.lastFilled = this.recent.period;
    let free = this.free.get(listOf(buffer));
    if (free === undefined) this.free.set(listOf(buffer), free = new OldestFirst());
    free.push(buffer);
  }

  /** Call it before queueing work. */
  noteWhatIsSubmitted(): void {
    this.workStartedAt = this.clock;
    if (this.user.isSubmitted()) this.submittedAt = this.clock;
  }

  /** Destroys the free buffers that no work has filled lately, if all work is submitted. */
  trim(): void {
    if (!this.user.isSubmitted()) return;
    const {recent} = this;
    this.submittedAt = this.workStartedAt = this.clock;
    while (this.returned.length > 0) this.destroy(this.returned.pop() as DeviceBuffer);
    while (this.replaced.length > 0) this.destroyPooled(this.replaced.pop() as DeviceBuffer);
    if (this.hasMisfit) recent.noteMisfit(this.bytesInUse);
    if (this.isShort) this.giveUpFree(() => true);
    this.hasMisfit = this.isShort = false;
    if (this.bytesPooled <= ALWAYS_POOLED_BYTES) return;
    if (this.bytesInUse === 0 && !this.wasVacated && this.bytesPooled > MOST_POOLED_WHEN_VACANT) {
      this.wasVacated = true;
      this.idlePeriods = 0;
      recent.forget(0);
    }
    if (this.trimmedIn !== recent.period) {
      this.trimmedIn = recent.period;
      this.giveUpFree(buffer => !recent.includes(buffer.lastFilled) && this.bytesPooled > ALWAYS_POOLED_BYTES);
    }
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
    this.giveUpFree(() => true);
    this.isShort = !this.user.isSubmitted();
    this.user.freeStaging();
  }

  /** Destroys every buffer. Those that tensors hold, and all that are asked for later, fail with `cause`. */
  close(cause: string): void {
    this.closedBecause = cause;
    for (const buffer of this.all) {
      buffer.failure = cause;
      this.destroy(buffer);
    }
    this.free.clear();
    this.bytesInUse = this.bytesPooled = this.bytesSpare = this.returned.length = this.replaced.length = 0;
    if (this.timer !== null) clearTimeout(this.timer);
  }

  private startPeriod(): void {
    const start = this.clock;
    this.timer = setTimeout(() => {
      this.timer = null;
      // A slow frame is not idleness.
      if (this.clock !== start || !this.user.isAwaitingGpu()) this.recent.endPeriod(this.bytesInUse);
      this.trim();
      this.idlePeriods = this.clock === start ? this.idlePeriods + 1 : 0;
      if (this.idlePeriods >= IDLE_PERIODS_AFTER_LOOP && this.bytesPooled <= ALWAYS_POOLED_BYTES) {
        this.wasVacated = false;
        this.user.freeStaging();
      }
      if (this.wasVacated && this.timer === null) this.startPeriod();
    }, PERIOD_MS);
    // It must not keep Node alive. A browser's timer is a number.
    (this.timer as {unref?: () => void}).unref?.();
  }

  private sizeFor(bytes: number, isExact: boolean): number {
    const size = isExact ? roundUp(bytes, SMALLEST_CLASS) : sizeClass(bytes);
    // A driver may not manage a buffer of the very size that it states as its limit, so none is rounded up to that.
    return size >= this.maxBytes ? roundUp(bytes, 16) : size;
  }

  private smallestFree(least: number, most: number, isScratch: boolean): OldestFirst<DeviceBuffer>|undefined {
    let best: OldestFirst<DeviceBuffer>|undefined;
    let largest = most;
    for (const [list, free] of this.free) {
      const size = isScratch ? -list : list;
      if (size > 0 && size >= least && size <= largest && free.items.length > 0) [best, largest] = [free, size];
    }
    return best;
  }

  /** Asks of each that the present work has not used, the largest first. */
  private giveUpFree(isUnwanted: (buffer: DeviceBuffer) => boolean): void {
    for (const buffer of [...this.free.values()].flatMap(free => free.items).sort((a, b) => b.bytes - a.bytes)) {
      if (buffer.lastUse > this.workStartedAt || !isUnwanted(buffer)) continue;
      this.free.get(listOf(buffer))?.remove(buffer);
      if (buffer.lastUse > this.submittedAt) this.replaced.push(buffer);
      else this.destroyPooled(buffer);
    }
    for (const [list, free] of this.free) {
      if (free.items.length === 0) this.free.delete(list);
    }
  }

  private fail(buffer: DeviceBuffer, cause: string): void {
    buffer.failure ??= cause;
    if (!this.all.delete(buffer)) return;
    if (buffer.references > 0) {
      this.endUse(buffer);
    } else if (buffer.ownership === 'pooled') {
      this.bytesPooled -= buffer.bytes;
      this.free.get(listOf(buffer))?.remove(buffer);
    }
    this.recent.forget(this.bytesInUse);
  }

  private destroy(buffer: DeviceBuffer): void {
    this.all.delete(buffer);
    this.allocator.abandon(buffer);
    if (buffer.ownership !== 'borrowed') buffer.gpuBuffer.destroy();
  }

  private destroyPooled(buffer: DeviceBuffer): void {
    if (buffer.failure === null) this.bytesPooled -= buffer.bytes;
    this.destroy(buffer);
  }

  private take(free: OldestFirst<DeviceBuffer>|undefined, bytes: number, isScratch: boolean): DeviceBuffer|null {
    const buffer = free?.pop();
    return buffer === undefined ? null : this.reuse(buffer, bytes, isScratch);
  }

  private reuse(buffer: DeviceBuffer, bytes: number, isScratch: boolean): DeviceBuffer {
    this.bytesPooled -= buffer.bytes;
    this.recent.noteUse(this.bytesInUse += buffer.bytes);
    buffer.references = 1;
    buffer.verdict = null;
    buffer.isScratch = isScratch;
    buffer.isFilled = buffer.bytes <= ALWAYS_POOLED_BYTES || bytes >= buffer.bytes * LEAST_FILLED;
    this.hasMisfit ||= !buffer.isFilled;
    return buffer;
  }

  private endUse(buffer: DeviceBuffer): void {
    this.bytesInUse -= buffer.bytes;
    this.bytesSpare -= buffer.spareBytes;
    buffer.spareBytes = 0;
  }

  private create(size: number, ownership: Ownership): DeviceBuffer {
    if (this.closedBecause !== null) return DeviceBuffer.failed(this.closedBecause);
    this.recent.noteUse(this.bytesInUse += size);
    const kept = this.replaced.reduce((bytes, buffer) => bytes - buffer.bytes, this.bytesInUse + this.bytesPooled);
    let excess = kept - this.recent.peak * MOST_ALLOCATED_PER_PEAK - LARGE_BYTES;
    // Larger ones stay, so that a repeated frame comes to have all that it needs.
    if (excess > 0 && size > LEAST_REPLACED_BYTES) {
      this.giveUpFree(({bytes}) => bytes < size && bytes >= LEAST_REPLACED_BYTES && (excess -= bytes) > -bytes);
    }
    const buffer = this.allocator.create(size, ownership);
    this.all.add(buffer);
    this.hasMisfit = true;
    return buffer;
  }
}
