/** Merges each BatchNormalization into the convolution before it, whose weights then absorb it. */
import type {NodeProto} from 'onnx-buf';
import {fileNodesOf} from './file_nodes';
import {isNamed} from './node_order';

/** No file can name it: an operator is refused before this if its name is not in the table of standard ones. */
export const NORMALIZED_CONV = 'Conv + BatchNormalization';

const NORM_ATTRIBUTES = ['consumed_inputs', 'epsilon', 'is_test', 'momentum', 'spatial', 'training_mode'];

function isPlainInference({attribute, input, output}: NodeProto): boolean {
  const isHarmless = ({name, i}: NodeProto['attribute'][number]): boolean =>
      name === 'spatial' ? i !== 0n : name === 'training_mode' ? i === 0n : NORM_ATTRIBUTES.includes(name);
  return input.length === 5 && input.every(isNamed) && output.length === 1 && attribute.every(isHarmless);
}

/** Merging would hide what is wrong with any other. */
function isValidConv({opType, attribute, input, output}: NodeProto): boolean {
  return opType === 'Conv' && input.length <= 3 && output.length === 1 && !attribute.some(({name}) => NORM_ATTRIBUTES.includes(name));
}

/** The merged node has the convolution's three inputs, then the normalization's four parameters. */
export function foldBatchNorms<Node extends NodeProto>(nodes: readonly Node[], graphOutputs: readonly string[]): Node[] {
  const readers = new Map<string, number>();
  for (const name of [...graphOutputs, ...nodes.flatMap(({input}) => input)]) readers.set(name, (readers.get(name) ?? 0) + 1);
  const convolutions = new Map(nodes.filter(isValidConv).map(node => [node.output[0], node]));
  const absorbed = new Set<NodeProto>();
  return nodes.map(node => {
    const [source, ...parameters] = node.input;
    const conv = node.opType === 'BatchNormalization' && readers.get(source) === 1 ? convolutions.get(source) : undefined;
    if (conv === undefined || !isPlainInference(node)) return node;
    absorbed.add(conv);
    const [x = '', filter = '', bias = ''] = conv.input;
    const attribute = [...conv.attribute, ...node.attribute];
    const input = [x, filter, bias, ...parameters];
    return {...conv, domain: '', opType: NORMALIZED_CONV, input, output: node.output, attribute, merged: fileNodesOf([conv, node])};
  }).filter(node => !absorbed.has(node));
}
