/** onnxruntime-genai's builder leaves the size of a cache's heads symbolic, though its weights allow only one. */
import type {GraphProto, NodeProto} from 'onnx-buf';
import {operatorName} from '../file/decode';

/** Between attention and its projection, these keep the width. */
const PASSING = new Set(['Cast', 'Mul']);
const MOST_PASSED = 3;
const PACKED_PRODUCTS = new Set(['com.microsoft.MatMulNBits', 'com.microsoft.MatMulBnb4']);

function intOf({attribute}: NodeProto, name: string): number {
  return Number(attribute.find(each => each.name === name)?.i);
}

/** By the names of GroupQueryAttention's pasts and presents, where the projection that follows it tells the size. */
export function headSizesIn({node: nodes, initializer}: GraphProto): Map<string, number> {
  const matrices = new Map(initializer.filter(({dims}) => dims.length === 2).map(({name, dims}) => [name, Number(dims[0])]));
  const readers = new Map(nodes.flatMap(node => node.input.slice(0, node.opType === 'Mul' ? 2 : 1).map(name => [name, node] as const)));
  const widthOf = (name: string, passed = 0): number => {
    const reader = readers.get(name);
    if (reader === undefined) return NaN;
    const operator = operatorName(reader);
    if (PACKED_PRODUCTS.has(operator)) return intOf(reader, 'K');
    if (operator === 'MatMul') return matrices.get(reader.input[1]) ?? NaN;
    return PASSING.has(operator) && passed < MOST_PASSED ? widthOf(reader.output[0], passed + 1) : NaN;
  };
  return new Map(nodes.filter(node => operatorName(node) === 'com.microsoft.GroupQueryAttention').flatMap(node => {
    const size = widthOf(node.output[0]) / intOf(node, 'num_heads');
    const caches = [...node.input.slice(3, 5), ...node.output.slice(1, 3)];
    return Number.isInteger(size) && size > 0 ? caches.map(name => [name, size] as const) : [];
  }));
}
