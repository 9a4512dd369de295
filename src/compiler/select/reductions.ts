/** Programs for reductions, softmax, scans and top-k. Each works along the middle axis of [outer, length, inner]. */
import {ceilDiv, ceilPowerOfTwo, product} from '../../arithmetic';
import {type ColumnLayout, columnWidth, ReduceColumnsProgram} from '../../programs/reduce/columns';
import {builtInReducer, type ReducePass, type Reducer, type ReductionName} from '../../programs/reduce/reducers';
import {ReduceRowsProgram, type RowLayout} from '../../programs/reduce/rows';
import {LONGEST_SPAN, TopKMergeProgram, TopKSelectProgram} from '../../programs/reduce/top_k';
import {type ColumnScanLayout, ScanColumnsProgram} from '../../programs/scan/columns';
import type {ScanPass} from '../../programs/scan/pass';
import {ROW_SCAN_THREADS, type RowScanLayout, ScanRowsProgram} from '../../programs/scan/rows';
import type {Symbolic} from '../../symbolic/dim';
import {columnLayout, columnScanLayout, LONGEST_SERIAL_ROW, rowLayout, rowScanLayout} from '../../tuning/reductions';
import {indexMap, mapAxis} from '../../wgsl/index_map';
import {scalarType} from '../../wgsl/syntax';
import {type Intermediate, type Selection, sizeClassOf} from './selection';

export interface Axis {
  readonly outer: number;
  readonly length: number;
  readonly inner: number;
}

/** Up to this many elements for each thread that fills the device, a reduction waits for latency, and any layout will do. */
const SMALL_PER_THREAD = 4;
/** Rows whose length changes share the shader of this length, however short they are now. */
const LEAST_CHANGING_LENGTH = 256;
/** Past this, a round of top-k's selection drops too few candidates to pay for sorting them again. */
const LARGEST_RESELECTED_K = LONGEST_SPAN / 4;
/** A layout that stands in for the best may leave a thread this many elements, or have this many times the threads that are of use. */
const LONGEST_RUN_OF_STAND_IN = 4096;
const MOST_EXCESS_OF_STAND_IN = 64;

type Sharing = Pick<RowLayout, 'lanes'|'chunks'>;

function isFastEnoughFor({profile}: Selection, results: number, length: number): (other: Sharing, best: Sharing) => boolean {
  return (...layouts) => {
    const [threads, bestThreads] = layouts.map(({lanes, chunks}) => lanes * chunks);
    return threads >= Math.min(bestThreads, length / LONGEST_RUN_OF_STAND_IN) &&
        threads <= MOST_EXCESS_OF_STAND_IN * Math.max(bestThreads, profile.threadsToFill / results);
  };
}

function rowsFor(selection: Selection, rows: number, length: number, maySplit: boolean): RowLayout {
  const {profile} = selection;
  return {...selection.anyVariant<RowLayout>(`rows ${maySplit}`, () => {
    if (!selection.changes(length)) return rowLayout(rows, length, maySplit, profile);
    const isRagged = selection.isSymbolic || rows * length <= profile.threadsToFill * SMALL_PER_THREAD;
    return {...rowLayout(rows, sizeClassOf(length, isRagged ? LEAST_CHANGING_LENGTH : 1), maySplit, profile), isRagged};
  }, isFastEnoughFor(selection, rows, length)), rows, length};
}

function columnsFor(selection: Selection, {outer, length, inner}: Axis, pass: ReducePass): ColumnLayout {
  return {...selection.anyVariant<ColumnLayout>(`columns ${pass.readsPartials}`, () => {
    const isRagged = selection.isRagged(inner);
    const width = isRagged ? 1 : columnWidth(pass, inner);
    return {...columnLayout(outer, length, inner, width, !pass.readsPartials, selection.profile), isRagged};
  }, isFastEnoughFor(selection, outer * inner, length)), outer, length, inner};
}

/** In one pass, or in two where the axis is cut into chunks. */
export function reduce(selection: Selection, x: Intermediate, how: ReductionName|Reducer, {outer, length, inner}: Axis): Intermediate {
  const reducer = typeof how === 'string' ? builtInReducer(how, x.dtype) : how;
  const reducesRows = selection.variant(() => selection.staysOne(inner));
  const pass = (input: Intermediate, extent: number, readsPartials: boolean): Intermediate => {
    const passOf = (chunks: number): ReducePass => ({reducer, readsPartials, writesPartials: chunks > 1, count: length});
    const layout =
        reducesRows ? rowsFor(selection, outer, extent, !readsPartials) : columnsFor(selection, {outer, length: extent, inner}, passOf(1));
    const {chunks} = layout;
    const program = 'rows' in layout ? new ReduceRowsProgram(layout, [passOf(chunks)]) : new ReduceColumnsProgram(layout, passOf(chunks));
    if (chunks === 1) return selection.run(program, [input], reducer.dtype);
    return pass(selection.run(program, [input], reducer.accumulator === 'f32' ? 'float32' : 'int32'), chunks, true);
  };
  return pass({...x, shape: [outer, length, inner]}, length, false);
}

