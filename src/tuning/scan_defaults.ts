/** Shares a scan among threads and workgroups. Splitting an axis into chunks costs a second read of the data. */
import {ceilDiv, ceilPowerOfTwo, roundUp} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import type {ColumnScanLayout} from '../programs/scan_columns';
import {ROW_SCAN_THREADS, type RowScanLayout} from '../programs/scan_rows';

/** Up to this length, a row is one thread's work. */
export const LONGEST_SERIAL_ROW = 16;
/** Up to these lengths, going on alone is quicker than starting two more dispatches. */
const LONGEST_UNSPLIT_ROW = 16384;
const LONGEST_UNSPLIT_COLUMN = 128;
const SHORTEST_COLUMN_CHUNK = 32;
/** Many short workgroups leave less of the device idle at the end than a few long ones. */
const ROW_CHUNKS_PER_RESIDENT_GROUP = 16;

export function rowScanLayout(rows: number, length: number, {threadsToFill, subgroups}: DeviceProfile): RowScanLayout {
  const quads = length > ROW_SCAN_THREADS * 8 ? 4 : 1;
  const lanes = Math.min(ceilPowerOfTwo(length / (4 * quads)), ROW_SCAN_THREADS);
  const groupsToFill = threadsToFill / ROW_SCAN_THREADS;
  const splits = length > LONGEST_UNSPLIT_ROW && rows < groupsToFill;
  const chunks = splits ? ceilDiv(groupsToFill * ROW_CHUNKS_PER_RESIDENT_GROUP, rows) : 1;
  return {rows, length, lanes, quads, subgroups, chunkLength: roundUp(length / chunks, lanes * quads * 4)};
}

export function columnScanLayout(outer: number, length: number, inner: number, {threadsToFill}: DeviceProfile): ColumnScanLayout {
  const columns = outer * inner;
  const splits = length > LONGEST_UNSPLIT_COLUMN && columns < threadsToFill;
  const chunkLength = splits ? Math.max(ceilDiv(length * columns, threadsToFill * 8), SHORTEST_COLUMN_CHUNK) : length;
  return {outer, length, inner, chunkLength};
}
