/** Small decoders in the forms that exporters write, and sequences that are generated with them. */
import * as tf from '@tensorflow/tfjs-core';
import {contentsOf, data, int64, modelBytes, node, noise, scalar, typeCode} from './onnx_models.js';
import {nodeWithGraphs} from './onnx_subgraphs.js';
import {inFloat16} from './short_floats.js';

const MICROSOFT = {domain: 'com.microsoft'};
export const VOCABULARY = 11;

function scaled({shape, values}, factor) {
  return data('float32', values.map(value => value * factor), shape);
}

export function angleTables(rows, pairs) {
  const angles = Array.from({length: rows * pairs}, (_, i) => Math.floor(i / pairs) * 100 ** (-(i % pairs) / pairs));
  return [Math.cos, Math.sin].map(turn => data('float32', angles.map(turn), [rows, pairs]));
}

/**
 * `attention` is 'grouped' for GroupQueryAttention, or 'composed' for standard operators with a mask that is built from shapes.
 * `attributes` go to GroupQueryAttention. `tilesHeads`, `fill` and `softmaxAxis` can make a composed attention differ from the usual one.
 * With `castsCaches` its presents are casts of the joined caches to the type that they have. With `rotatesHalves` it turns
 * queries and keys as Llama's export does. `lastHeadSize` is that of the last layer's heads.
 * `cross` adds attention to `encoder_states`, whose keys and values are 'computed' in each call, or 'cached' after the first.
 * `type` is that of all its floats. `norms` of each head of q and k are 'inside' GroupQueryAttention, or nodes 'before' it.
 * `normsValues` adds such a node for v. The last `borrowers` layers use the caches of the layer before them.
 * With `sections`, MRotaryEmbedding turns q and k by `places`.
 */
