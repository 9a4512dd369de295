/** The progress of one `create`. It never goes back, though the fallback may start over, and is 1 only once there is a session. */
export class Progress {
  private reported = -1;
  private hasEnded = false;

  constructor(private readonly onProgress: ((fraction: number) => void)|undefined) {}

  readonly report = (fraction: number): void => {
    if (!this.hasEnded && fraction > this.reported && fraction < 1) this.onProgress?.(this.reported = fraction);
  };

  complete(): void {
    this.onProgress?.(1);
  }

  /** Downloads that are still under way then report no more. */
  end(): void {
    this.hasEnded = true;
  }
}
