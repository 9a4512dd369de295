/** Programs for matMul, convolutions and their gradients, which are all one GEMM with different index arithmetic. */
import {ConvFilterGradientProblem, ConvInputGradientProblem, ConvProblem, GroupedConvProblem} from '../../programs/gemm/convolution';
import {DirectGemmProgram} from '../../programs/gemm/direct';
import {GemmOfCopiesProgram, type HalfOperand} from '../../programs/gemm/half/from_copies';
import {LeanGemmProgram} from '../../programs/gemm/lean';
import {MatMulProblem, type MatMulSizes, type Ragged} from '../../programs/gemm/mat_mul';
import type {GemmProblem, Roundable} from '../../programs/gemm/problem';
import {TiledGemmProgram} from '../../programs/gemm/tiled';
import type {WebGPUProgram} from '../../programs/program';
import type {SlidingWindow} from '../../programs/window/window';
import {defaultGemmConfig, type GemmConfig, isLargeProduct, tunableGemm} from '../../tuning/gemm';
import {defaultHalfConfig, tunableHalfGemm} from '../../tuning/half';
import {sumOfParts} from './reductions';
import {type Selection, sizeClassOf} from './selection';

export interface Products {
  readonly matMul: MatMulSizes&Roundable;
  readonly conv: {readonly window: SlidingWindow, readonly groups: number}&Roundable;
  readonly convInputGradient: SlidingWindow&Roundable;
  readonly convFilterGradient: SlidingWindow;
}

export type Product = {[Name in keyof Products]: {readonly name: Name, readonly attrs: Products[Name]}}[keyof Products];

/** A small product whose columns or depth change shares the shader of this size, however small they are now. */
const LEAST_CHANGING_SIZE = 64;

export function problemOf({name, attrs}: Product, ragged: Ragged|null = null): GemmProblem {
  if (name === 'matMul') return new MatMulProblem(attrs, ragged ?? undefined);
  if (name === 'conv') return attrs.groups > 1 ? new GroupedConvProblem(attrs.window, attrs.groups) : new ConvProblem(attrs.window);
  return new (name === 'convInputGradient' ? ConvInputGradientProblem : ConvFilterGradientProblem)(attrs);
}

/** The default variant. Sizes that change are taken by their class, and in a small matMul never as multiples of four. */
function untuned(selection: Selection, product: Product, exact: GemmProblem): {ragged: Ragged|null, config: GemmConfig} {
  const {profile} = selection;
  const sizes = [exact.batches, exact.rows, exact.columns, exact.depth];
  const [batches, rows, columns, depth] = sizes.map(size => selection.changes(size));
  const isSmall = !isLargeProduct(exact, profile);
  const ragged = product.name === 'matMul' && (isSmall || selection.isSymbolic) ? {batches, rows, columns, depth} : null;
  const least = isSmall ? LEAST_CHANGING_SIZE : 1;
  return {ragged, config: defaultGemmConfig({
    batches: batches ? sizeClassOf(exact.batches) : exact.batches,
    rows: rows ? sizeClassOf(exact.rows) : exact.rows,
    columns: columns ? sizeClassOf(exact.columns, least) : exact.columns,
    depth: depth ? sizeClassOf(exact.depth, least) : exact.depth,
    a: problemOf(product, ragged).a,
  }, profile)};
}

function programOf(problem: GemmProblem, config: GemmConfig): WebGPUProgram {
  if (config.kind === 'direct') return new DirectGemmProgram(problem, config);
  return config.kind === 'lean' ? new LeanGemmProgram(problem, config) : new TiledGemmProgram(problem, config);
}

export function gemm(selection: Selection, product: Product): void {
  const {ragged, config} = selection.anyVariant(product.name, () => {
    const exact = problemOf(product);
    const winner = selection.tuned(tunableGemm(exact, selection.profile));
    const {ragged, config} = untuned(selection, product, exact);
    return {ragged, config: winner ?? config};
  });
  const problem = problemOf(product, ragged);
  const result = selection.run(programOf(problem, config));
  if (config.splits > 1) sumOfParts(selection, result);
}

export function halfGemm(selection: Selection, product: Product, a: HalfOperand, b: HalfOperand): void {
  const problem = problemOf(product);
  const config = selection.tuned(tunableHalfGemm(problem, selection.profile)) ?? defaultHalfConfig(problem, selection.profile);
  const result = selection.run(new GemmOfCopiesProgram(problem, config, a, b));
  if (config.splits > 1) sumOfParts(selection, result);
}
