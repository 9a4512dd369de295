/**
 * A decoder's cache stays on the GPU even where nobody asked for that, because transformers.js asks only with the device
 * 'webgpu'. A caller who takes it for an ordinary output never disposes it, so those that lie idle move to the host.
 */
import type {ResidentTensor} from './resident';

const MOST_IDLE_BYTES = 2 ** 28;
/** What a tensor counts as at the least, which bounds their number. */
const LEAST_BYTES = 2 ** 14;

/** The outputs `present*` for which there is an input `past*`, as Hugging Face's and onnxruntime's exporters name them. */
export function cacheNamesAmong(inputs: readonly string[], outputs: readonly string[]): Set<string> {
  const layers = new Set(inputs.filter(name => name.startsWith('past')).map(name => name.replace(/^past(_key_values)?/, '')));
  return new Set(outputs.filter(name => name.startsWith('present') && layers.has(name.replace(/^present(_key_values)?/, ''))));
}

export class Caches {
  /** The longest unused is first. */
  private readonly held = new Set<ResidentTensor>();

  /** To be called after each run, with its feeds and the caches that it made. */
  async update(fed: readonly unknown[], made: readonly ResidentTensor[]): Promise<void> {
    const inUse = [...(fed as ResidentTensor[]).filter(tensor => this.held.delete(tensor)), ...made];
    const leaving = this.takeBeyond(MOST_IDLE_BYTES);
    for (const tensor of inUse) this.held.add(tensor);
    // One that cannot be read is no fault of this run. Its owner's read gets the error.
    await Promise.all(leaving.map(tensor => tensor.leaveGpu().catch(() => tensor.freeWhenCollected())));
  }

  /** What is still in use stays valid, and is freed when it is collected. */
  forget(): void {
    for (const tensor of this.held) tensor.freeWhenCollected();
    this.held.clear();
  }

  private takeBeyond(mostBytes: number): ResidentTensor[] {
    let bytes = 0;
    return [...this.held].reverse().filter(tensor => {
      const isOnGpu = tensor.location === 'gpu-buffer';
      if (isOnGpu) bytes += Math.max(tensor.size * 4, LEAST_BYTES);
      return (!isOnGpu || bytes > mostBytes) && this.held.delete(tensor) && isOnGpu;
    });
  }
}
