/** Programs for matMul, convolutions and their gradients, which are all one GEMM with different index arithmetic. */
import {util} from '@tensorflow/tfjs-core';
import {ConvFilterGradientProblem, ConvInputGradientProblem, ConvProblem, GroupedConvProblem} from '../../programs/gemm/convolution';
import {DirectGemmProgram} from '../../programs/gemm/direct';
import {MeasuredGemmProgram} from '../../programs/gemm/half/measured';
import {HalvingProgram, PeaksProgram} from '../../programs/gemm/half/tensor_scales';
import {LeanGemmProgram} from '../../programs/gemm/lean';
import {MatMulProblem, type MatMulSizes, type Ragged} from '../../programs/gemm/mat_mul';
import type {GemmProblem, Roundable} from '../../programs/gemm/problem';
import {TiledGemmProgram} from '../../programs/gemm/tiled';
import type {WebGPUProgram} from '../../programs/program';
import type {SlidingWindow} from '../../programs/window/window';
import {
  WINOGRAD_PRODUCTS, WinogradFiltersProgram, WinogradInputsProgram, WinogradOutputsProgram, winogradPatches,
} from '../../programs/window/winograd';
import {defaultGemmConfig, type GemmConfig, isLargeProduct, tunableGemm} from '../../tuning/gemm';
import {defaultHalfConfig, gainsFromHalving, tunableHalfGemm} from '../../tuning/half';
import {allowsWinograd, gainsFromWinograd} from '../../tuning/winograd';
import {reduce, sumOfParts} from './reductions';
import {type Intermediate, type Selection, sizeClassOf} from './selection';

export interface Products {
  readonly matMul: MatMulSizes&Roundable;
  readonly conv: {readonly window: SlidingWindow, readonly groups: number}&Roundable;
  readonly convInputGradient: SlidingWindow&Roundable;
  readonly convFilterGradient: SlidingWindow;
}

export type Product = {[Name in keyof Products]: {readonly name: Name, readonly attrs: Products[Name]}}[keyof Products];

/** A small product whose columns or depth change shares the shader of this size, however small they are now. */
const LEAST_CHANGING_SIZE = 64;
/** Applying a gate this often in a product's loads still costs less than a pass through memory. */
const MOST_LOADS_OF_GATE = 3;

export function problemOf({name, attrs}: Product, ragged: Ragged|null = null): GemmProblem {
  if (name === 'matMul') return new MatMulProblem(attrs, ragged ?? undefined);
  if (name === 'conv') return attrs.groups > 1 ? new GroupedConvProblem(attrs.window, attrs.groups) : new ConvProblem(attrs.window);
  return name === 'convInputGradient' ? new ConvInputGradientProblem(attrs) : new ConvFilterGradientProblem(attrs, ragged?.depth);
}

/** Inside `variant`: which of its sizes differ from call to call. */
export function changesOf(selection: Selection, problem: GemmProblem): Ragged {
  const [batches, rows, columns, depth] =
      [problem.batches, problem.rows, problem.columns, problem.depth].map(size => selection.changes(size));
  return {batches, rows, columns, depth};
}

/** The default variant. Sizes that change are taken by their class, and in a small product never as multiples of four. */
function untuned(selection: Selection, product: Product, exact: GemmProblem): {ragged: Ragged|null, config: GemmConfig} {
  const {profile} = selection;
  const {batches, rows, columns, depth} = changesOf(selection, exact);
  const isSmall = !isLargeProduct(exact, profile);
  const mayBeRagged = product.name === 'matMul' || product.name === 'convFilterGradient';
  const ragged = mayBeRagged && (isSmall || selection.isSymbolic) ? {batches, rows, columns, depth} : null;
  const least = isSmall ? LEAST_CHANGING_SIZE : 1;
  return {ragged, config: defaultGemmConfig({
    batches: batches ? sizeClassOf(exact.batches) : exact.batches,
    rows: rows ? sizeClassOf(exact.rows) : exact.rows,
    columns: columns ? sizeClassOf(exact.columns, least) : exact.columns,
    depth: depth ? sizeClassOf(exact.depth, least) : exact.depth,
    a: problemOf(product, ragged).a,
  }, profile)};
}

