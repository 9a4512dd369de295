/** Tells whether the application lets other tasks run between its calls. */

/** A compile can end only between tasks. A caller that makes this many calls without yielding is not drawing frames, and can wait. */
const MAX_CALLS_WITHOUT_YIELDING = 32;

export class Caller {
  private callsWithoutYielding = 0;

  /** Counts a call. */
  yields(): boolean {
    if (this.callsWithoutYielding++ === 0) queueMicrotask(() => this.callsWithoutYielding = 0);
    return this.callsWithoutYielding <= MAX_CALLS_WITHOUT_YIELDING;
  }
}
