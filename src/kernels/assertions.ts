/** The kernels with which the ONNX loader refuses numbers that only the GPU has. */
import {asserting, type Range} from '../ops/assertions';
import type {FaultMessage} from '../runtime/errors/verdicts';
import {tableKernel} from './elementwise';
import {symbolicKernel} from './kernel';

export const ASSERTION_KERNELS = [
  symbolicKernel<{ranges: Range[], message: FaultMessage}>('Assert', ({x, tested}, {ranges, message}, graph) =>
      asserting(graph, x, tested, ranges, message)),
  tableKernel('HasWrapped', ['a', 'b']),
];
