/** The variants that were measured to be fastest on this adapter. Anything else runs its default. */

/** One op at one shape, and the ways to run it. */
export interface Tunable<Config> {
  /** Names the op and its shape. It is stored in users' files. */
  key(): string;
  /** All that are valid on this device, the default first. */
  candidates(): readonly Config[];
}

/** It is stored in users' files, and only ever compared. */
export function nameOf(config: unknown): string {
  return JSON.stringify(config);
}

export interface Chooser {
  /** Null for the default. */
  winnerFor<Config>(tunable: Tunable<Config>): Config|null;
}

export class Choices implements Chooser {
  /** Rises with each change, which outdates every plan. */
  version = 0;
  /** Candidate names by key. */
  readonly winners = new Map<string, string>();
  /** The winners that were found among the candidates, which are slow to list; null where one was not. */
  private readonly resolved = new Map<string, unknown>();

  set(key: string, name: string): void {
    this.winners.set(key, name);
    this.resolved.delete(key);
    this.version++;
  }

  /** A winner that is no candidate here, as after an edit of the file, counts as none. */
  winnerFor<Config>(tunable: Tunable<Config>): Config|null {
    if (this.winners.size === 0) return null;
    const key = tunable.key();
    const name = this.winners.get(key);
    if (name === undefined) return null;
    if (!this.resolved.has(key)) this.resolved.set(key, tunable.candidates().find(config => nameOf(config) === name) ?? null);
    return this.resolved.get(key) as Config|null;
  }
}
