/** Matrix products on the GEMM. */
import {backend_util, util} from '@tensorflow/tfjs-core';
import {product} from '../../arithmetic';
import type {Graph} from '../../graph/graph';
import {deviceDType, type Operand, runProgram} from '../../graph/operand';
import {DirectGemmProgram} from '../../programs/gemm/direct';
import {MatMulProblem} from '../../programs/gemm/mat_mul';
import type {GemmProblem} from '../../programs/gemm/problem';
import {TiledGemmProgram} from '../../programs/gemm/tiled';
import {tunableGemm} from '../../tuning/gemm_candidates';
import {defaultGemmConfig} from '../../tuning/gemm_defaults';
import type {DeviceDType} from '../../wgsl/syntax';
import {halfGemm} from './half_gemm';
import {reduce} from './reduce';
import {runTuned} from './tuned';
import {broadcastTo, fill, reshape} from './views';

/** The dtype of a sum of products. */
export function productDType(a: Operand, b: Operand): DeviceDType {
  return deviceDType(a) === 'float32' || deviceDType(b) === 'float32' ? 'float32' : 'int32';
}

export function gemm(graph: Graph, problem: GemmProblem, a: Operand, b: Operand): Operand {
  const dtype = productDType(a, b);
  if (a.value.size === 0 || b.value.size === 0) return fill(graph, problem.outputShape, 0, dtype);
  const mixed = dtype === 'float32' ? halfGemm(graph, problem, a, b) : null;
  if (mixed !== null) return mixed;
  return runTuned(graph, tunableGemm(problem, graph.profile), defaultGemmConfig(problem, graph.profile), [a, b], (config, inputs) => {
    const program = config.kind === 'tiled' ? new TiledGemmProgram(problem, config) : new DirectGemmProgram(problem, config);
    const result = runProgram(graph, program, inputs, dtype);
    return config.splits > 1 ? reduce(graph, result, 'sum', [0]) : result;
  });
}

/** Leading axes are batches, and broadcast. */
export function matMul(graph: Graph, a: Operand, b: Operand, transposeA = false, transposeB = false): Operand {
  const matrixOf = (x: Operand, transposed: boolean): number[] => transposed ? x.shape.slice(-2).reverse() : x.shape.slice(-2);
  const [rows, depth] = matrixOf(a, transposeA);
  const [depthOfB, columns] = matrixOf(b, transposeB);
  util.assert(depth === depthOfB, () =>
      `Error in matMul: inner shapes (${depth}) and (${depthOfB}) of Tensors with shapes ${a.shape.join()} and ${b.shape.join()} ` +
      `and transposeA=${transposeA} and transposeB=${transposeB} must match.`);
  const batchShape = backend_util.assertAndGetBroadcastShape(a.shape.slice(0, -2), b.shape.slice(0, -2));
  const batches = product(batchShape);
  const isShared = (x: Operand): boolean => product(x.shape.slice(0, -2)) === 1;
  const batched = (x: Operand): Operand => isShared(x) ? x : broadcastTo(graph, x, [...batchShape, ...x.shape.slice(-2)]);
  // Batches that meet the same B are just more rows.
  const stacked = isShared(b) && !transposeA ? batches : 1;
  const problem = new MatMulProblem(
      stacked === 1 ? batches : 1, rows * stacked, columns, depth, {along: transposeA ? 'outer' : 'depth', isShared: isShared(a)},
      {along: transposeB ? 'depth' : 'outer', isShared: isShared(b)});
  return reshape(gemm(graph, problem, batched(a), batched(b)), [...batchShape, rows, columns]);
}
