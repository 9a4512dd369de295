/** The command encoder that is open, so that a plan and the reads after it share one submit. */
export class Commands {
  submits = 0;
  private open: GPUCommandEncoder|null = null;

  constructor(private readonly device: GPUDevice) {}

  get encoder(): GPUCommandEncoder {
    return this.open ??= this.device.createCommandEncoder();
  }

  /** Call it before any write through the queue, which would overtake what is still being encoded. */
  submit(): void {
    if (this.open === null) return;
    const commands = this.open.finish();
    this.open = null;
    this.device.queue.submit([commands]);
    this.submits++;
  }
}
