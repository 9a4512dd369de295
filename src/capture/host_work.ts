/** A run computes with small inputs on the host, and leaves such results there. A trace has no data to do so. */
import type {Operand} from '../graph/operand';
import type {Value} from '../graph/value';
import {belongsOnHost} from '../ops/host';

function isSmall({size, dtype}: Value): boolean {
  return belongsOnHost(size, dtype);
}

/** It may have been broadcast. */
function isHostConstant(value: Value): boolean {
  return value.operation?.kind === 'view' ? isHostConstant(value.inputs[0]) : value.host !== null;
}

/** Whether a run might compute a result on the host. `values` are a snapshot's. */
export function mayNeedHost(values: readonly Value[], inputs: readonly (Operand|null)[], results: readonly Operand[]): boolean {
  // An input that is a variable is not followed.
  if (inputs.includes(null)) return true;
  const onHost = new Set(inputs.map(data => data?.value));
  for (const value of values) {
    if (!value.inputs.some(input => onHost.has(input))) continue;
    const isUsable = (input: Value): boolean =>
        (onHost.has(input) || isHostConstant(input)) && (value.operation?.kind === 'view' || isSmall(input));
    if (isSmall(value) && value.inputs.every(isUsable)) onHost.add(value);
  }
  return results.some(({value}) => value.operation !== null && onHost.has(value));
}
