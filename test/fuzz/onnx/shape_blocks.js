/** Blocks that move elements, by amounts that they compute from sizes. Each takes a Writer and a Random, and gives a value. */
import {data, int64, scalar} from '../../support/onnx_models.js';
import {FREE, isFixed, like} from './writer.js';

const NO_END = 2n ** 63n - 1n;

const freed = (x, name, axis) => like(x, name, {[axis]: FREE});
const allFree = (name, rank) => ({name, dims: Array(rank).fill(FREE)});
/** A list as a value that broadcasts along an axis of `x`. */
const along = (g, list, x, axis) => g.op('Reshape', [list, x.dims.map((_, each) => each === axis ? -1 : 1)]);

export const SHAPE_BLOCKS = {
  shapesAsOutputs(g) {
    const x = g.take();
    const y = like(x, g.op('Relu', [x]));
    for (const name of [g.op('Shape', [y]), g.list(g.amount(y), g.op('Size', [y])), g.cast(g.amount(y))]) g.expose(name);
    return y;
  },

  scaleBySize(g, random) {
    const x = g.take();
    const size = random.pick([() => g.size(x, g.axis(x)), () => g.op('Size', [x]), () => g.op('ReduceProd', [g.op('Shape', [x])])])();
    const scaled = g.op('Div', [x, g.op('Sqrt', [g.cast(g.op('Max', [size, 1]))])]);
    return like(x, g.op('Add', [scaled, g.op('Div', [g.cast(g.smallAmount(x, 7)), scalar(4)])]));
  },

  /** A computed 0 copies the input's size, unless `allowzero` is set. */
  reshapeToSizes(g, random) {
    const x = g.take();
    const order = random.shuffled([...x.dims.keys()]);
    const sizes = g.sizes(x);
    const shape = g.list(...order.map(axis => sizes[axis]));
    return {name: g.op('Reshape', [x, shape], {allowzero: random.int(0, 1)}), dims: order.map(axis => x.dims[axis])};
  },

  reshapeWithWildcards(g, random) {
    const x = g.take('..c');
    const channels = x.dims[2];
    const [shape, dims] = random.pick([
      [[0, -1], [x.dims[0], FREE]], [[-1, channels], [FREE, channels]], [[0, 0, -1, 1], [...x.dims, 1]],
      [[-1, 2, channels], [FREE, 2, channels]], [[0, channels, -1], [x.dims[0], channels, x.dims[1]]],
    ]);
    return {name: g.op('Reshape', [x, shape]), dims};
  },

  flatten(g, random) {
    const x = g.take();
    return allFree(g.op('Flatten', [x], {axis: random.int(0, x.dims.length)}), 2);
  },

  /** Its rank depends on which sizes are 1. */
  squeezeAll(g) {
    const x = g.take();
    const squeezed = g.op('Squeeze', [x]);
    g.expose(g.op('Neg', [squeezed]));
    return like(x, g.op('Mul', [x, g.cast(g.op('Size', [g.op('Shape', [squeezed])]))]));
  },

  /** As Swin does, it pads to whole windows. */
  windows(g) {
    const x = g.take('..c');
    const [batch, length, channels] = g.sizes(x);
    const missing = g.op('Mod', [g.op('Sub', [4, g.op('Mod', [length, 4])]), 4]);
    const padded = like(x, g.op('Pad', [x, g.list(0, 0, 0, 0, missing, 0)]));
    const shape = g.list(batch, g.op('Div', [g.size(padded, 1), 4]), 4, channels);
    return {name: g.op('Reshape', [padded, shape], {allowzero: 1}), dims: [x.dims[0], FREE, 4, channels]};
  },

  constantSlice(g, random) {
    const x = g.take();
    const axis = g.axis(x);
    const bounds = random.pick([
      [0, 4, 1], [1, NO_END, 1], [-3, NO_END, 1], [0, -1, 1], [2, 7, 1], [-6, 5, 1], [-1, NO_END, 1], [1, NO_END, 2], [-7, -1, 3],
      [-1, -NO_END, -1], [5, 0, -2], [NO_END, -5, -1],
    ]);
    return freed(x, g.op('Slice', [x, [bounds[0]], [bounds[1]], [axis], [bounds[2]]]), axis);
  },

  computedSlice(g, random) {
    const x = g.take();
    const [axis, n] = [g.axis(x), g.amount(x)];
    const [start, end, step] = random.pick([
      () => [0, n, 1], () => [n, NO_END, 1], () => [g.op('Neg', [n]), NO_END, 1], () => [g.op('Sub', [n, 4]), g.amount(x), 1],
      () => [n, -NO_END, -1], () => [0, NO_END, g.op('Add', [n, 1])],
    ])();
    return freed(x, g.op('Slice', [x, g.list(start), g.list(end), [axis], g.list(step)]), axis);
  },

  /** A call that is longer than the table is refused. */
  positionTable(g, random) {
    const x = g.take('..c');
    const [table, length] = [g.weight(random.pick([24, 64]), x.dims[2]), g.size(x, 1)];
    const rows = random.chance(0.5) ? g.op('Slice', [table, [0], g.list(length)]) :
      g.op('Gather', [table, g.op('Mod', [g.range(length), table.shape[0]])]);
    return like(x, g.op('Add', [x, rows]));
  },

  pad(g, random) {
    const x = g.take();
    const [axis, mode] = [g.axis(x), random.pick(['constant', 'constant', 'edge', 'reflect', 'wrap'])];
    const after = mode === 'constant' ? g.op('Sub', [g.smallAmount(x, 5), 1]) : g.smallAmount(x, 2);
    const fill = mode === 'constant' && random.chance(0.5) ? g.cast(g.smallAmount(x, 3)) : null;
    return freed(x, g.op('Pad', [x, g.list(random.chance(0.5) ? 1 : g.smallAmount(x, 2), after), fill, [axis]], {mode}), axis);
  },

  tile(g, random) {
    const x = g.take();
    const axis = g.axis(x);
    const repeats = random.chance(0.3) ? 2 : g.smallAmount(x, 3);
    return freed(x, g.op('Tile', [x, g.list(...x.dims.map((_, each) => each === axis ? repeats : 1))]), axis);
  },

  /** As PyTorch exports `expand` with -1. */
  expand(g) {
    const x = g.take('..');
    const wanted = g.list(-1, g.smallAmount(x, 3), g.size(x, 1));
    const ones = g.op('ConstantOfShape', [g.op('Shape', [wanted])], {value: int64(1)});
    const shape = g.op('Where', [g.op('Equal', [wanted, g.op('Mul', [ones, -1])]), ones, wanted]);
    return {name: g.op('Expand', [g.op('Unsqueeze', [x, [1]]), shape]), dims: [x.dims[0], FREE, x.dims[1]]};
  },

  /** The two sizes may be equal or 1, and otherwise the call is refused. */
  broadcastByChance(g, random) {
    const end = random.pick([3, 3, 4, NO_END]);
    const [x, other] = [g.take('..'), g.input('.')].map(whole => like(whole, g.op('Slice', [whole, [0], [end], [-1]])));
    const name = random.chance(0.6) ? g.op('Add', [x, other]) : g.op('Expand', [x, g.op('Shape', [other])]);
    return freed(x, name, 1);
  },

  /** A size of 1 that comes and goes. */
  broadcastOfSlice(g) {
    const x = g.take();
    const axis = g.axis(x);
    const end = g.op('Where', [g.op('Equal', [g.op('Mod', [g.amount(x), 2]), 0]), 1, g.size(x, axis)]);
    return like(x, g.op('Sub', [g.op('Relu', [x]), g.op('Slice', [x, [0], g.list(end), [axis]])]));
  },

  outerSum(g) {
    const [x, other] = [g.take('.c'), g.cropped(g.input('.'), 0, 9)];
    const name = g.op('Add', [g.op('Unsqueeze', [x, [1]]), g.op('Unsqueeze', [other, [1]])]);
    return {name, dims: [x.dims[0], other.dims[0], x.dims[1]]};
  },

  concatWithFill(g, random) {
    const x = g.take();
    const axis = g.axis(x);
    const shape = g.list(...g.sizes(x).with(axis, g.smallAmount(x, 5)));
    const fill = g.op('ConstantOfShape', [shape], {value: data('float32', [0.5])});
    return freed(x, g.op('Concat', random.shuffled([x, fill, g.op('Neg', [x])]), {axis}), axis);
  },

  concatWithInput(g, random) {
    const x = g.take('.c');
    const other = g.input([random.pick(['a', 'b']), x.dims[1]]);
    return freed(x, g.op('Concat', random.shuffled([x, other]), {axis: 0}), 0);
  },

  split(g, random) {
    const x = g.take();
    const axis = g.axis(x);
    const size = g.size(x, axis);
    const first = g.op('Min', [g.amount(x), size]);
    const [head, tail] = random.chance(0.3) ? g.ops(2, 'Split', [x], {axis, num_outputs: 2}) :
      g.ops(2, 'Split', [x, g.list(first, g.op('Sub', [size, first]))], {axis});
    g.expose(tail);
    return like(x, g.op('Concat', [tail, g.op('Neg', [head])], {axis}));
  },

  transpose(g, random) {
    const x = g.take();
    const perm = random.shuffled([...x.dims.keys()]);
    return {name: g.op('Transpose', [x], {perm}), dims: perm.map(axis => x.dims[axis])};
  },

  trilu(g, random) {
    const x = g.take();
    const diagonal = random.chance(0.6) ? g.op('Sub', [g.amount(x), 3]) : null;
    return like(x, g.op('Trilu', [x, diagonal], {upper: random.int(0, 1)}));
  },

  ramp(g, random) {
    const x = g.take();
    const axis = g.axis(x);
    const [size, start] = [g.size(x, axis), g.smallAmount(x, 9)];
    const ramp = random.pick([
      () => g.cast(g.op('Range', [start, g.op('Add', [start, size]), 1])),
      () => g.cast(g.op('Range', [size, 0, -1])),
      () => g.op('Range', [scalar(0), g.op('Div', [g.cast(size), scalar(2)]), scalar(0.5)]),
    ])();
    return like(x, g.op('Add', [x, along(g, g.op('Div', [ramp, g.cast(g.op('Add', [size, 1]))]), x, axis)]));
  },

  maskOfLength(g) {
    const x = g.take();
    const axis = g.axis(x);
    const isKept = g.op('Less', [g.range(g.size(x, axis)), g.amount(x)]);
    return like(x, g.op('Where', [along(g, isKept, x, axis), x, scalar(-1)]));
  },

  /** An index that the axis lacks is refused. */
  gatherOne(g, random) {
    const x = g.take('...');
    const axis = g.axis(x);
    const index = random.pick([() => -1, () => 2, () => -2, () => g.op('Div', [g.size(x, axis), 2]), () => g.smallAmount(x, 3)])();
    return {name: g.op('Gather', [x, index], {axis}), dims: x.dims.toSpliced(axis, 1)};
  },

  gatherByRange(g, random) {
    const x = g.take();
    const axis = g.axis(x);
    const size = g.size(x, axis);
    const indices = random.pick([
      () => g.op('Range', [g.op('Sub', [size, 1]), -1, -1]), () => g.op('Range', [g.op('Neg', [size]), 0, 2]),
      () => g.op('Mod', [g.op('Add', [g.range(size), g.amount(x)]), g.op('Max', [size, 1])]),
    ])();
    return freed(x, g.op('Gather', [x, indices], {axis}), axis);
  },

  embedding(g) {
    const ids = g.input('..', 'int64', (random, {hasBadIds}) => hasBadIds ? 11 : random.int(-11, 10));
    const rows = g.op('Gather', [g.weight(11, 8), ids]);
    // Only a read that depends on an id out of range must fail.
    g.expose(rows);
    return {name: g.op('Neg', [rows]), dims: [...ids.dims, 8]};
  },

  /** Negative indices count from a size. */
  elementsByData(g, random) {
    const x = g.input('..');
    const axis = g.axis(x);
    const ids = g.input(x.dims, 'int64', (draws, {sizes}) => draws.int(-sizes[x.dims[axis]], sizes[x.dims[axis]] - 1));
    const gathered = g.op('GatherElements', [x, ids], {axis});
    return like(x, random.chance(0.5) ? gathered : g.op('ScatterElements', [x, ids, gathered], {axis, reduction: 'add'}));
  },

  /** As PyTorch exports an assignment to a slice. */
  scatterRows(g) {
    const x = g.take();
    const rows = g.op('Range', [g.smallAmount(x, 2), g.size(x, 0), 2]);
    return like(x, g.op('ScatterND', [x, g.op('Unsqueeze', [rows, [1]]), g.op('Neg', [g.op('Gather', [x, rows])])]));
  },

  oneHot(g) {
    const x = g.take('.c');
    const hot = g.op('OneHot', [g.range(g.size(x, 0)), g.op('Add', [g.smallAmount(x, 4), 1]), data('float32', [0, 1])]);
    return freed(x, g.op('Concat', [x, hot], {axis: 1}), 1);
  },

  pixelShuffle(g) {
    const x = g.take('.c..');
    const channels = x.dims[1];
    const whole = channels % 4 === 0 ? x : like(x, g.op('Concat', [x, x, x, x], {axis: 1}), {1: 4 * channels});
    const [height, width] = x.dims.slice(2).map(dim => isFixed(dim) ? 2 * dim : FREE);
    return {name: g.op('DepthToSpace', [whole], {blocksize: 2}), dims: [x.dims[0], whole.dims[1] / 4, height, width]};
  },
};
