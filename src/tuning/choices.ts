/** The variants that were measured to be fastest on this adapter. Anything else runs its default. */

/** One op at one shape, and the ways to run it. */
export interface Tunable<Config> {
  /** Names the op and its shape. It is stored in users' files. */
  key(): string;
  /** The same for all sizes near its own. Missing where timing it on arbitrary data would mislead, so that it is not tuned unasked. */
  classKey?(): string;
  /** What else its candidates depend on, where files have one key for all of that. */
  readonly traits?: string;
  /** All that are valid on this device, the default first. */
  candidates(): readonly Config[];
}

/** It is stored in users' files, and only ever compared. */
export function nameOf(config: unknown): string {
  return JSON.stringify(config);
}

/** In a class key, for a size that may change from call to call. */
export function near(size: number): string {
  return `~${2 ** Math.round(Math.log2(size))}`;
}

const DEFAULT_NAME = 'default';
const MOST_RESOLVED = 4096;

export interface Chooser {
  /** Null for the default. */
  winnerFor<Config>(tunable: Tunable<Config>): Config|null;
  /** The class keys for which a faster variant than the default has been found in the background. */
  readonly improved: ReadonlySet<string>;
  /** In a trial, the key of what is timed. */
  readonly timedKey?: string;
}

/** For a trial. It takes this variant for everything. */
export function insistingOn(timed: Tunable<unknown>, config: unknown): Chooser {
  return {winnerFor: <Config>() => config as Config, improved: new Set(), timedKey: timed.key()};
}

export class Choices implements Chooser {
  /** Rises with each `set`, which outdates every plan. */
  version = 0;
  /** Candidate names by key. */
  readonly winners = new Map<string, string>();
  /** The winners that were found among the candidates, which are slow to list; null where one was not. */
  private readonly resolved = new Map<string, unknown>();
  readonly improved = new Set<string>();

  set(key: string, name: string): void {
    this.winners.set(key, name);
    this.resolved.clear();
    this.version++;
  }

  /** Ends the tuning of a class. Plans go on as they are, until their owners have better ones ready. Null stands for the default. */
  settle(classKey: string, name: string|null): void {
    // It was imported meanwhile.
    if (this.winners.has(classKey)) return;
    this.winners.set(classKey, name ?? DEFAULT_NAME);
    if (name !== null) this.improved.add(classKey);
  }

  /** Whether a plan that was made for these ops would be faster if it were made again. */
  outdates(ops: readonly {readonly key: string, readonly wasImproved: boolean}[]): boolean {
    return this.improved.size > 0 && ops.some(({key, wasImproved}) => !wasImproved && this.improved.has(key));
  }

  /** A winner that is no candidate here, as after an edit of the file, counts as none. */
  winnerFor<Config>(tunable: Tunable<Config>): Config|null {
    const {winners, resolved} = this;
    if (winners.size === 0) return null;
    const key = tunable.key();
    const name = winners.get(key) ?? winners.get(tunable.classKey?.() ?? key) ?? DEFAULT_NAME;
    if (name === DEFAULT_NAME) return null;
    if (resolved.size === MOST_RESOLVED) resolved.clear();
    const whole = key + (tunable.traits ?? '');
    if (!resolved.has(whole)) resolved.set(whole, tunable.candidates().find(config => nameOf(config) === name) ?? null);
    return resolved.get(whole) as Config|null;
  }
}
