/** Finds a model's head: the product that makes an output wide, and the elementwise nodes after it. It computes each position by itself. */
import {ELEMENTWISE} from './token_rules';

/** Those that quantize their input themselves are missing, as its scale depends on all positions. */
const PRODUCTS = [
  'MatMul', 'MatMulInteger', 'com.microsoft.MatMulBnb4', 'com.microsoft.MatMulIntegerToFloat', 'com.microsoft.MatMulNBits',
];
const MOST_NODES = 16;

export interface NodeView<Value> {
  readonly opType?: string;
  readonly inputs: readonly Value[];
  readonly outputs: readonly Value[];
}

/** A node of a head, and the place of the input by which the positions come to it. */
export interface Link<Node> {
  readonly node: Node;
  readonly position: number;
}

/**
 * The head of one of the `outputs`, from its product on. Nothing else reads what its nodes make. The caller must see to it that their
 * other inputs are the same for all positions.
 */
export function headOf<Value, Node extends NodeView<Value>>(
    output: Value, nodes: readonly Node[], outputs: readonly Value[]): Link<Node>[]|undefined {
  const reads = [...nodes.flatMap(({inputs}) => inputs), ...outputs];
  const endingIn = (value: Value, most: number): Link<Node>[]|undefined => {
    const node = nodes.find(each => each.outputs.length === 1 && each.outputs[0] === value);
    if (node?.opType === undefined || most === 0 || reads.indexOf(value) !== reads.lastIndexOf(value)) return undefined;
    if (PRODUCTS.includes(node.opType)) return [{node, position: 0}];
    for (const [position, input] of ELEMENTWISE.includes(node.opType) ? node.inputs.entries() : []) {
      const before = endingIn(input, most - 1);
      if (before !== undefined) return [...before, {node, position}];
    }
    return undefined;
  };
  return endingIn(output, MOST_NODES);
}

/** Whether an operand of this shape gives each row of a result the same numbers. */
export function isOneRow(shape: readonly (number|bigint)[]): boolean {
  return shape.slice(0, -1).every(size => Number(size) === 1);
}
