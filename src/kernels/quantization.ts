/** For ONNX's DynamicQuantizeLinear. Quantize and ExactDiv are rows of the elementwise table. */
import {addNode} from '../graph/operand';
import {reshape} from '../ops/views';
import {kernel, UNARY} from './kernel';

export const QUANTIZATION_KERNELS = [
  // The scale and the zero point that spread the elements, and zero, over a uint8.
  kernel('ByteScale', ({x}, _, graph) => addNode(graph, 'byteScale', x.value.size, [reshape(x, [x.value.size])], [2], 'float32'), UNARY),
];
