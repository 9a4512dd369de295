/** What the rewrites that read a weight's own words need to know of it. */
import {UnpackFormula, type Unpacking} from '../../programs/packed/unpack';
import type {PlanNode} from '../node';

/** Null unless the node unpacks a weight. */
export function unpackingOf({operation}: PlanNode): Unpacking|null {
  return operation?.kind === 'formula' && operation.formula instanceof UnpackFormula ? operation.formula.unpacking : null;
}
