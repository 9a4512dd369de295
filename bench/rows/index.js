/**
 * The rows that `npm run bench` and the benchmark page share. A row knows no platform: it is given an engine and `loadModel`.
 * `measure` throws on a wrong result, and `reference`, where a row has one, gives the right one on the cpu backend.
 * `rehearse` does the row's work once, unchecked and untimed, with a `heading` before each part, for a list of its dispatches.
 */
import {CHANGING_SIZE_ROWS} from './changing_sizes.js';
import {MIXED_PRECISION_ROWS} from './mixed_precision.js';
import {MODEL_ROWS} from './models.js';
import {OPERATOR_ROWS} from './operators.js';
import {REDUCTION_ROWS} from './reductions.js';
import {SWEEP_ROWS} from './sweep.js';
import {TRAINING_ROWS} from './training.js';

export const ROWS = [
  ...OPERATOR_ROWS, ...MODEL_ROWS, ...CHANGING_SIZE_ROWS, ...TRAINING_ROWS, ...REDUCTION_ROWS, ...SWEEP_ROWS, ...MIXED_PRECISION_ROWS,
];

export const idOf = row => `${row.group}/${row.name}`;
/** Rows with the same one share a reference. */
export const referenceIdOf = row => row.reference && (row.referenceId ?? idOf(row));
