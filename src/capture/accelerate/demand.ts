/**
 * Which calls are worth recording. A recording costs about one more call and some shaders, so a kind of call must come
 * back first. The more recordings have not paid for themselves, the more often it must before it is recorded again.
 */

/** Of one kind of call. */
export interface CallStats {
  /** Since it was last recorded. */
  calls: number;
  wasRecorded: boolean;
  /** How many results its last call left on the host. */
  hostResults: number;
  /** Why it cannot be recorded. */
  refusal: string|null;
}

/** Enough for the lengths of sentences and paragraphs. */
export const MOST_KINDS = 256;
/** Sequences of mixed lengths each come back too seldom to pay soon, but they keep coming. */
const CALLS_BEFORE_FIRST_RECORDING = 2;
/** This many recordings are made before any has paid. Each further one that has not paid doubles the calls that the next needs. */
const CREDIT = 4;
const MAX_DOUBLINGS = 8;
const REPLAYS_THAT_PAY = 16;

export class Demand {
  /** The most recent comes last. */
  private readonly statsByKind = new Map<string, CallStats>();
  private debt = 0;

  find(key: string): CallStats|undefined {
    return this.statsByKind.get(key);
  }

  count(key: string): CallStats {
    const {statsByKind} = this;
    const stats = statsByKind.get(key) ?? {calls: 0, wasRecorded: false, hostResults: 0, refusal: null};
    stats.calls++;
    statsByKind.delete(key);
    statsByKind.set(key, stats);
    if (statsByKind.size > MOST_KINDS) statsByKind.delete(statsByKind.keys().next().value as string);
    return stats;
  }

  justifiesRecording({calls, wasRecorded, refusal}: CallStats): boolean {
    const needed = 2 ** Math.max(0, this.debt + 1 - CREDIT);
    return refusal === null && calls >= (wasRecorded ? needed : Math.min(needed, CALLS_BEFORE_FIRST_RECORDING));
  }

  spend(stats: CallStats): void {
    stats.calls = 0;
    stats.wasRecorded = true;
    this.debt = Math.min(this.debt + 1, CREDIT - 1 + MAX_DOUBLINGS);
  }

  /** Takes the count of one recording's replays so far. */
  repay(replays: number): void {
    if (replays === REPLAYS_THAT_PAY) this.debt >>= 1;
  }
}
