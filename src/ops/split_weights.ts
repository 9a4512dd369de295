/** Reads a packed weight that passes a binding, one part at a time. */
import type {Graph} from '../graph/graph';
import {deviceDType, type Operand, operand} from '../graph/operand';
import type {Packed} from '../graph/packed';
import {packedValue, type Value} from '../graph/value';
import type {Dim} from '../symbolic/dim';

export interface RowsOfPart {
  /** [count, length of a row] */
  readonly rows: Operand;
  readonly first: number;
  readonly count: number;
}

export function isSplit({value}: Operand<Dim>): boolean {
  return value.packed !== null && value.packed.parts.length > 1;
}

/** Throws the device's limit if the weight was reshaped so that a row lies in two parts. */
export function rowsOfParts(graph: Graph, weight: Operand<Dim>, length: number): RowsOfPart[] {
  const packed = weight.value.packed as Packed<Value>;
  if (packed.partSize % length !== 0) graph.assertFits(weight.value.size);
  return packed.split().map(part => {
    const count = part.unpacking.size / length;
    return {rows: operand(packedValue(part, deviceDType(weight)), [count, length]), first: part.unpacking.first / length, count};
  });
}
