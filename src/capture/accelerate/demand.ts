/**
 * Which calls are worth recording. A recording costs about one more call and some shaders, so a kind of call must come
 * back first. The more recordings have not paid for themselves, the more often it must before it is recorded again.
 */

export interface Sighting {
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
/** Texts of mixed lengths each come back too seldom to pay soon, but they keep coming. */
const CALLS_BEFORE_FIRST_RECORDING = 2;
/** This many recordings are made on trust. Each further one that has not paid doubles the calls that the next needs. */
const CREDIT = 4;
const MAX_DOUBLINGS = 8;
const REPLAYS_THAT_PAY = 16;

export class Demand {
  /** The most recent comes last. */
  private readonly sightings = new Map<string, Sighting>();
  private debt = 0;

  find(key: string): Sighting|undefined {
    return this.sightings.get(key);
  }

  count(key: string): Sighting {
    const {sightings} = this;
    const sighting = sightings.get(key) ?? {calls: 0, wasRecorded: false, hostResults: 0, refusal: null};
    sighting.calls++;
    sightings.delete(key);
    sightings.set(key, sighting);
    if (sightings.size > MOST_KINDS) sightings.delete(sightings.keys().next().value as string);
    return sighting;
  }

  justifiesRecording({calls, wasRecorded, refusal}: Sighting): boolean {
    const needed = 2 ** Math.max(0, this.debt + 1 - CREDIT);
    return refusal === null && calls >= (wasRecorded ? needed : Math.min(needed, CALLS_BEFORE_FIRST_RECORDING));
  }

  spend(sighting: Sighting): void {
    sighting.calls = 0;
    sighting.wasRecorded = true;
    this.debt = Math.min(this.debt + 1, CREDIT - 1 + MAX_DOUBLINGS);
  }

  /** Takes the count of one recording's replays so far. */
  repay(replays: number): void {
    if (replays === REPLAYS_THAT_PAY) this.debt >>= 1;
  }
}
