/** Tells whether the application lets other tasks run between its calls. */

/** A compile can end only between tasks. A caller that makes this many calls without yielding is not drawing frames, and can wait. */
const MAX_CALLS_WITHOUT_YIELDING = 32;
/** A loop that awaits only settled promises lets no task run either. Only a timer shows that, and a hidden tab has one a second. */
const LONGEST_TASK_MS = 2000;

export class Caller {
  private callsWithoutYielding = 0;
  private callsSinceTimer = 0;
  private timerSetAt = 0;

  /** Counts a call. */
  yields(): boolean {
    if (this.callsWithoutYielding++ === 0) queueMicrotask(() => this.callsWithoutYielding = 0);
    if (this.callsSinceTimer++ === 0) {
      this.timerSetAt = performance.now();
      setTimeout(() => this.callsSinceTimer = 0);
    }
    return this.callsWithoutYielding <= MAX_CALLS_WITHOUT_YIELDING &&
        (this.callsSinceTimer <= MAX_CALLS_WITHOUT_YIELDING || performance.now() - this.timerSetAt < LONGEST_TASK_MS);
  }
}
