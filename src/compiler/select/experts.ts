/** The meanings of a mixture of experts. A product takes the rows, the choices, any bias, and then its matrices. */
import {FinishingProgram, GroupedProblem, GroupingProgram} from '../../programs/experts/grouped';
import type {ExpertProduct} from '../../programs/experts/product';
import {type Routing, RoutingProgram} from '../../programs/experts/routing';
import {StreamedExpertsProgram} from '../../programs/experts/streamed';
import {InPlaceGemmProgram} from '../../programs/gemm/half/in_place';
import type {Unpacking} from '../../programs/packed/unpack';
import type {WebGPUProgram} from '../../programs/program';
import {groupedTiling, matrixTiling, streamingConfig} from '../../tuning/experts';
import {programOf} from './products';
import {type Selection, sizeClassOf} from './selection';

/** Inside `variant`: the product for which to choose. */
function classOf(product: ExpertProduct, s: Selection): ExpertProduct {
  return s.changes(product.tokens) && !s.isSymbolic ? {...product, tokens: sizeClassOf(product.tokens)} : product;
}

function inGroups(s: Selection, product: ExpertProduct, tileRows: number, gemmOf: (problem: GroupedProblem) => WebGPUProgram): void {
  const [a, ...others] = s.inputs;
  const sides = others.splice(0, product.hasBias ? 2 : 1);
  const groups = s.run(new GroupingProgram(product, tileRows), [sides[0]], 'int32');
  const sums = s.run(gemmOf(new GroupedProblem(product, tileRows)), [a, ...others, groups]);
  s.run(new FinishingProgram(product), [sums, ...sides]);
}

export const EXPERT_MEANINGS = {
  routing(routing: Routing, s: Selection): void {
    s.run(new RoutingProgram(routing));
  },
  expertProduct(product: ExpertProduct, s: Selection): void {
    const {rows, config} = s.anyVariant('experts', () => groupedTiling(classOf(product, s), s.profile));
    inGroups(s, product, rows, problem => programOf(problem, config));
  },
  /** Only a rewrite makes it. Its matrices are the words, scales and zero points of `weight`. */
  streamedExperts({product, weight}: {product: ExpertProduct, weight: Unpacking}, s: Selection): void {
    s.run(new StreamedExpertsProgram(product, weight, s.variant(() => streamingConfig(classOf(product, s), weight, s.profile))));
  },
  /** Likewise, if it has a `weight`. */
  expertsOnMatrices({product, weight}: {product: ExpertProduct, weight: Unpacking|null}, s: Selection): void {
    const {rows, config} = s.anyVariant('experts on matrices', () => matrixTiling(classOf(product, s), weight, s.profile));
    inGroups(s, product, rows, problem => new InPlaceGemmProgram(problem, config, weight));
  },
};
