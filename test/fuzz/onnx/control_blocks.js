/** Blocks with subgraphs, and blocks whose sizes come from data. Those decide only on new inputs, whose values are exact. */
import {data, scalar} from '../../support/onnx_models.js';
import {FREE, like} from './writer.js';

const branches = (g, ifTrue, ifFalse) => ({then_branch: g.subgraph([], () => [ifTrue()]), else_branch: g.subgraph([], () => [ifFalse()])});
const projected = (g, rows, channels) => ({name: g.op('Tanh', [g.op('MatMul', [rows, g.weight(channels, 4)])]), dims: [FREE, 4]});

export const CONTROL_BLOCKS = {
  ifOnLength(g, random) {
    const x = g.take();
    const axis = g.axis(x);
    const size = g.size(x, axis);
    const condition = random.pick([
      () => g.op('Equal', [size, 1]), () => g.op('Greater', [size, random.pick([4, 8])]), () => g.cast(g.op('Mod', [size, 2]), 'bool'),
      () => g.op('Equal', [size, g.size(g.input('.'), 0)]), () => g.op('Less', [size, g.amount(x)]),
    ])();
    const graphs = branches(g, () => g.op('Concat', [x, g.op('Neg', [x])], {axis}), () => g.op('Add', [x, g.cast(g.smallAmount(x, 3))]));
    return like(x, g.op('If', [condition], {}, graphs), {[axis]: FREE});
  },

  /** Both branches give the same shape, so only values tell them apart. */
  ifOnValue(g, random) {
    const x = g.take();
    const condition = g.op('Greater', [random.chance(0.5) ? g.steeringSize() : g.sizeFromData(), 2]);
    return like(x, g.op('If', [condition], {}, branches(g, () => g.op('Relu', [x]), () => g.op('Neg', [x]))));
  },

  loopOverRows(g) {
    const x = g.cropped(g.take('.c'), 0, 12);
    const body = g.subgraph(['int64', 'bool', 'float32'], (trip, goesOn, state) => {
      const next = g.op('Tanh', [g.op('Sub', [g.op('Gather', [x, trip]), g.op('Mul', [state, scalar(0.5)])])]);
      return [goesOn, next, next];
    });
    const [last, all] = g.ops(2, 'Loop', [g.size(x, 0), null, g.weight(x.dims[1])], {}, {body});
    g.expose(all);
    return like(x, g.op('Add', [x, last]));
  },

  /** It ends by a count, or once its state is long enough. */
  growingLoop(g) {
    const x = g.take('.c');
    const body = g.subgraph(['int64', 'bool', 'float32'], (trip, _, state) => {
      const longer = like(x, g.op('Concat', [state, g.op('Add', [g.op('Slice', [state, [0], [2]]), g.cast(trip)])], {axis: 0}));
      return [g.op('Less', [g.size(longer, 0), 10]), longer];
    });
    return like(x, g.op('Loop', [g.smallAmount(x, 4), scalar(1, 'bool'), x], {}, {body}), {0: FREE});
  },

  scan(g, random) {
    const x = g.cropped(g.take('..c'), 1, 12);
    const body = g.subgraph(['float32', 'float32'], (state, row) => {
      const next = g.op('Add', [g.op('Mul', [state, scalar(0.5)]), row]);
      return [next, next];
    });
    const attributes = {num_scan_inputs: 1, scan_input_axes: [1], scan_output_axes: [1], scan_input_directions: [random.int(0, 1)]};
    const [last, all] = g.ops(2, 'Scan', [g.op('ConstantOfShape', [g.list(g.size(x, 0), x.dims[2])]), x], attributes, {body});
    g.expose(last);
    return like(x, all);
  },

  nonZero(g, random) {
    const x = g.input('..c');
    const isChosen = g.op('Greater', [g.op('ReduceSum', [x, [2]], {keepdims: 0}), scalar(random.pick([0, 2]))]);
    return projected(g, g.op('GatherND', [x, g.op('Transpose', [g.op('NonZero', [isChosen])])]), x.dims[2]);
  },

  compress(g) {
    const x = g.input('.c');
    const isChosen = g.op('Greater', [g.op('ReduceSum', [x, [1]], {keepdims: 0}), scalar(0)]);
    return projected(g, g.op('Compress', [x, isChosen], {axis: 0}), x.dims[1]);
  },

  /** As a speech model does, it repeats each row for as long as its data say. */
  durations(g) {
    const x = g.cropped(g.input('.c'), 0, 70);
    const durations = g.op('Ceil', [g.op('Abs', [g.op('Gather', [x, 0], {axis: 1})])]);
    const frames = g.op('Unsqueeze', [g.cast(g.range(g.cast(g.op('ReduceSum', [durations], {keepdims: 0}), 'int64'))), [1]]);
    const ends = g.op('CumSum', [durations, 0]);
    const path = g.op('And', [g.op('Less', [frames, ends]), g.op('GreaterOrEqual', [frames, g.op('Sub', [ends, durations])])]);
    return like(x, g.op('MatMul', [g.cast(path), x]), {0: FREE});
  },

  /** A `k` that passes the size is refused. */
  topK(g, random) {
    const x = g.input('..');
    const axis = g.axis(x);
    const wanted = random.pick([() => g.amount(x), () => g.sizeFromData(), () => 3])();
    const k = random.chance(0.8) ? g.op('Min', [wanted, g.size(x, axis)]) : wanted;
    const [values, indices] = g.ops(2, 'TopK', [x, g.list(k)], {axis, largest: random.int(0, 1)});
    g.expose(indices);
    return like(x, values, {[axis]: FREE});
  },

  suppression(g, random) {
    const count = random.pick(['a', 'b', 'c']);
    const [boxes, scores] = [g.input([1, count, 4]), g.input([1, 2, count])];
    const limits = [g.list(g.amount(scores)), data('float32', [0.2871]), data('float32', [0.1])];
    const chosen = g.op('NonMaxSuppression', [g.op('Mul', [boxes, scalar(2)]), g.op('Neg', [scores]), ...limits]);
    g.expose(chosen);
    return projected(g, g.op('Gather', [g.op('Squeeze', [boxes, [0]]), g.op('Gather', [chosen, 2], {axis: 1})]), 4);
  },
};
