/** Shares a reduction among threads and workgroups. */
import {ceilDiv, ceilPowerOfTwo, clamp, floorPowerOfTwo} from '../arithmetic';
import type {DeviceProfile} from '../device_profile';
import {COLUMN_THREADS, type ColumnLayout} from '../programs/reduce_columns';
import type {RowLayout} from '../programs/reduce_rows';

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