export function decoderBytes({
  attention = 'grouped', layers = 2, heads = 4, kvHeads = 2, headSize = 16, pairs = headSize / 2, rows = 1024, isPacked = false,
  hasPositions = false, hasBias = false, attributes = {}, tilesHeads = false, fill = -3e38, softmaxAxis = -1, isInBranch = false,
  castsCaches = false, rotatesHalves = false, lastHeadSize = headSize, cross, weightScale = 0.5, type = 'float32', norms,
  hasSinks = false, borrowers = 0, sections, normsValues = false,
}) {
  const width = heads * headSize;
  const [nodes, weights] = [[], {}];
  const constant = tensor => {
    const name = `w${Object.keys(weights).length}`;
    weights[name] = type === 'float16' ? inFloat16(tensor) : tensor;
    return name;
  };
  const add = (op, inputs, given = {}, fields = {}, outputs = [`v${nodes.length}`]) => {
    nodes.push(node(op, inputs, outputs, given, fields));
    return outputs[0];
  };
  // Nodes that only one of two equivalent forms has must not change the weights after them.
  let ownNodes = 0;
  const seed = () => nodes.length - ownNodes;
  const dense = (x, from, to) => add('MatMul', [x, constant(scaled(noise([from, to], seed()), weightScale / from ** 0.5))]);
  const gain = () => constant(noise([width], seed()));
  const sizeOf = (x, axis) => add('Gather', [add('Shape', [x]), constant(scalar(axis, 'int64'))]);
  const [one, cos, sin] = [int64(1), ...angleTables(rows, Math.max(pairs, 1))].map(constant);
  const inputs = {input_ids: {type: 'int64', shape: ['b', 's']}, attention_mask: {type: 'int64', shape: ['b', 't']}};
  if (hasPositions) inputs.position_ids = {type: 'int64', shape: ['b', 's']};
  if (sections) inputs.places = {type: 'int64', shape: [3, 'b', 's']};
  if (hasBias) inputs.bias = {type, shape: [1, heads, 's', 't']};
  const outputs = {logits: type};
  const total = sizeOf('attention_mask', 1);
  const lengths = [add('Sub', [add('ReduceSum', ['attention_mask', one]), one]), total].map(x => add('Cast', [x], {to: 6}));

  const grouped = (x, pasts, presents, headSize) => {
    const sizes = [heads, kvHeads, kvHeads].map(count => count * headSize);
    const borrows = presents.length === 0;
    const nothing = () => add('ConstantOfShape', [joined(...listOf('input_ids', 0), constant(int64(0, sizes[1])))]);
    const empty = borrows && add('Cast', [nothing()], {to: typeCode(type)});
    const qkv = borrows ? [dense(x, width, sizes[0]), empty, empty] :
        isPacked ? [dense(x, width, sizes[0] + 2 * sizes[1]), '', ''] : sizes.map(size => dense(x, width, size));
    const gains = [1, 2].map(i => norms ? constant(noise([headSize], i)) : '');
    const {q_norm_epsilon: ofQ, k_norm_epsilon: ofK, qk_norm_epsilon: epsilon = 1e-6, ...others} = attributes;
    for (const i of borrows ? [0] : [0, 1]) {
      if (norms === 'before') {
        const byHead = add('Reshape', [qkv[i], constant(int64(0, -1, headSize))]);
        const normed = add('SimplifiedLayerNormalization', [byHead, gains[i]], {epsilon: [ofQ, ofK][i] ?? epsilon});
        qkv[i] = add('Reshape', [normed, constant(int64(0, -1, sizes[i]))]);
        ownNodes += 3;
      }
      if (sections) {
        const turning = {...sections, num_heads: sizes[i] / headSize, rotary_embedding_dim: 2 * pairs};
        qkv[i] = add('MRotaryEmbedding', [qkv[i], 'places', cos, sin], turning, MICROSOFT);
      }
    }
    if (normsValues) {
      const normed = add('SimplifiedLayerNormalization', [add('Reshape', [qkv[2], constant(int64(0, -1, headSize))]), gains[0]]);
      qkv[2] = add('Reshape', [normed, constant(int64(0, -1, sizes[2]))]);
    }
    const rotates = pairs > 0 && !sections;
    const rest = [
      ...rotates ? [cos, sin] : ['', ''], hasPositions ? 'position_ids' : '', hasBias ? 'bias' : '',
      ...hasSinks || norms === 'inside' ? [hasSinks ? constant(scaled(noise([heads], 3), 4)) : ''] : [],
      ...norms === 'inside' ? ['', '', ...gains] : [],
    ];
    const all = {num_heads: heads, kv_num_heads: kvHeads, do_rotary: Number(rotates), ...norms === 'before' ? others : attributes};
    const results = [`v${nodes.length}`, ...borrows ? [`k${nodes.length}`, `u${nodes.length}`] : presents];
    return add('GroupQueryAttention', [...qkv, ...pasts, ...lengths, ...rest], all, MICROSOFT, results);
  };

  const range = (start, end) => add('Range', [start, end, constant(scalar(1, 'int64'))]);
  const positions = range(add('Sub', [total, sizeOf('input_ids', 1)]), total);
  const isSeen = add('LessOrEqual', [range(constant(scalar(0, 'int64')), total), add('Unsqueeze', [positions, one])]);
  const isToken = add('Cast', [add('Unsqueeze', ['attention_mask', constant(int64(1, 2))])], {to: 9});
  const padding = add('Where', [isToken, constant(scalar(0)), constant(scalar(-Infinity))]);
  const listOf = (y, ...axes) => axes.map(axis => add('Unsqueeze', [sizeOf(y, axis), constant(int64(0))]));
  const joined = (...lists) => add('Concat', lists, {axis: 0});
  const shapedLike = (x, y, ...sizes) => add('Reshape', [y, joined(...listOf(x, 0, 1), constant(int64(...sizes)))]);
  const headsOf = (x, count, size) => add('Transpose', [shapedLike(x, dense(x, width, count * size), count, size)], {perm: [0, 2, 1, 3]});
  const mergedHeads = (x, seen, size) => shapedLike(x, add('Transpose', [seen], {perm: [0, 2, 1, 3]}), heads * size);
  const rotated = (y, size) => {
    const [cosines, sines] = angleTables(rows, size / 2).map(table => {
      const half = add('Gather', [constant(table), hasPositions ? 'position_ids' : add('Unsqueeze', [positions, constant(int64(0))])]);
      return add('Unsqueeze', [add('Concat', [half, half], {axis: -1}), one]);
    });
    const [low, high] = [0, size / 2].map(start => add('Slice', [y, ...[start, start + size / 2, 3].map(each => constant(int64(each)))]));
    return add('Add', [add('Mul', [y, cosines]), add('Mul', [add('Concat', [add('Neg', [high]), low], {axis: -1}), sines])]);
  };
  const composed = (x, pasts, presents, headSize) => {
    const [q, ...added] = [heads, kvHeads, kvHeads].map(count => headsOf(x, count, headSize))
        .map((part, i) => rotatesHalves && i < 2 ? rotated(part, headSize) : part);
    const [k, v] = added.map((part, i) => {
      const whole = add('Concat', [pasts[i], part], {axis: 2}, {}, castsCaches ? undefined : [presents[i]]);
      const cache = castsCaches ? add('Cast', [whole], {to: typeCode(type)}, {}, [presents[i]]) : whole;
      const [batch, keys] = listOf(cache, 0, 2);
      const [axis, counts] = tilesHeads ? [1, [heads / kvHeads, kvHeads]] : [2, [kvHeads, heads / kvHeads]];
      const shapeWith = (...sizes) => joined(batch, constant(int64(...sizes)), keys, constant(int64(headSize)));
      return add('Reshape', [add('Expand', [add('Unsqueeze', [cache, constant(int64(axis))]), shapeWith(...counts)]), shapeWith(heads)]);
    });
    const turned = add('Mul', [add('Transpose', [k], {perm: [0, 1, 3, 2]}), constant(scalar(0.7))]);
    const scores = add('Div', [add('MatMul', [q, turned]), constant(scalar(headSize ** 0.5))]);
    const causal = add('Where', [add('Slice', [isSeen, constant(int64(0)), ...listOf(k, 2), one]), scores, constant(scalar(fill))]);
    const weights = add('Softmax', [add('Add', [causal, padding])], {axis: softmaxAxis});
    const seen = add('MatMul', [add('Where', [add('IsNaN', [weights]), constant(scalar(0)), weights]), v]);
    return mergedHeads(x, seen, headSize);
  };

  const declareCaches = (prefix, shape) => {
    const [pasts, presents] = ['past', 'present'].map(time => ['key', 'value'].map(part => `${time}.${prefix}.${part}`));
    for (const name of pasts) inputs[name] = {type, shape};
    for (const name of presents) outputs[name] = type;
    return [pasts, presents];
  };
  const toEncoder = (x, layer) => {
    inputs.encoder_states = {type, shape: ['b', 'e', width]};
    let [k, v] = [0, 1].map(() => headsOf('encoder_states', heads, headSize));
    if (cross === 'cached') {
      inputs.use_cache_branch = {type: 'bool', shape: [1]};
      const [pasts, presents] = declareCaches(`${layer}.encoder`, ['b', heads, 'c', headSize]);
      const passing = names => ({
        nodes: names.map(name => node('Identity', [name], `${name}.passed`)),
        outputs: Object.fromEntries(names.map(name => [`${name}.passed`, type])),
      });
      nodes.push(nodeWithGraphs('If', ['use_cache_branch'], presents, {then_branch: passing(pasts), else_branch: passing([k, v])}));
      [k, v] = presents;
    }
    const scores = add('MatMul', [headsOf(x, heads, headSize), add('Transpose', [k], {perm: [0, 1, 3, 2]})]);
    return mergedHeads(x, add('MatMul', [add('Softmax', [scores], {axis: -1}), v]), headSize);
  };

  let x = add('Gather', [constant(noise([VOCABULARY, width], 1)), 'input_ids']);
  if (attention === 'composed') x = add('Add', [x, add('Gather', [constant(noise([rows, width], 2)), positions])]);
  let normed = add('SimplifiedLayerNormalization', [x, gain()]);
  const addAndNorm = y => {
    const names = [`n${nodes.length}`, '', '', `s${nodes.length}`];
    add('SkipSimplifiedLayerNormalization', [x, y, gain()], {epsilon: 1e-6}, MICROSOFT, names);
    [normed, , , x] = names;
  };
  for (let layer = 0; layer < layers; layer++) {
    const size = layer === layers - 1 ? lastHeadSize : headSize;
    const lender = layers - borrowers - 1;
    const [pasts, presents] = layer > lender ? [['key', 'value'].map(part => `present.${lender}.${part}`), []] :
                                               declareCaches(layer, ['b', kvHeads, 'p', size]);
    addAndNorm(dense((attention === 'grouped' ? grouped : composed)(normed, pasts, presents, size), heads * size, width));
    if (cross !== undefined) addAndNorm(toEncoder(normed, layer));
    const gate = dense(normed, width, width);
    addAndNorm(dense(add('Mul', [add('Mul', [gate, add('Sigmoid', [gate])]), dense(normed, width, width)]), width, width));
  }
  add('Identity', [dense(normed, width, VOCABULARY)], {}, {}, ['logits']);
  if (!isInBranch) return modelBytes({nodes, inputs, weights, outputs});
  const merged = Object.fromEntries(Object.keys(outputs).map(name => [`merged.${name}`, type]));
  const branch = {nodes, outputs};
  const choice = nodeWithGraphs('If', ['use_cache_branch'], Object.keys(merged), {then_branch: branch, else_branch: branch});
  return modelBytes({nodes: [choice], inputs: {...inputs, use_cache_branch: {type: 'bool', shape: [1]}}, weights, outputs: merged});
}

