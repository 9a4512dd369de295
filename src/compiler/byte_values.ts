/** Finds the integers that are sure to have 8 bits. A type in a model's file proves nothing, as a caller can feed any int32. */
import type {SlidingWindow} from '../programs/window/window';
import {decide} from '../symbolic/derived';
import {isPadded} from '../wgsl/index_map';
import type {ByteFormat} from '../wgsl/storage';
import {Keep, type NodeList} from './node';
import {isMeaning, type Operation, sizesOf} from './operation';

export function formatQuantizedBy(operation: Operation|null): ByteFormat|undefined {
  const name = operation?.kind === 'elementwise' && operation.name;
  return name === 'QuantizeToInt8' ? 'int8' : name === 'QuantizeToUint8' ? 'uint8' : undefined;
}

/** The maximum of nothing but padding is the least int32. */
function alwaysMeetsInput({input, output, filter, strides, dilations, pads}: SlidingWindow): boolean {
  return input.every((size, i) => dilations[i] === 1 && pads[i] < filter[i] && size > 0 && (output[i] - 1) * strides[i] - pads[i] < size);
}

/** Whether each element of its result is one of its inputs'. */
function onlyPicks(operation: Operation): boolean {
  if (!isMeaning(operation, 'pool')) return operation.kind === 'view' ? !isPadded(operation.map) : isMeaning(operation, 'concat');
  return operation.attrs.kind.startsWith('max') && decide(alwaysMeetsInput, sizesOf(operation).attrs.window);
}

/** By slot. */
export function byteValuesOf({nodes, order}: NodeList): Map<number, ByteFormat> {
  const formats = new Map<number, ByteFormat>();
  for (const slot of order) {
    const {operation, inputs} = nodes[slot];
    const given = formats.get(inputs[0]);
    const keepsIt = given !== undefined && inputs.every(input => formats.get(input) === given) && onlyPicks(operation as Operation);
    const format = keepsIt ? given : formatQuantizedBy(operation);
    if (format !== undefined) formats.set(slot, format);
  }
  return formats;
}

/** Those that do not outlive the plan. */
export function temporaryBytesOf(list: NodeList): Map<number, ByteFormat> {
  return new Map([...byteValuesOf(list)].filter(([slot]) => list.nodes[slot].keep === Keep.No));
}
