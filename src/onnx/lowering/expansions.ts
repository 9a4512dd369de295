/**
 * Finds the constants that only repeat a smaller one. Computed at load they would take their full size for good. Left to each
 * call they are views, which go into the loads of what reads them.
 */
import {operatorName} from '../file/decode';
import {NO_SLOT} from '../running/slots';
import type {OnnxValue} from '../values/value';
import type {ParsedNode, TensorNode} from './parse';

const EXPANDING = ['ConstantOfShape', 'Expand', 'Tile'];
/** They fuse too, so they may also be left to each call. */
const FUSING = [
  ...EXPANDING, 'Add', 'And', 'Cast', 'Div', 'Equal', 'Flatten', 'Identity', 'Mul', 'Neg', 'Not', 'Or', 'Reshape', 'Squeeze', 'Sub',
  'Transpose', 'Unsqueeze', 'Where',
];
const LEAST_ADDED_ELEMENTS = 2 ** 16;

export class Expansions {
  /** The slots that something needs as constants: weights to prepare, and inputs of work that is better done once. */
  private readonly neededAtLoad = new Set<number>();

  /** `nodes` are in an order in which they can run. */
  constructor(nodes: readonly ParsedNode[], initializers: Iterable<number>) {
    const constants = new Set([NO_SLOT, ...initializers]);
    const isFolded = (node: ParsedNode): boolean => node.kind === 'tensors' && !node.isRandom && node.inputs.every(i => constants.has(i));
    for (const node of nodes) if (isFolded(node)) node.outputs.forEach(slot => constants.add(slot));
    for (const node of [...nodes].reverse()) {
      if (node.kind !== 'tensors') continue;
      const {proto, operation, inputs, outputs, sizes} = node;
      const needsAll = isFolded(node) && (!FUSING.includes(operatorName(proto)) || outputs.some(slot => this.neededAtLoad.has(slot)));
      const weights = typeof operation === 'function' ? [] : operation.weights.map(position => inputs[position]);
      for (const slot of needsAll ? inputs : [...weights, ...sizes]) this.neededAtLoad.add(slot);
    }
  }

  /** For a node with constant inputs, and what it made of the first. */
  isLeftToCalls({proto, outputs}: TensorNode, input: OnnxValue, result: OnnxValue|undefined): boolean {
    return EXPANDING.includes(operatorName(proto)) && !this.neededAtLoad.has(outputs[0]) && result?.isOnHost === false &&
        result.size - input.size >= LEAST_ADDED_ELEMENTS;
  }
}
