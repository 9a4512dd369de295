/**
 * A decoder's cache stays on the GPU even where nobody asked for that, because transformers.js asks only with the device
 * 'webgpu'. A caller who takes it for an ordinary output never disposes it, so those that lie idle move to the host.
 */
import type {Contents} from './contents';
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
  /** Those that the last run took or made. Most callers dispose each before it would be idle. */
  private inUse = new Set<ResidentTensor>();
  /** With their storage, and the longest unused first. It holds no tensors, so that those which nobody has can be collected. */
  private readonly idle = new Map<Contents, object>();

  /** To be called after each run, with the outputs that it was fed and the caches that it made. */
  async update(fed: readonly (ResidentTensor|undefined)[], made: readonly ResidentTensor[]): Promise<void> {
    const isOurs = (tensor: ResidentTensor): boolean => this.inUse.delete(tensor) || this.idle.delete(tensor.contents as Contents);
    const inUse = new Set([...fed.filter(tensor => tensor !== undefined).filter(isOurs), ...made]);
    for (const tensor of this.inUse) {
      tensor.freeWhenCollected();
      if (tensor.contents?.isOnGpu) this.idle.set(tensor.contents, tensor.contents.storage);
    }
    this.inUse = inUse;
    // One that cannot be read is no fault of this run. Its owner's read gets the error.
    await Promise.allSettled(this.takeBeyond(MOST_IDLE_BYTES).map(contents => contents.leaveGpu()));
  }

  /** What is still in use stays valid, and is freed when it is collected. */
  forget(): void {
    for (const tensor of this.inUse) tensor.freeWhenCollected();
    this.inUse.clear();
    this.idle.clear();
  }

  private takeBeyond(mostBytes: number): Contents[] {
    const [counted, taken] = [new Set<object>(), [] as Contents[]];
    let bytes = 0;
    for (const [contents, storage] of [...this.idle].reverse()) {
      if (contents.isOnGpu) {
        bytes += Math.max(counted.has(storage) ? 0 : contents.size * 4, LEAST_BYTES);
        counted.add(storage);
        if (bytes <= mostBytes) continue;
        taken.push(contents);
      }
      this.idle.delete(contents);
    }
    return taken;
  }
}
