/** Work that is done between an application's calls, such as planning for other sizes. */

/** With no new call for this long, the application is idle or the GPU is busy. Either way the host has time. */
const IDLE_MS = 20;
/** A chore that outlasts the GPU's work delays its result. One that can wait does so for this long after a call. */
const REST_MS = 300;
/** A wait for a result counts as idle time after this many times the longest chore. A chore then adds at most a third to it. */
const WAITS_PER_CHORE = 3;

export type Urgency = 'next'|'when idle';

export class Chores {
  /** By owner, in the order in which they came. */
  private readonly waiting: Record<Urgency, Map<object, () => void>> = {'next': new Map(), 'when idle': new Map()};
  private readonly timers: Partial<Record<Urgency, ReturnType<typeof setTimeout>>> = {};
  private readonly unhurried = new WeakSet<object>();
  private wasCalled = false;
  private lastCallAt = -Infinity;
  private longestMs = 0;

  /** `perform` runs a chore, unless its owner cannot do any just then. `isAwaited` tells whether a result may arrive at any moment. */
  constructor(private readonly perform: (chore: () => void) => void, private readonly isAwaited = (): boolean => false) {}

  /** Runs work that takes about as long as a chore, and so tells how long the first will. */
  timing<Result>(work: () => Result): Result {
    const start = performance.now();
    const result = work();
    this.longestMs = Math.max(this.longestMs, performance.now() - start);
    return result;
  }

  noteCall(): void {
    this.wasCalled = true;
    this.lastCallAt = performance.now();
  }

  /** It replaces the owner's earlier one. */
  add(owner: object, urgency: Urgency, chore: () => void): void {
    this.waiting[urgency].set(owner, chore);
    this.schedule(urgency);
  }

  /** For what no call is likely to need soon. */
  addUnhurried(chore: () => void): void {
    this.unhurried.add(chore);
    this.add(chore, 'when idle', chore);
  }

  /** Before any other task, but outside the caller's scopes. */
  doSoon(chore: () => void): void {
    queueMicrotask(() => this.perform(chore));
  }

  remove(owner: object): void {
    for (const chores of Object.values(this.waiting)) chores.delete(owner);
  }

  clear(): void {
    for (const chores of Object.values(this.waiting)) chores.clear();
  }

  /** Returns false if there was none. */
  doFirst(urgency: Urgency, isAtRest = true): boolean {
    for (const [owner, chore] of this.waiting[urgency]) {
      if (!isAtRest && this.unhurried.has(owner)) continue;
      this.waiting[urgency].delete(owner);
      this.timing(() => this.perform(chore));
      return true;
    }
    return false;
  }

  private schedule(urgency: Urgency): void {
    if (this.timers[urgency] !== undefined || this.waiting[urgency].size === 0) return;
    if (urgency === 'when idle') this.wasCalled = false;
    const timer = this.timers[urgency] = setTimeout(() => {
      this.timers[urgency] = undefined;
      const sinceCall = performance.now() - this.lastCallAt;
      const isIdle = !this.wasCalled && (!this.isAwaited() || sinceCall >= WAITS_PER_CHORE * this.longestMs);
      if (urgency === 'next' || isIdle) this.doFirst(urgency, sinceCall >= REST_MS);
      this.schedule(urgency);
    }, urgency === 'next' ? 0 : IDLE_MS);
    // It must not keep Node alive. A browser's timer is a number.
    (timer as {unref?: () => void}).unref?.();
  }
}
