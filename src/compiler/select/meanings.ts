/**
 * Every meaning that a node can have, and the programs that compute it. A row gets the node's attributes, and a Selection
 * that knows the shapes and dtypes of its inputs and its result. A row that makes views builds them from its third argument, the
 * attributes with their symbols. A comment names the inputs where there are several.
 */
import type {Attention} from '../../programs/attention/attention';
import {ChirpProgram, FftPassProgram} from '../../programs/fft';
import {MatMulProblem, type MatMulSizes} from '../../programs/gemm/mat_mul';
import {StagedGemmProgram, type StagedLayout} from '../../programs/gemm/staged';
import {CropAndResizeProgram} from '../../programs/image/crop_and_resize';
import {PackPixelsProgram, UnpackPixelsProgram} from '../../programs/image/pixels';
import {ResizeGradientProgram} from '../../programs/image/resize';
import type {Interpolation, Resize} from '../../programs/image/resize_axes';
import {RotateProgram} from '../../programs/image/rotate';
import {type FillMode, TransformProgram} from '../../programs/image/transform';
import {AppendProgram} from '../../programs/indexing/append';
import {ConcatProgram} from '../../programs/indexing/concat';
import {type GatherLayout, GatherProgram} from '../../programs/indexing/gather';
import {InterleaveProgram} from '../../programs/indexing/interleave';
import {ScatterAddProgram, type ScatterLayout} from '../../programs/indexing/scatter_add';
import {ApplyUpdatesProgram, LastUpdateProgram} from '../../programs/indexing/scatter_update';
import {SearchSortedProgram} from '../../programs/indexing/search_sorted';
import {MultinomialProgram} from '../../programs/multinomial';
import {type CustomReduction, FinishWithCountsProgram} from '../../programs/reduce/custom_reducer';
import type {Reducer, ReductionName} from '../../programs/reduce/reducers';
import type {ScanPass} from '../../programs/scan/pass';
import {FloatSequenceProgram, IntSequenceProgram} from '../../programs/sequence';
import {ChannelWindowSumProgram} from '../../programs/window/channel_window_sum';
import {DepthwiseProgram} from '../../programs/window/depthwise';
import {DepthwiseInputGradientProgram} from '../../programs/window/depthwise_input_gradient';
import {DepthwiseFilterGradientProgram, DilationFilterGradientProgram} from '../../programs/window/filter_gradient';
import {type PoolKind, PoolProgram} from '../../programs/window/pool';
import {AveragePoolGradientProgram, MaximumGradientProgram} from '../../programs/window/pool_gradient';
import {type WindowSearch, type WinnerLabel, WinnerProgram} from '../../programs/window/search';
import type {SlidingWindow} from '../../programs/window/window';
import type {Symbolic} from '../../symbolic/dim';
import {depthwiseBlock, filterGradientChunks, sharesInputs, tunableDepthwise} from '../../tuning/windows';
import {scalarType} from '../../wgsl/syntax';
import {attend} from './attention';
import type {LOADER_MEANINGS} from './loader_meanings';
import {gemm, halfGemm, type Product, type Products} from './products';
import {quantizingGemm} from './quantization';
import {type Axis, reduce, scan, softmax, sumOfParts, topIndices} from './reductions';
import {resize} from './resize';
import type {Selection} from './selection';

type Row<Attrs> = (attrs: Attrs, selection: Selection, lifted: Symbolic<Attrs>) => void;

function row<Attrs = null>(select: Row<Attrs>): Row<Attrs> {
  return select;
}

function productRow<Name extends keyof Products>(name: Name): Row<Products[Name]> {
  return (attrs, s) => gemm(s, {name, attrs} as Product);
}

function filterGradientRow(Program: typeof DepthwiseFilterGradientProgram|typeof DilationFilterGradientProgram): Row<SlidingWindow> {
  return (window, s) => {
    const chunks = filterGradientChunks(window, s.profile);
    const partials = s.run(new Program(window, chunks));
    if (chunks > 1) sumOfParts(s, partials);
  };
}

/** Inside `variant`. */
function mayPassOne(s: Selection, size: number): boolean {
  return s.changes(size) || size > 1;
}

