/** Reads tensors' buffers once the work that fills them is encoded. Each read fails only for what it depends on. */
import {type CheckBoard, FLAG_BYTES, throwIfFailed} from '../errors/checks';
import type {FaultLog} from '../errors/fault_log';
import type {Allocator} from '../memory/allocator';
import type {DeviceBuffer, Region} from '../memory/device_buffer';
import {MAX_STAGED_BYTES, type ReadBack, type Span} from './read_back';

/** Regions share one staging buffer where none can spoil it for the others. */
export function readRegions(readBack: ReadBack, regions: readonly Region[]): Promise<ArrayBuffer>[] {
  const total = regions.reduce((sum, region) => sum + region.bytes, 0);
  if (total > MAX_STAGED_BYTES || !regions.every(({buffer}) => buffer.isSound)) {
    return regions.map(region => checked(region.buffer, readAlone(readBack, region)));
  }
  const together = readBack.read(regions.flatMap(spansOf), true);
  return regions.map(({buffer}, i) => checked(buffer, together.then(parts => parts[i])));
}

/** The checks that have a flag on the GPU must be settled. `others` are small, sound and right, and their bytes follow the region's. */
export function readRegionSync(readBack: ReadBack, region: Region, others: readonly Region[]): ArrayBuffer[] {
  region.buffer.throwIfFailed();
  if (region.buffer.checks.some(check => check.state === 'pending')) {
    throw new Error('WebGPU could not read a tensor: the GPU has not yet told whether its work ran. Use await tensor.data().');
  }
  const spans = spansOf(region);
  for (const span of spans.slice(1)) readBack.readSync([span], region.buffer.isSound);
  return readBack.readSync([spans[0], ...others.flatMap(spansOf)], region.buffer.isSound);
}

async function readAlone(readBack: ReadBack, region: Region): Promise<ArrayBuffer> {
  const {buffer} = region;
  buffer.throwIfFailed();
  buffer.isTouched = true;
  try {
    return (await Promise.all(spansOf(region).map(span => readBack.read([span], buffer.isSound))))[0][0];
  } catch (error) {
    await buffer.allocating;
    buffer.throwIfFailed([]);
    throw error;
  }
}

/** The buffer may be reused while the read is under way, so its checks are taken now. */
function checked({checks}: DeviceBuffer, reading: Promise<ArrayBuffer>): Promise<ArrayBuffer> {
  if (checks.length === 0) return reading;
  return Promise.allSettled([reading, ...checks.map(check => check.settled)]).then(() => {
    throwIfFailed(checks);
    return reading;
  });
}

/** The result of each is the whole region, once all are read. */
function spansOf({buffer: {gpuBuffer: source}, offset: start = 0, bytes}: Region): Span[] {
  if (bytes <= MAX_STAGED_BYTES) return [{source, offset: start, bytes}];
  const whole = new Uint8Array(bytes);
  const spans: Span[] = [];
  for (let offset = 0; offset < bytes; offset += MAX_STAGED_BYTES) {
    const into = whole.subarray(offset, offset + MAX_STAGED_BYTES);
    spans.push({source, offset: start + offset, bytes: into.length, into});
  }
  return spans;
}

export function settleAllocations(allocator: Allocator, readBack: ReadBack): void {
  // A copy of nothing is still dropped if its source is invalid.
  allocator.settleNow(
      buffers => readBack.tryReadSync(buffers.map(({gpuBuffer}) => ({source: gpuBuffer, offset: 0, bytes: 0})), false) !== null);
}

function flagsOf({flags}: CheckBoard): Span {
  return {source: flags, offset: 0, bytes: FLAG_BYTES};
}

export function settleChecks(board: CheckBoard, readBack: ReadBack): void {
  board.settle(readBack.readSync([flagsOf(board)], true)[0]);
}

/** Returns once all that was submitted is done, or the GPU fails to answer. */
export function waitForGpu(allocator: Allocator, board: CheckBoard, faults: FaultLog, readBack: ReadBack): void {
  try {
    settleAllocations(allocator, readBack);
    const report = faults.report();
    const [flags, ...records] = readBack.readSync([flagsOf(board), ...report?.regions.flatMap(spansOf) ?? []], true);
    board.settle(flags);
    report?.settle(records);
  } catch {
    // No read was asked for, so there is nobody to tell. The next one meets the same trouble.
  }
}
