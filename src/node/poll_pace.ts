/**
 * Decides when a synchronous read polls Dawn. Each poll holds about 400 bytes until the event loop next turns, so a read
 * passes the time on the clock, and polls closely only from about when the last reads ended.
 */

/** A read ends late by at most this share of its wait, or by the shortest gap. */
const GAP_SHARE = 1 / 16;
/** After this many polls with no turn of the event loop, a read that takes over twice the usual time gets wider gaps. */
const FREE_POLLS = 8192;
const THRIFTY_GAP_SHARE = 1 / 3;
const SHORTEST_GAP_MS = 0.004;
const LONGEST_GAP_MS = 5;
/** Until the expected end, the time of a poll doubles from this, so that a short read among long ones stays short. */
const FIRST_EARLY_POLL_MS = 0.125;
/** A sleep overshoots by about 0.1 ms, and on Windows by up to 16 ms, so a shorter wait than this spins. */
const SLEEP_AFTER_MS = process.platform === 'win32' ? 250 : 4;

const neverSignalled = new Int32Array(new SharedArrayBuffer(4));

export class PollPace {
  /** About the shortest of the last few waits. */
  private usualMs = 0;
  private pollsThisTurn = 0;

  /** Calls `poll` until it returns true. */
  run(poll: (waitedMs: number) => boolean): void {
    const start = performance.now();
    let waitedMs = 0;
    while (!poll(waitedMs)) {
      if (this.pollsThisTurn++ === 0) setImmediate(() => this.pollsThisTurn = 0).unref();
      const due = this.nextPollAt(waitedMs);
      if (waitedMs > SLEEP_AFTER_MS) Atomics.wait(neverSignalled, 0, 0, due - waitedMs);
      do waitedMs = performance.now() - start; while (waitedMs < due);
    }
    this.usualMs = Math.min(waitedMs, this.usualMs * 1.03 + SHORTEST_GAP_MS / 4);
  }

  /** How far into a wait the poll is due that follows one at `waitedMs`. */
  private nextPollAt(waitedMs: number): number {
    const expected = this.usualMs * 0.85;
    if (waitedMs < expected) return Math.min(expected, Math.max(FIRST_EARLY_POLL_MS, waitedMs * 2), waitedMs + LONGEST_GAP_MS);
    const thriftyGap = this.pollsThisTurn > FREE_POLLS ? (waitedMs - 2 * this.usualMs) * THRIFTY_GAP_SHARE : 0;
    return waitedMs + Math.min(Math.max(waitedMs * GAP_SHARE, thriftyGap, SHORTEST_GAP_MS), LONGEST_GAP_MS);
  }
}