export const MEANINGS = {
  matMul: row<Products['matMul']>((attrs, s) => quantizingGemm(s, attrs) || gemm(s, {name: 'matMul', attrs})),
  /** A matMul that loads its left operand about once. Only a rewrite makes it. */
  stagedMatMul: row<{sizes: MatMulSizes, layout: StagedLayout}>(({sizes, layout}, s) =>
      s.run(new StagedGemmProgram(new MatMulProblem(sizes), layout))),
  conv: productRow('conv'),
  convInputGradient: productRow('convInputGradient'),
  convFilterGradient: productRow('convFilterGradient'),
  /** One of those in mixed precision. */
  halfProduct: row<Product>((product, s) => halfGemm(s, product)),
  /** Q, K, V and the extra inputs. Only a rewrite makes it. */
  attention: row<Attention>((attention, s, lifted) => attend(s, attention, lifted)),

  depthwise: row<SlidingWindow>((window, s) => {
    const kind = `depthwise ${sharesInputs(window)}`;
    const block = s.anyVariant(kind, () => s.tuned(tunableDepthwise(window, s.profile)) ?? depthwiseBlock(window, s.profile));
    s.run(new DepthwiseProgram(window, block));
  }),
  depthwiseInputGradient: row<SlidingWindow>((window, s) => s.run(new DepthwiseInputGradientProgram(window))),
  /** dy and x. */
  depthwiseFilterGradient: filterGradientRow(DepthwiseFilterGradientProgram),
  /** dy and the winning taps. */
  dilationFilterGradient: filterGradientRow(DilationFilterGradientProgram),
  pool: row<{window: SlidingWindow, kind: PoolKind}>(({window, kind}, s) =>
      s.run(new PoolProgram(window, kind, s.result.dtype, s.variant(() => s.isRagged(window.inChannels))))),
  windowWinners: row<{window: SlidingWindow, search: WindowSearch, label: WinnerLabel}>(({window, search, label}, s) =>
      s.run(new WinnerProgram(window, search, label))),
  /** dy, then what is searched, or without a search the winning taps. */
  maximumGradient: row<{window: SlidingWindow, search: WindowSearch|null}>(({window, search}, s) =>
      s.run(new MaximumGradientProgram(window, search))),
  averagePoolGradient: row<SlidingWindow>((window, s) => s.run(new AveragePoolGradientProgram(window))),
  channelWindowSum: row<{radius: number, terms: 'values'|'squares'}>(({radius, terms}, s) =>
      s.run(new ChannelWindowSumProgram(s.result.shape, radius, terms))),

  reduce: row<{how: ReductionName|Reducer, axis: Axis}>(({how, axis}, s) => reduce(s, s.inputs[0], how, axis)),
  /** Totals and counts. */
  finishWithCounts: row<CustomReduction>((reduction, s) => s.run(new FinishWithCountsProgram(s.inputs[1].shape, reduction))),
  /** `isForGradient` says that a backward pass will want the result. */
  softmax: row<{axis: Axis, isForGradient: boolean}>(({axis}, s, lifted) => softmax(s, axis, lifted.axis)),
  scan: row<Pick<ScanPass, 'operator'|'exclusive'|'reverse'>&{axis: Axis}>(({axis, ...pass}, s) =>
      scan(s, s.inputs[0], {...pass, scansTotals: false, writesTotals: false}, axis)),
  topIndices: row<{rows: number, length: number, k: number}>(({rows, length, k}, s) => topIndices(s, rows, length, k)),

  concat: row<{rows: number, lengths: number[]}>(({rows, lengths}, s) =>
      s.run(new ConcatProgram(rows, lengths, s.variant(() => lengths.map(length => s.isRagged(length)).includes(true))))),
  /** Rows of which the first `length` elements are added, and the store of a cache, which takes them from `start` on. */
  append: row<{start: number, length: number, mayReadStore: boolean}>(({start, length, mayReadStore}, s) => {
    const sizes = {start, length, sourcePitch: s.inputs[0].shape[1], pitch: s.result.shape[1]};
    const isRagged = s.variant(() => Object.values(sizes).map(size => s.isRagged(size)).includes(true));
    s.run(new AppendProgram(s.result.shape[0], sizes, isRagged, mayReadStore ? 'none' : 'any'));
  }),
  gather: row<GatherLayout>((layout, s) => s.run(new GatherProgram(layout, s.variant(() => {
    const [hasBatches, hasOuter, hasSlices] = [layout.batch, layout.outer, layout.slice].map(size => mayPassOne(s, size));
    return {isRagged: s.isRagged(layout.slice), hasSlices, hasBlocks: hasBatches || hasOuter, hasBatches};
  })))),
  /** Updates, indices, the rows of the updates if `sourceRows` is set, and zeros. */
  scatterAdd: row<{layout: ScatterLayout, sourceRows: number|null}>(({layout, sourceRows}, s) =>
      s.run(new ScatterAddProgram(layout, scalarType(s.result.dtype), sourceRows, s.variant(() => mayPassOne(s, layout.slice))))),
  /** Indices, and -1 for each slot. */
  lastUpdates: row<{limits: readonly number[], count: number}>(({limits, count}, s) => s.run(new LastUpdateProgram(limits, count))),
  /** The original, the updates and the last update of each slot. */
  applyUpdates: row((_, s) =>
      s.run(new ApplyUpdatesProgram(s.result.shape[0], s.result.shape[1], s.variant(() => s.isRagged(s.result.shape[1]))))),
  searchSorted: row<'left'|'right'>((side, s) => {
    const [sequence, values] = s.inputs;
    s.run(new SearchSortedProgram(values.shape, sequence.shape[1], side, scalarType(sequence.dtype), scalarType(values.dtype)));
  }),
  interleave: row((_, s) => s.run(new InterleaveProgram(s.inputs[0].shape))),
  sequence: row<{count: number, start: number, step: number}>(({count, start, step}, s) =>
      s.run(new (s.result.dtype === 'int32' ? IntSequenceProgram : FloatSequenceProgram)(count, start, step))),
  /** Running totals of tickets, and a seed. */
  multinomial: row((_, s) => s.run(new MultinomialProgram(s.result.shape[0], s.result.shape[1]))),
  fftPass: row<{rows: number, length: number, done: number, factors: number[], scale: number}>(({rows, length, done, factors, scale}, s) =>
      s.run(new FftPassProgram(rows, length, done, factors, scale))),
  chirp: row<number>((length, s) => s.run(new ChirpProgram(length, s.result.shape[2]))),

  resize: row<Resize>((attrs, s) => resize(s, attrs)),
  resizeGradient: row<Resize>((attrs, s) => s.run(new ResizeGradientProgram(s.result.shape[0], s.result.shape[3], attrs))),
  /** Images, boxes, their images' indices, and the value outside. */
  cropAndResize: row<Interpolation>((interpolation, s) => s.run(new CropAndResizeProgram(s.result.shape, interpolation))),
  /** Images, the lines of the rotation, and the fill of each channel. */
  rotate: row((_, s) => s.run(new RotateProgram(s.result.shape))),
  /** Images, transforms and the fill. */
  transform: row<{interpolation: Interpolation, fillMode: FillMode}>(({interpolation, fillMode}, s) =>
      s.run(new TransformProgram(s.result.shape, interpolation, fillMode))),
  unpackPixels: row((_, s) => s.run(new UnpackPixelsProgram(...s.result.shape as [number, number, number], s.inputs[0].shape[1]))),
  packPixels: row<{fullScale: number, alpha: number}>(({fullScale, alpha}, s) => {
    const [height, width, channels = 1] = s.inputs[0].shape;
    s.run(new PackPixelsProgram(height, width, channels, s.result.shape[1], fullScale, alpha));
  }),
};

/** The loader's rows join the table when it is imported, which is before any node can have their names. */
export type Meanings = typeof MEANINGS&typeof LOADER_MEANINGS;
export type MeaningName = keyof Meanings;
export type AttrsOf<Name extends MeaningName> = Parameters<Meanings[Name]>[0];
