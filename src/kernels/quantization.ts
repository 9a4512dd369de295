/** For ONNX's quantized operators, and its casts to floats of 16 bits. */
import {addNode} from '../graph/operand';
import {apply} from '../ops/elementwise';
import {reshape, scalar} from '../ops/views';
import {productOf} from '../symbolic/dim';
import {tableKernel} from './elementwise';
import {symbolicKernel, UNARY} from './kernel';

export const QUANTIZATION_KERNELS = [
  tableKernel('ExactDiv', ['a', 'b']),
  symbolicKernel<{least: number, most: number}>('Quantize', ({x, scale, zeroPoint}, {least, most}, graph) => {
    if (least === -128 && most === 127) return apply(graph, 'QuantizeToInt8', x, scale, zeroPoint);
    if (least === 0 && most === 255) return apply(graph, 'QuantizeToUint8', x, scale, zeroPoint);
    return apply(graph, 'Quantize', x, scale, zeroPoint, scalar(graph, least), scalar(graph, most));
  }),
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
