/**
 * Unless a callback reads the logs, `fit` queues all its epochs without letting another task run. WebGPU then never gets to confirm
 * any work, and keeping track of what is unconfirmed costs more than the steps. So the loop is made to wait now and then.
 */
import type {Runtime} from '../../runtime/runtime';

const BATCHES_BETWEEN_WAITS = 8;

/** `history` is the callback that every `fit` and `fitDataset` makes for itself. It has no use for the ends of batches. */
export function paceFit(history: object, runtime: Runtime): void {
  if (Object.hasOwn(history, 'onBatchEnd')) return;
  let batches = 0;
  let earlierWork: Promise<void>|null = null;
  const onBatchEnd = (): Promise<void>|null => {
    if (batches++ % BATCHES_BETWEEN_WAITS !== 0) return null;
    // Waiting for earlier batches leaves the GPU busy with the latest. A failure shows when the losses are read.
    const wait = earlierWork;
    earlierWork = runtime.finished().catch(() => undefined);
    return wait;
  };
  Object.defineProperty(history, 'onBatchEnd', {value: onBatchEnd, writable: true, configurable: true});
}
