/** A run computes with small inputs on the host, and checks indices and leaves results there. A trace has no data to do so. */
import {isMeaning} from '../compiler/operation';
import type {Operand} from '../graph/operand';
import type {Value} from '../graph/value';
import {belongsOnHost} from '../ops/host';
import {constantBehind, indexInputOf} from './index_inputs';

function isSmall({size, dtype}: Value): boolean {
  return belongsOnHost(size, dtype);
}

function indicesOf({operation, inputs}: Value): Value|null {
  if (isMeaning(operation, 'gather') || isMeaning(operation, 'scatterAdd')) return inputs[1];
  return isMeaning(operation, 'lastUpdates') ? inputs[0] : null;
}

/** Whether a run might check an index that a replay does not, or compute a result on the host. `values` are a snapshot's. */
export function mayNeedHost(values: readonly Value[], inputs: readonly (Operand|null)[], results: readonly Operand[]): boolean {
  // An input that is a variable is not followed.
  if (inputs.includes(null)) return true;
  const onHost = new Set(inputs.map(data => data?.value));
  for (const value of values) {
    if (!value.inputs.some(input => onHost.has(input))) continue;
    const indices = indicesOf(value);
    if (indices !== null && onHost.has(indices) && !indexInputOf(value, inputs)?.isExact) return true;
    const isUsable = (input: Value): boolean =>
        (onHost.has(input) || constantBehind(input) !== null) && (value.operation?.kind === 'view' || isSmall(input));
    if (isSmall(value) && value.inputs.every(isUsable)) onHost.add(value);
  }
  return results.some(({value}) => value.operation !== null && onHost.has(value));
}
