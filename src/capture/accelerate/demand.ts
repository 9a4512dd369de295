/**
 * Which calls are worth recording. A recording costs about one more call and some shaders, so a kind of call must come
 * back first, and the more recordings have not paid for themselves, the more often it must.
 */

export interface Sighting {
  /** Since it was last recorded. */
  calls: number;
  /** How many results its last call left on the host. */
  hostResults: number;
  /** Why it cannot be recorded. */
  refusal: string|null;
}

const MAX_SIGHTINGS = 256;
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
    const sighting = sightings.get(key) ?? {calls: 0, hostResults: 0, refusal: null};
    sighting.calls++;
    sightings.delete(key);
    sightings.set(key, sighting);
    if (sightings.size > MAX_SIGHTINGS) sightings.delete(sightings.keys().next().value as string);
    return sighting;
  }

  justifiesRecording({calls, refusal}: Sighting): boolean {
    return refusal === null && calls >= 2 ** Math.max(0, this.debt + 1 - CREDIT);
  }

  spend(sighting: Sighting): void {
    sighting.calls = 0;
    this.debt = Math.min(this.debt + 1, CREDIT - 1 + MAX_DOUBLINGS);
  }

  /** Takes the count of one recording's replays so far. */
  repay(replays: number): void {
    if (replays === REPLAYS_THAT_PAY) this.debt >>= 1;
  }
}