/** The state of a batch of sequences. It is immutable, so that it can branch. */
export class Batch {
  /** `padding` has, for each sequence, how many of the first tokens' last are padding. */
  constructor(model, caches, length, padding, outputs = []) {
    Object.assign(this, {model, caches, length, padding, outputs});
  }

  /** With `rows`, the caches start with that capacity. */
  static empty(model, padding = [0], rows = 0) {
    const pasts = model.inputs.filter(({name}) => name.startsWith('past'));
    return new Batch(model, pasts.map(({shape}) => tf.zeros([padding.length, shape[1], rows, shape[3]])), 0, padding);
  }

  /** `others` has a function for each input that it does not know. */
  inputsFor(count, seed, others = {}) {
    const {model, caches, padding} = this;
    const [batch, total] = [padding.length, this.length + count];
    const table = (columns, element) =>
        tf.tensor(Int32Array.from({length: batch * columns}, (_, i) => element(Math.floor(i / columns), i % columns)), [batch, columns]);
    const makers = {
      input_ids: () => table(count, (row, i) => (seed + 3 * row + (this.length + i) ** 2) % VOCABULARY),
      attention_mask: () => table(total, (row, i) => Number(i < total - padding[row])),
      position_ids: () => table(count, (_, i) => this.length + i + 2),
      places: () => tf.tensor(Int32Array.from({length: 3 * batch * count}, (_, i) => (this.length + 7 * i) % 40), [3, batch, count]),
      use_cache_branch: () => tf.tensor([this.length > 0]),
      bias: shape => tf.tensor(noise([shape[1] * count * total], total).values, [1, shape[1], count, total]),
      ...others,
    };
    let next = 0;
    return Object.fromEntries(model.inputs.map(({name, shape}) => [name, makers[name]?.(shape) ?? caches[next++]]));
  }

  after(count, results) {
    const outputs = this.model.outputs.map(({name}) => results[name]);
    return new Batch(this.model, outputs.slice(1), this.length + count, this.padding, outputs);
  }

  extended(count, seed = 0) {
    return this.after(count, tf.tidy(() => this.model.execute(this.inputsFor(count, seed))));
  }

  /** As `assertSameResults` takes them. */
  read(count = Infinity) {
    return contentsOf(this.outputs.slice(0, count));
  }

  dispose() {
    tf.dispose([this.outputs, this.caches]);
  }
}
