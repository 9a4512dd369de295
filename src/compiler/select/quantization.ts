/** The product for quantized models, which quantize an activation before each product and so would spend their time on dispatches. */
import {ceilDiv, clamp} from '../../arithmetic';
import type {DeviceProfile} from '../../device_profile';
import {MatMulProblem, type MatMulSizes} from '../../programs/gemm/mat_mul';
import {type GemmSizes, multiplyAdds} from '../../programs/gemm/problem';
import {STAGED_QUADS, STAGED_THREADS, StagedGemmProgram, type StagedLayout} from '../../programs/gemm/staged';
import type {Selection} from './selection';

/** Its left operand comes last, where any work may go into the loads. */
class QuantizingGemmProgram extends StagedGemmProgram {
  override get variableNames(): string[] {
    return ['b', 'a'];
  }

  get firstStreamedInput(): number {
    return 1;
  }
}

/** Above this many multiplications for each thread that fills the device, tiles gain more than two dispatches cost. */
const MOST_STAGED_WORK_PER_THREAD = 4096;
/** A workgroup multiplies each element that it loads by this many quads of columns, so quantizing it again is a small share of its work. */
const COLUMN_THREADS = 16;
const LEAST_STEPS_PER_LANE = 4;

export function isBoundByDispatches(problem: GemmSizes, {threadsToFill}: DeviceProfile): boolean {
  return multiplyAdds(problem) <= MOST_STAGED_WORK_PER_THREAD * threadsToFill;
}

function layoutFor({rows, columns, depth}: MatMulSizes, rowsChange: boolean, {blockRows}: DeviceProfile): StagedLayout {
  const depthQuads = depth / 4;
  const mostRows = Math.floor(STAGED_QUADS / depthQuads);
  const rowsPerThread = [blockRows, 2].find(count => count <= mostRows && (count <= rows || rowsChange)) ?? 1;
  const columnThreads = Math.min(ceilDiv(columns, 4), COLUMN_THREADS);
  const others = Math.floor(STAGED_THREADS / columnThreads);
  const depthLanes = clamp(Math.floor(depthQuads / LEAST_STEPS_PER_LANE), 1, others);
  return {rowsPerThread, columnThreads, depthLanes, rowThreads: Math.floor(Math.min(others / depthLanes, mostRows / rowsPerThread))};
}

/** Selects a GEMM that quantizes its left operand as it loads it, if the product is one of integers that it suits. */
export function quantizingGemm(selection: Selection, sizes: MatMulSizes): boolean {
  const {result, profile, inputs: [a, b]} = selection;
  if (result.dtype !== 'int32') return false;
  const problem = new MatMulProblem(sizes);
  const fits = sizes.batches === 1 && sizes.a.along === 'depth' && problem.a.vectorized && sizes.depth <= STAGED_QUADS * 4;
  const layout = selection.variant(() => {
    const [rows, ...others] = [sizes.rows, sizes.batches, sizes.columns, sizes.depth].map(size => selection.changes(size));
    const isSmall = isBoundByDispatches(problem, profile);
    return fits && isSmall && !(selection.isSymbolic && others.includes(true)) ? layoutFor(sizes, rows, profile) : null;
  });
  if (layout !== null) selection.run(new QuantizingGemmProgram(problem, layout), [b, a]);
  return layout !== null;
}
