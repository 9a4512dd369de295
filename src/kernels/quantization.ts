/** For ONNX's quantized operators, and its casts to floats of 16 bits. */
import {addNode} from '../graph/operand';
import {reshape} from '../ops/views';
import {productOf} from '../symbolic/dim';
import {tableKernel} from './elementwise';
import {symbolicKernel, UNARY} from './kernel';

export const QUANTIZATION_KERNELS = [
  tableKernel('ExactDiv', ['a', 'b']),
  tableKernel('Quantize', ['x', 'scale', 'zeroPoint']),
  tableKernel('RoundToHalf', ['x']),
  tableKernel('RoundToBfloat', ['x']),
  // The scale and the zero point that spread the elements, and zero, over a uint8.
  symbolicKernel('ByteScale', ({x}, _, graph) => {
    const length = productOf(x.shape);
    return addNode(graph, 'byteScale', length, [reshape(x, [length])], [2], 'float32');
  }, UNARY),
];
