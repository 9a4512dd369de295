/** What "lately" means to the pool, and the most that was in use in that time. */

/** "Lately" is this many periods. One ends after a time, or after so many batches of work have found no buffer that fits them. */
const PERIODS = 3;
export const PERIOD_MS = 2000;
const MISFITS_PER_PERIOD = 100;

export class RecentUse {
  period = 0;
  private peakOfPeriod = 0;
  private earlierPeaks: number[] = [];
  private misfits = 0;

  get peak(): number {
    return Math.max(this.peakOfPeriod, ...this.earlierPeaks);
  }

  includes(period: number): boolean {
    return period > this.period - PERIODS;
  }

  noteUse(bytesInUse: number): void {
    if (bytesInUse > this.peakOfPeriod) this.peakOfPeriod = bytesInUse;
  }

  /** A loop that never yields lets no timer run. Steady work never comes here. */
  noteMisfit(bytesInUse: number): void {
    if (++this.misfits >= MISFITS_PER_PERIOD) this.endPeriod(bytesInUse);
  }

  endPeriod(bytesInUse: number): void {
    this.earlierPeaks = [this.peakOfPeriod, ...this.earlierPeaks].slice(0, PERIODS - 1);
    this.peakOfPeriod = bytesInUse;
    this.misfits = 0;
    this.period++;
  }

  /** Nothing that happened so far counts as recent. */
  forget(bytesInUse: number): void {
    for (let i = 0; i <= PERIODS; i++) this.endPeriod(bytesInUse);
  }
}
