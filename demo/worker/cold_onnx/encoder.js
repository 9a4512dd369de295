/** A text encoder of BERT-mini's size as an ONNX file, with seeded weights, so that there is nothing to download. */
import {int64, modelBytes, node, scalar} from '../../../bench/onnx/model_writer.js';
import {hash} from '../../../bench/seeded.js';

export const VOCABULARY = 1000;
const [LAYERS, WIDTH, HEADS, POSITIONS] = [4, 256, 4, 128];

/** Each function adds to the graph, and gives the name of the new value. */
function graphWriter() {
  const [nodes, weights] = [[], new Map()];
  const constant = tensor => {
    const name = `constant${weights.size}`;
    weights.set(name, tensor);
    return name;
  };
  return {
    nodes, weights,
    op(opType, input, attributes) {
      const name = `${opType}${nodes.length}`;
      nodes.push(node(opType, input, name, attributes, {name}));
      return name;
    },
    weight: (shape, spread, centre = 0) => constant({
      type: 'float32', shape,
      values: new Float32Array(shape.reduce((a, b) => a * b)).map((_, i) => centre + spread * (hash(i, weights.size) / 2 ** 31 - 1)),
    }),
    number: value => constant(scalar(value)),
    integers: (...values) => constant(int64(...values)),
  };
}

/** From `input_ids` to `last_hidden_state`, in the standard operators that exporters write. */
export function encoderBytes() {
  const {nodes, weights, op, weight, number, integers} = graphWriter();
  const linear = (x, from, to) => op('Add', [op('MatMul', [x, weight([from, to], Math.sqrt(3 / from))]), weight([to], 0.1)]);
  const normalizedSum = (a, b) => op('LayerNormalization', [op('Add', [a, b]), weight([WIDTH], 0.1, 1), weight([WIDTH], 0.1)]);
  const gelu = x => op('Mul', [op('Mul', [x, op('Add', [op('Erf', [op('Div', [x, number(Math.SQRT2)])]), number(1)])]), number(0.5)]);
  const attention = x => {
    const heads = perm => op('Transpose', [op('Reshape', [linear(x, WIDTH, WIDTH), integers(0, 0, HEADS, WIDTH / HEADS)])], {perm});
    const scores = op('Div', [op('MatMul', [heads([0, 2, 1, 3]), heads([0, 2, 3, 1])]), number(Math.sqrt(WIDTH / HEADS))]);
    const mixed = op('MatMul', [op('Softmax', [scores], {axis: -1}), heads([0, 2, 1, 3])]);
    return linear(op('Reshape', [op('Transpose', [mixed], {perm: [0, 2, 1, 3]}), integers(0, 0, WIDTH)]), WIDTH, WIDTH);
  };
  const length = op('Gather', [op('Shape', ['input_ids']), integers(1)]);
  let x = normalizedSum(
      op('Gather', [weight([VOCABULARY, WIDTH], 1), 'input_ids']), op('Slice', [weight([POSITIONS, WIDTH], 1), integers(0), length]));
  for (let layer = 0; layer < LAYERS; layer++) {
    x = normalizedSum(x, attention(x));
    x = normalizedSum(x, linear(gelu(linear(x, WIDTH, 4 * WIDTH)), 4 * WIDTH, WIDTH));
  }
  nodes.at(-1).output = ['last_hidden_state'];
  return modelBytes({
    opset: 17, nodes, weights: Object.fromEntries(weights),
    inputs: {input_ids: {type: 'int64', shape: ['batch', 'tokens']}}, outputs: {last_hidden_state: 'float32'},
  });
}
