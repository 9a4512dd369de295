/** Shares a reduction or a scan among threads and workgroups. Splitting a scan into chunks costs a second read of the data. */
import {ceilDiv, ceilPowerOfTwo, clamp, floorPowerOfTwo, roundUp} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {COLUMN_THREADS, type ColumnLayout} from '../programs/reduce/columns';
import type {RowLayout} from '../programs/reduce/rows';
import type {ColumnScanLayout} from '../programs/scan/columns';
import {ROW_SCAN_THREADS, type RowScanLayout} from '../programs/scan/rows';

/** One workgroup finishes a row of this length sooner than a second dispatch could start. */
const LONGEST_UNSPLIT_ROW = 32768;
const LONGEST_UNSPLIT_COLUMN_STEPS = 64;

export function rowLayout(rows: number, length: number, maySplit: boolean, profile: DeviceProfile): RowLayout {
  const threads = profile.threadsToFill * 4;
  const splits = maySplit && length > LONGEST_UNSPLIT_ROW && rows * 256 * 2 <= threads;
  const chunks = splits ? Math.min(ceilDiv(threads, rows * 256), ceilDiv(length, 4096)) : 1;
  const elementsPerLane = rows * length > threads * 16 ? (length > 512 ? 8 : 16) : 4;
  const lanes = length <= 16 ? 1 : clamp(ceilPowerOfTwo(length / chunks / elementsPerLane), 1, 256);
  return {rows, length, chunks, lanes, subgroups: profile.subgroups};
}

export function columnLayout(
    outer: number, length: number, inner: number, width: number, maySplit: boolean,
    profile: DeviceProfile): ColumnLayout {
  const threads = profile.threadsToFill * 2;
  const columns = outer * inner / width;
  // At least eight adjacent columns stay in a workgroup, so that its loads cover whole cache lines.
  const mostLanes = COLUMN_THREADS / Math.min(ceilPowerOfTwo(columns), 8);
  const lanes = clamp(Math.min(floorPowerOfTwo(threads / columns), ceilPowerOfTwo(length / 4)), 1, mostLanes);
  const steps = length / lanes;
  const splits = maySplit && steps > LONGEST_UNSPLIT_COLUMN_STEPS;
  const chunks = splits ? clamp(Math.floor(threads / (columns * lanes)), 1, ceilDiv(steps, 8)) : 1;
  return {outer, length, inner, chunks, lanes};
}

/** Up to this length, a row is one thread's work. */
export const LONGEST_SERIAL_ROW = 16;
/** Up to these lengths, going on alone is quicker than starting two more dispatches. */
const LONGEST_UNSPLIT_ROW_SCAN = 16384;
const LONGEST_UNSPLIT_COLUMN_SCAN = 128;
const SHORTEST_COLUMN_CHUNK = 32;
/** Many short workgroups leave less of the device idle at the end than a few long ones. */
const ROW_CHUNKS_PER_RESIDENT_GROUP = 16;

/** `settled` has the choices that were made at another size. */
export function rowScanLayout(
    rows: number, length: number, {threadsToFill, subgroups}: DeviceProfile, settled: Partial<RowScanLayout>): RowScanLayout {
  const groupsToFill = threadsToFill / ROW_SCAN_THREADS;
  const {
    quads = length > ROW_SCAN_THREADS * 8 ? 4 : 1, isSplit = length > LONGEST_UNSPLIT_ROW_SCAN && rows < groupsToFill, isRagged = false,
  } = settled;
  const lanes = Math.min(ceilPowerOfTwo(length / (4 * quads)), ROW_SCAN_THREADS);
  const chunks = isSplit ? ceilDiv(groupsToFill * ROW_CHUNKS_PER_RESIDENT_GROUP, rows) : 1;
  return {rows, length, lanes, quads, subgroups, isSplit, isRagged, chunkLength: roundUp(length / chunks, lanes * quads * 4)};
}

export function columnScanLayout(
    outer: number, length: number, inner: number, {threadsToFill}: DeviceProfile, settled: Partial<ColumnScanLayout>): ColumnScanLayout {
  const columns = outer * inner;
  const {isSplit = length > LONGEST_UNSPLIT_COLUMN_SCAN && columns < threadsToFill, isRagged = false} = settled;
  const chunkLength = isSplit ? Math.max(ceilDiv(length * columns, threadsToFill * 8), SHORTEST_COLUMN_CHUNK) : length;
  return {outer, length, inner, isSplit, isRagged, chunkLength};
}
