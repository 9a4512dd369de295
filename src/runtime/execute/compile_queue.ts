/** Starts the compiles that nobody waits for: a few at a time, and none while somebody waits for another. */

/** Drivers compile on the CPU, whose other cores the page needs. */
const MOST_IN_BACKGROUND = Math.max(2, Math.floor((globalThis.navigator?.hardwareConcurrency ?? 0) / 2));

export class CompileQueue {
  /**
   * Where a running compile keeps the process alive, they go in waves, and this gets the function that starts the next. A script
   * that is done can end between two.
   */
  betweenWaves: ((startNext: () => void) => void)|null = null;
  private readonly waiting = new Set<() => Promise<void>>();
  private readonly awaited = new Set<Promise<void>>();
  private inBackground = 0;

  get hasRunning(): boolean {
    return this.running !== null;
  }

  get running(): 'awaited'|'in background'|null {
    return this.awaited.size > 0 ? 'awaited' : this.inBackground > 0 ? 'in background' : null;
  }

  /** For a compile that somebody waits for. It must not reject. */
  noteAwaited(compile: Promise<void>): void {
    if (this.awaited.size === this.awaited.add(compile).size) return;
    void compile.then(() => {
      this.awaited.delete(compile);
      this.goOn();
    });
  }

  /** A function that is added twice keeps its place. */
  add(start: () => Promise<void>): void {
    // The call that asks may yet need other shaders.
    if (this.waiting.size === 0) queueMicrotask(() => queueMicrotask(() => this.startMore()));
    this.waiting.add(start);
  }

  clear(): void {
    this.waiting.clear();
  }

  private goOn(): void {
    if (this.betweenWaves === null) this.startMore();
    else if (!this.hasRunning && this.waiting.size > 0) this.betweenWaves(() => this.startMore());
  }

  private startMore(): void {
    if (this.betweenWaves !== null && this.hasRunning) return;
    for (const start of this.waiting) {
      if (this.awaited.size > 0 || this.inBackground >= MOST_IN_BACKGROUND) return;
      this.waiting.delete(start);
      this.inBackground++;
      void start().then(() => {
        this.inBackground--;
        this.goOn();
      });
    }
  }
}
