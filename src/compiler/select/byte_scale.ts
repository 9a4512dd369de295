/** The reduction that finds the scale and the zero point of a dynamically quantized activation. */
import type {Reducer} from '../../programs/reduce/reducers';
import {ReduceRowsProgram} from '../../programs/reduce/rows';
import {reduce} from './reductions';
import type {Selection} from './selection';

/** Magnitudes are compared by their bits, among which a NaN's are the greatest. */
const BYTE_SCALE: Reducer = {
  accumulator: 'i32',
  components: 2,
  identity: '0',
  map: 'select(vec2(0, 1), vec2(1, 0), bitcast<i32>(x) < 0) * i32(magnitudeBits(x))',
  combine: 'max(a, b)',
  finish: 'byteScaleOf(a)',
  dtype: 'float32',
  results: 2,
};

/** One workgroup reads this many elements in about the time of a second dispatch, and a product has to wait for the last. */
const LONGEST_UNSPLIT_SCALE = 2 ** 17;

export function byteScale(selection: Selection, length: number): void {
  const {isSplit, isRagged, changes} = selection.variant(() =>
      ({isSplit: length > LONGEST_UNSPLIT_SCALE, isRagged: selection.isRagged(length), changes: selection.changes(length)}));
  if (isSplit) return void reduce(selection, selection.inputs[0], BYTE_SCALE, {outer: 1, length, inner: 1});
  const layout = {rows: 1, length, chunks: 1, lanes: 256, subgroups: selection.profile.subgroups, isRagged, changes};
  selection.run(new ReduceRowsProgram(layout, [{reducer: BYTE_SCALE, readsPartials: false, writesPartials: false, count: length}]));
}
