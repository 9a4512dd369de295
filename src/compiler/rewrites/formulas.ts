/** The meanings that can be computed at one index, inside another dispatch. */
import {product} from '../../arithmetic';
import {DenseFormula} from '../../programs/gemm/dense_formula';
import {ResizeProgram} from '../../programs/image/resize';
import {ConcatProgram} from '../../programs/indexing/concat';
import {DepthwiseFormula} from '../../programs/window/depthwise_formula';
import {PoolProgram} from '../../programs/window/pool';
import type {Formula} from '../../wgsl/formula';
import type {PlanNode} from '../node';
import {isMeaning} from '../operation';
import {formulaOperation} from '../primitive';

/** A larger window keeps the threads that load it busy for longer than a dispatch takes. */
const MOST_POOLED_TAPS = 9;

function formulaOf({operation, dtype}: PlanNode): Formula|null {
  if (isMeaning(operation, 'depthwise')) return DepthwiseFormula.suits(operation.attrs) ? new DepthwiseFormula(operation.attrs) : null;
  if (isMeaning(operation, 'matMul')) return DenseFormula.suits(operation.attrs) ? new DenseFormula(operation.attrs) : null;
  if (isMeaning(operation, 'resize')) return new ResizeProgram(operation.result.shape[0], operation.result.shape[3], operation.attrs);
  if (isMeaning(operation, 'concat')) return new ConcatProgram(operation.attrs.rows, operation.attrs.lengths);
  if (!isMeaning(operation, 'pool')) return null;
  const {window, kind} = operation.attrs;
  return product(window.filter) <= MOST_POOLED_TAPS ? new PoolProgram(window, kind, dtype) : null;
}

/** The node as one that is computed where it is read, if it can be. */
export function inlined(node: PlanNode): PlanNode|null {
  const formula = formulaOf(node);
  return formula && {...node, operation: formulaOperation(formula), isInLoad: true};
}
