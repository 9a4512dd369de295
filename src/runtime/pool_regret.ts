/** Lets the pool keep more once it has dropped buffers that were then needed again, as in a loop with long pauses. */
import type {DeviceBuffer} from './device_buffer';

/** Of the pool's timer. A longer pause is not part of a loop. */
const MAX_PERIODS = 15;
const SPARE_PERIODS = 3;
const MAX_DROPPED = 4096;

export class PoolRegret {
  /** On top of the allowance. */
  bytes = 0;
  /** For how many periods those bytes may lie unused. */
  private patience = 0;
  /** The pool's clock at the end of each recent period, newest first. */
  private periodEnds: number[] = [];
  /** By the size asked for, not its class: work whose sizes never repeat also meets each class many times. */
  private readonly dropped = new Map<number, {count: number, lastUse: number}>();

  get needsTimer(): boolean {
    return this.bytes > 0 || this.dropped.size > 0;
  }

  noteDropped({bytesAsked, lastUse}: DeviceBuffer): void {
    if (this.dropped.size === MAX_DROPPED) this.dropped.clear();
    this.dropped.set(bytesAsked, {count: (this.dropped.get(bytesAsked)?.count ?? 0) + 1, lastUse});
  }

  noteCreated({bytesAsked, bytes}: DeviceBuffer): void {
    const earlier = this.dropped.get(bytesAsked);
    if (earlier === undefined) return;
    if (--earlier.count === 0) this.dropped.delete(bytesAsked);
    this.bytes += bytes;
    this.patience = Math.min(Math.max(this.patience, this.periodsSince(earlier.lastUse) + SPARE_PERIODS), MAX_PERIODS);
  }

  endPeriod(clock: number, bytesInUse: number, free: readonly DeviceBuffer[]): void {
    this.periodEnds = [clock, ...this.periodEnds].slice(0, MAX_PERIODS);
    for (const [bytesAsked, {lastUse}] of this.dropped) {
      if (this.periodsSince(lastUse) === MAX_PERIODS) this.dropped.delete(bytesAsked);
    }
    const isRecent = (lastUse: number): boolean => this.periodsSince(lastUse) < this.patience;
    // A period may end in mid-frame, when the loop's buffers are in use.
    const needed = isRecent(clock) ? free.reduce((sum, {bytes, lastUse}) => isRecent(lastUse) ? sum + bytes : sum, bytesInUse) : 0;
    this.bytes = Math.min(this.bytes, needed);
    if (this.bytes === 0) this.patience = 0;
  }

  reset(): void {
    this.bytes = this.patience = 0;
    this.dropped.clear();
  }

  private periodsSince(clock: number): number {
    const index = this.periodEnds.findIndex(end => end < clock);
    return index < 0 ? this.periodEnds.length : index;
  }
}
