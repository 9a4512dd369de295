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
/** A caller with this many kinds is taken to bring texts of mixed lengths, and not a few fixed shapes. */
const MANY_KINDS = 16;
/** Recordings that may never be used again hold constants too, such as the taps of a resize. */
const MOST_BYTES_ON_TRUST = 16 * 2 ** 20;

export class Demand {
  /** The most recent comes last. */
  private readonly sightings = new Map<string, Sighting>();
  private debt = 0;
  private bytesOnTrust = 0;
  private recordsWhatReturns = false;

  /** Kinds are many, but all remembered, and one came back and could be recorded. Then each is likely to come again. */
  get expectsAllBack(): boolean {
    const kinds = this.sightings.size;
    return this.recordsWhatReturns && kinds >= MANY_KINDS && kinds < MOST_KINDS && this.bytesOnTrust < MOST_BYTES_ON_TRUST;
  }

  /** Takes the bytes that only a call's new recording holds, or null if it was refused or could not stand in for a first run. */
  noteRecording(bytes: number|null, isOnTrust: boolean): void {
    this.recordsWhatReturns = bytes !== null;
    if (isOnTrust) this.bytesOnTrust += bytes ?? 0;
  }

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