/** Adds up partial results, which lie one after the other. */
export function sumOfParts(selection: Selection, parts: Intermediate): Intermediate {
  const [length, ...shape] = parts.shape;
  return reduce(selection, parts, 'sum', {outer: 1, length, inner: product(shape)});
}

/** Fusion turns these stages into one pass over each row. */
export function softmax(selection: Selection, axis: Axis, {outer, length, inner}: Symbolic<Axis>): void {
  const spread = indexMap([mapAxis(outer, inner), mapAxis(length, 0), mapAxis(inner, 1)]);
  const across = (x: Intermediate, how: ReductionName): Intermediate => selection.view(reduce(selection, x, how, axis), spread);
  const [logits] = selection.inputs;
  const weights = selection.apply('Exp', selection.apply('BelowMaximum', logits, across(logits, 'max')));
  selection.apply('RealDiv', weights, across(weights, 'sum'));
}

/** A long axis is cut into chunks, whose totals are scanned first. For those, `open` says whether `length` and `inner` change. */
export function scan(
    selection: Selection, x: Intermediate, wanted: ScanPass, {outer, length, inner}: Axis, open?: [boolean, boolean]): Intermediate {
  const {profile, result} = selection;
  const layoutFor = (isByRows: boolean, settled: Partial<RowScanLayout> = {}): RowScanLayout|ColumnScanLayout =>
      isByRows ? rowScanLayout(outer, length, profile, settled) : columnScanLayout(outer, length, inner, profile, settled);
  const isFastEnough = (other: {isByRows: boolean, isSplit: boolean}): boolean =>
      other.isSplit || !layoutFor(other.isByRows).isSplit ||
      length <= LONGEST_RUN_OF_STAND_IN * (other.isByRows ? ROW_SCAN_THREADS : 1);
  const variant = selection.anyVariant(`scan ${length > 1} ${inner > 1} ${open?.join()}`, () => {
    const isOpen = (size: number): boolean => selection.isSymbolic && selection.changes(size);
    const [hasOpenLength, hasOpenInner] = open ?? [isOpen(length), isOpen(inner) && !selection.staysOne(inner)];
    const isByRows = inner === 1 && !hasOpenInner && (hasOpenLength || length > LONGEST_SERIAL_ROW);
    const {isSplit, quads} = layoutFor(isByRows) as RowScanLayout;
    return {isByRows, isSplit, quads, hasOpenInner, isRagged: isByRows ? hasOpenLength : hasOpenInner};
  }, other => selection.isSymbolic && isFastEnough(other));
  const layout = layoutFor(variant.isByRows, variant);
  const {isSplit} = layout;
  const mayOverflow = wanted.operator === 'product' && result.dtype === 'float32' && (isSplit || 'lanes' in layout);
  const pass: ScanPass = mayOverflow ? {...wanted, operator: 'scaledProduct'} : wanted;
  const run = (each: ScanPass, inputs: readonly Intermediate[]): Intermediate =>
      selection.run('lanes' in layout ? new ScanRowsProgram(layout, each) : new ScanColumnsProgram(layout, each), inputs);
  if (!isSplit) return run(pass, [x]);
  const totals = run({...pass, writesTotals: true}, [x]);
  const carryPass = {...pass, exclusive: true, reverse: false, scansTotals: true};
  const chunks = {outer, length: ceilDiv(length, layout.chunkLength), inner};
  return run(pass, [x, scan(selection, totals, carryPass, chunks, [selection.isSymbolic, variant.hasOpenInner])]);
}

/**
 * Each round sorts spans of the candidates and keeps the best of each, until one span is left. A length that changes always
 * gets a second round, so that a longer one needs no other shader.
 */
export function topIndices(selection: Selection, rows: number, length: number, k: number): void {
  const [x] = selection.inputs;
  let best: Intermediate|null = null;
  const isOpen = selection.variant(() => selection.isSymbolic && [length, k].map(size => selection.changes(size)).includes(true));
  let [candidates, sortedRun] = [length, 0];
  do {
    const merges = best !== null && k > LARGEST_RESELECTED_K;
    const span = merges ? 2 * sortedRun : Math.min(ceilPowerOfTwo(candidates), LONGEST_SPAN);
    const round = {rows, length, type: scalarType(x.dtype), candidates, span, keep: Math.min(k, span), isOpen};
    const program: TopKMergeProgram|TopKSelectProgram = merges ? new TopKMergeProgram(round) : new TopKSelectProgram(round, best === null);
    best = selection.run(program, best === null ? [x] : [x, best]);
    [candidates, sortedRun] = [best.shape[1], round.keep];
  } while (candidates > sortedRun || (isOpen && selection.stages.length < 2));
}
