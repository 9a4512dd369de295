/** The kernels with which the ONNX loader refuses numbers that only the GPU has. */
import {guard, type Range} from '../ops/guards';
import type {FaultMessage} from '../runtime/errors/verdicts';
import {tableKernel} from './elementwise';
import {symbolicKernel} from './kernel';

export const GUARD_KERNELS = [
  symbolicKernel<{ranges: Range[], message: FaultMessage}>('Guard', ({x, tested}, {ranges, message}, graph) =>
      guard(graph, x, tested, ranges, message)),
  tableKernel('HasWrapped', ['a', 'b']),
];