export function programOf(problem: GemmProblem, config: GemmConfig, takesGate = false): WebGPUProgram {
  if (config.kind === 'direct') return new DirectGemmProgram(problem, config);
  return config.kind === 'lean' ? new LeanGemmProgram(problem, config, takesGate) : new TiledGemmProgram(problem, config, takesGate);
}

/** Where the depth is split, it also adds up the partial results. */
export function runProduct(selection: Selection, program: WebGPUProgram, splits: number, inputs = selection.inputs): Intermediate {
  const result = selection.run(program, inputs);
  return splits > 1 ? sumOfParts(selection, result) : result;
}

/** Whether each element of the input is loaded by only a few workgroups, once each. */
function loadsInputRarely({name}: Product, {columns, a}: GemmProblem, config: GemmConfig): boolean {
  return name === 'matMul' && a.along === 'depth' && a.vectorized && config.kind !== 'direct' &&
      columns <= MOST_LOADS_OF_GATE * config.columnThreads * config.columnQuads * 4;
}

function winogradProblem(window: SlidingWindow): GemmProblem {
  return new MatMulProblem({
    batches: WINOGRAD_PRODUCTS, rows: winogradPatches(window), depth: window.inChannels, columns: window.outChannels,
    a: {along: 'depth', isShared: false}, b: {along: 'outer', isShared: false},
  });
}

function winograd(selection: Selection, window: SlidingWindow, config: GemmConfig): void {
  const [x, filter] = selection.inputs;
  const factors = [selection.run(new WinogradInputsProgram(window), [x]), selection.run(new WinogradFiltersProgram(window), [filter])];
  const sums = runProduct(selection, programOf(winogradProblem(window), config), config.splits, factors);
  selection.run(new WinogradOutputsProgram(window), [sums, x, filter]);
}

export function gemm(selection: Selection, product: Product): void {
  const {profile, result} = selection;
  const window = product.name === 'conv' && product.attrs.groups === 1 && result.dtype === 'float32' ? product.attrs.window : null;
  const variant = selection.anyVariant(product.name, () => {
    const exact = problemOf(product);
    const {ragged, config} = untuned(selection, product, exact);
    // Its temporaries are larger than the operands, so it is not right at every size.
    const isWinograd = window !== null && !selection.isGeneral && !selection.isSymbolic && gainsFromWinograd(window, profile) &&
        !selection.isTrialOf(tunableGemm(exact, profile));
    const problem = isWinograd ? winogradProblem(window) : exact;
    const chosen = selection.tuned(tunableGemm(problem, profile)) ?? (isWinograd ? defaultGemmConfig(problem, profile) : config);
    return {ragged, config: chosen, isWinograd, takesGate: loadsInputRarely(product, exact, chosen)};
  }, other => !other.isWinograd || (window !== null && allowsWinograd(window, profile)));
  const {ragged, config, takesGate} = variant;
  if (variant.isWinograd && window !== null) winograd(selection, window, config);
  else runProduct(selection, programOf(problemOf(product, ragged), config, takesGate), config.splits);
}

export function halfGemm(selection: Selection, product: Product): void {
  const {inputs, profile} = selection;
  const problem = problemOf(product);
  const config = selection.tuned(tunableHalfGemm(problem, profile)) ?? defaultHalfConfig(problem, profile);
  const [a, b] = inputs.map((input, i) => ({name: i === 0 ? 'A' : 'B', input, size: util.sizeFromShape([...input.shape])} as const));
  const shares = selection.run(new PeaksProgram(a.size, b.size), inputs, 'int32');
  const [length, inner] = shares.shape;
  const peaks = length === 1 ? shares : reduce(selection, shares, 'max', {outer: 1, length, inner});
  const halved = [a, b].filter(({name, input}) => gainsFromHalving(problem, config, name, input.shape));
  const halves = halved.map(({name, input, size}) => selection.run(new HalvingProgram(name, size), [input, peaks], 'int32'));
  const program = new MeasuredGemmProgram(problem, config, halved.map(({name, size}) => ({name, size})));
  runProduct(selection, program, config.splits, [...inputs, peaks, ...halves]);
}
