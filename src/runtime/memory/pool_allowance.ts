/** Decides how many bytes of free buffers the pool may keep: a multiple of the most that was in use lately. */

export const ALWAYS_POOLED_BYTES = 16 * 2 ** 20;
const POOLED_PER_PEAK = 3;
/** "Lately" is this many periods. One ends after a time, or after so many batches of work have needed new buffers. */
const PERIODS = 3;
export const PERIOD_MS = 2000;
const GROWTHS_PER_PERIOD = 8;

export class PoolAllowance {
  /** The most in use in this period. */
  peak = 0;
  private earlierPeaks: number[] = [];
  private earlierPeak = 0;
  private growths = 0;

  get bytes(): number {
    return Math.max(ALWAYS_POOLED_BYTES, POOLED_PER_PEAK * Math.max(this.earlierPeak, this.peak));
  }

  /** Work that keeps needing new buffers has no use for the old ones. Steady work never comes here. */
  noteGrowth(bytesInUse: number): void {
    if (++this.growths >= GROWTHS_PER_PERIOD) this.endPeriod(bytesInUse);
  }

  endPeriod(bytesInUse: number): void {
    this.earlierPeaks = [this.peak, ...this.earlierPeaks].slice(0, PERIODS - 1);
    this.earlierPeak = Math.max(...this.earlierPeaks);
    this.startPeriod(bytesInUse);
  }

  reset(bytesInUse: number): void {
    this.earlierPeaks = [];
    this.earlierPeak = 0;
    this.startPeriod(bytesInUse);
  }

  private startPeriod(bytesInUse: number): void {
    this.peak = bytesInUse;
    this.growths = 0;
  }
}
