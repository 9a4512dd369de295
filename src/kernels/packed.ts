/**
 * Kernels of this backend's own, with which the ONNX loader keeps weights packed. Those that take a tensor give a list of one
 * result, or an empty list if the tensor is not packed as they need it. The caller then composes the result of standard ops.
 */
import type {Operand} from '../graph/operand';
import {allowingRounding, codesOfBytes, fromBytes, joined, type Parameter, repacked, scaled, unfilled} from '../ops/packed';
import type {CodeFormat, PackedFormat} from '../programs/packed/formats';
import type {Spread} from '../programs/packed/spread';
import {kernel, listOf} from './kernel';

function listed(result: Operand|null): Operand[] {
  return result === null ? [] : [result];
}

function parameterOf(given: Operand|undefined, spread: Spread): Parameter|null {
  return given === undefined ? null : {value: given.value, spread};
}

export const PACKED_KERNELS = [
  kernel<{bytes: Uint8Array, format: PackedFormat, shape: number[]}>(
      'PackedFromBytes', (_, {bytes, format, shape}, graph) => fromBytes(graph, bytes, format, shape)),
  kernel<{format: PackedFormat, shape: number[]}>('PackedUnfilled', (_, {format, shape}, graph) => unfilled(graph, format, shape)),
  kernel<{rows: number, format: PackedFormat, shape: number[]}>(
      'PackedConcat', (parts, {rows, format, shape}, graph) => joined(graph, listOf(parts), rows, format, shape)),
  kernel<Record<'scales'|'zeroPoints', Spread>>('PackedScaled', ({x, scales, zeroPoints}, spreads) =>
      listed(scaled(x, parameterOf(scales, spreads.scales), parameterOf(zeroPoints, spreads.zeroPoints)))),
  kernel('PackedAllowingRounding', ({x}) => listed(allowingRounding(x))),
  kernel<{format: CodeFormat, shape: number[]}>('PackedCodesOfBytes', ({x}, {format, shape}) => listed(codesOfBytes(x, format, shape))),
  kernel<{perm: number[]}>('PackedTranspose', ({x}, {perm}, graph) => listed(repacked(graph, x, perm))),
];
