/** Keeps the host from running far ahead of the GPU. WebGPU itself queues whatever it is given. */

/** In dispatches. A transfer counts as one, and one more for every `BYTES_PER_DISPATCH`. */
export const MAX_BACKLOG = 16384;
const BYTES_PER_DISPATCH = 16384;
export const MAX_BACKLOG_BYTES = MAX_BACKLOG * BYTES_PER_DISPATCH;
const ASK_AT = MAX_BACKLOG / 4;

export class Backlog {
  private issued = 0;
  private finished = 0;
  private isAsking = false;

  /** `wait` blocks until the GPU has done all that was submitted. */
  constructor(private readonly queue: GPUQueue, private readonly wait: () => void) {}

  addDispatches(count: number): void {
    this.issued += count;
  }

  addTransfer(bytes: number): void {
    this.issued += 1 + Math.floor(bytes / BYTES_PER_DISPATCH);
  }

  clear(): void {
    this.finished = this.issued;
  }

  /** Call it after a submit. It blocks only a caller that never yields, or that the GPU cannot keep up with. */
  limit(): void {
    const {issued} = this;
    if (issued - this.finished < ASK_AT) return;
    if (issued - this.finished >= MAX_BACKLOG) {
      this.wait();
      this.clear();
    } else if (!this.isAsking) {
      this.isAsking = true;
      const done = (): void => {
        this.isAsking = false;
        this.finished = Math.max(this.finished, issued);
      };
      this.queue.onSubmittedWorkDone().then(done, done);
    }
  }
}
