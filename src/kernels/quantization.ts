/** For ONNX's quantized operators, and its casts to floats of 16 bits. */
import {addNode} from '../graph/operand';
import {apply} from '../ops/elementwise';
import {reshape} from '../ops/views';
import {productOf} from '../symbolic/dim';
import {tableKernel} from './elementwise';
import {symbolicKernel, UNARY} from './kernel';

export const QUANTIZATION_KERNELS = [
  tableKernel('ExactDiv', ['a', 'b']),
  tableKernel('Quantize', ['x', 'scale', 'zeroPoint']),
  tableKernel('RoundToHalf', ['x']),
  tableKernel('RoundToBfloat', ['x']),
  // x itself, of which the loader knows that it has 8 bits. A packed value tells that by its format, and one on the host is small.
  symbolicKernel<{isSigned: boolean}>('KnownBytes', ({x}, {isSigned}, graph) =>
      graph.profile.hasByteDots && x.value.packed === null && x.value.host === null ?
          apply(graph, isSigned ? 'KnownInt8' : 'KnownUint8', x) : x),
  // The scale and the zero point that spread the elements, and zero, over a uint8.
  symbolicKernel('ByteScale', ({x}, _, graph) => {
    const length = productOf(x.shape);
    return addNode(graph, 'byteScale', length, [reshape(x, [length])], [2], 'float32');
  }, UNARY),
];
