/** Learns by waiting for the GPU what the event loop would have told later: which allocations and checks have failed. */
import type {Allocator} from './allocator';
import {type CheckBoard, FLAG_BYTES} from './checks';
import type {ReadBack} from './read_back';

export function settleAllocations(allocator: Allocator, readBack: ReadBack): void {
  // A copy of nothing is still dropped if its source is invalid.
  allocator.settleNow(
      buffers => readBack.tryReadSync(buffers.map(({gpuBuffer}) => ({source: gpuBuffer, offset: 0, bytes: 0})), false) !== null);
}

export function settleChecks(board: CheckBoard, readBack: ReadBack): void {
  board.settle(readBack.readSync([{source: board.flags, offset: 0, bytes: FLAG_BYTES}], true)[0]);
}

/** Returns once all that was submitted is done, or the GPU fails to answer. */
export function waitForGpu(allocator: Allocator, board: CheckBoard, readBack: ReadBack): void {
  try {
    settleAllocations(allocator, readBack);
    settleChecks(board, readBack);
  } catch {
    // No read was asked for, so there is nobody to tell. The next one meets the same trouble.
  }
}
