/** For ONNX's quantized operators. */
import {addNode} from '../graph/operand';
import {reshape} from '../ops/views';
import {tableKernel} from './elementwise';
import {kernel, UNARY} from './kernel';

export const QUANTIZATION_KERNELS = [
  tableKernel('ExactDiv', ['a', 'b']),
  tableKernel('Quantize', ['x', 'scale', 'zeroPoint']),
  // The scale and the zero point that spread the elements, and zero, over a uint8.
  kernel('ByteScale', ({x}, _, graph) => addNode(graph, 'byteScale', x.value.size, [reshape(x, [x.value.size])], [2], 'float32'), UNARY),
];
