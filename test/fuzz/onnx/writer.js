/**
 * Writes an ONNX graph block by block. A value is {name, dims}, and a dim is a number, the name of one of the call's sizes, or FREE.
 * A block takes what it needs from the blocks before it, or else from a new input, so any list of blocks makes a graph.
 */
import {data, int64, modelBytes, node, noise, scalar, typeCode} from '../../support/onnx_models.js';
import {nodeWithGraphs} from '../../support/onnx_subgraphs.js';
import {Random} from '../random.js';

/** The sizes of a call: three for the inputs' axes, and one that an input holds as its value. */
export const AXIS_SIZES = ['a', 'b', 'c'];
export const STEERING_SIZE = 'm';
export const FREE = '?';

export const isFixed = dim => typeof dim === 'number';
/** A value of the dims of `x`, but for `changes`, which are by axis. */
export const like = (x, name, changes = {}) => ({name, dims: Object.assign([...x.dims], changes)});

/** Sums of these are exact, so that both backends take the same decisions on them. */
const quarters = random => random.int(-8, 8) / 4;

/** What exporters compute from a size. None is negative, or much more than twice the size. */
const FORMULAS = [
  (g, n) => n,
  (g, n) => g.op('Add', [n, 1]),
  (g, n) => g.op('Max', [g.op('Sub', [n, 2]), 0]),
  (g, n) => g.op('Min', [n, 5]),
  (g, n) => g.op('Mul', [n, 2]),
  (g, n) => g.op('Div', [n, 2]),
  (g, n) => g.op('Mod', [n, 3]),
  (g, n) => g.op('Mod', [g.op('Neg', [n]), 4]),
  (g, n) => g.op('Mul', [g.op('Div', [g.op('Add', [n, 3]), 4]), 4]),
  // Div rounds a negative quotient toward zero.
  (g, n) => g.op('Abs', [g.op('Div', [g.op('Sub', [n, 6]), 4])]),
  (g, n) => g.cast(g.op('Floor', [g.op('Mul', [g.cast(n), scalar(0.75)])]), 'int64'),
  (g, n) => g.cast(g.op('Ceil', [g.op('Div', [g.cast(n), scalar(2)])]), 'int64'),
  (g, n) => g.cast(g.op('Mul', [g.cast(n), scalar(1.5)]), 'int64'),
  (g, n) => g.op('Where', [g.op('Greater', [n, 4]), g.op('Sub', [n, 3]), n]),
];

export class Writer {
  nodes = [];
  weights = {};
  /** By name, {type, dims, element}. `element(random, call)` gives one of its values. */
  inputs = {};
  #values = [];
  #outputs = new Set();
  #names = 0;

  /** No size of a call passes `largest`. */
  constructor(largest) {
    this.largest = largest;
  }

  /** A block's result is an output until another block takes it. */
  addBlock(write, seed) {
    this.random = new Random(seed);
    const value = write(this, this.random);
    this.#values.push(value);
    this.expose(value.name);
  }

  expose(name) {
    this.#outputs.add(name);
  }

  /** An operand is a name, a value, a tensor, an int64 number or list, or null where it is left out. Gives `count` names. */
  ops(count, op, operands, attributes = {}, graphs = {}) {
    const outputs = Array.from({length: count}, () => `v${this.#names++}`);
    this.nodes.push({op, inputs: operands.map(operand => this.#nameOf(operand)), outputs, attributes, graphs});
    return outputs;
  }

  op(op, operands, attributes, graphs) {
    return this.ops(1, op, operands, attributes, graphs)[0];
  }

  /** `write` gets the names of inputs of these types, and gives the outputs. */
  subgraph(types, write) {
    const outer = this.nodes;
    const inputs = Object.fromEntries(types.map(type => [`v${this.#names++}`, {type}]));
    const nodes = this.nodes = [];
    const outputs = write(...Object.keys(inputs)).map(output => this.op('Identity', [output]));
    this.nodes = outer;
    return {nodes, inputs, outputs};
  }

  declare(type, dims, element) {
    const name = `x${Object.keys(this.inputs).length}`;
    this.inputs[name] = {type, dims, element};
    return {name, dims};
  }

  /** A new input. A pattern has 'c' for a fixed axis, and '.' for any. Or it is a list of dims. */
  input(pattern, type = 'float32', element = quarters) {
    const {random} = this;
    const sizes = random.shuffled(AXIS_SIZES);
    const dimOf = (kind, axis) => kind === 'c' ? random.pick([4, 4, 3, 8]) : axis === 0 && pattern.length > 2 && random.chance(0.2) ? 1 :
      sizes.pop();
    return this.declare(type, Array.isArray(pattern) ? pattern : [...pattern].map(dimOf), element);
  }

  /** Mostly an earlier block's result, rearranged to fit the pattern. With no pattern it has any rank from 2. */
  take(pattern) {
    const {random} = this;
    const [isNew, isLatest, any] = [random.chance(0.15), random.chance(0.8), random.pick(this.#values)];
    const [isExposed, usual] = [random.chance(0.25), random.pick(['..', '.c', '..c', '..c', '...', '.c..'])];
    const earlier = isLatest ? this.#values.at(-1) : any;
    const fitted = earlier && !isNew && this.#fitted(earlier, pattern ?? '.'.repeat(Math.max(earlier.dims.length, 2)));
    if (!fitted) return this.input(pattern ?? usual);
    if (!isExposed) this.#outputs.delete(earlier.name);
    return fitted;
  }

  /** One that is not fixed, if there is any. */
  axis({dims}) {
    const free = [...dims.keys()].filter(axis => !isFixed(dims[axis]));
    return this.random.pick(free.length > 0 ? free : [...dims.keys()]);
  }

  /** Bounds an axis on which work grows fast. */
  cropped(x, axis, most) {
    if (x.dims[axis] !== FREE && this.largest <= most) return x;
    return like(x, this.op('Slice', [x, [0], [most], [axis]]), {[axis]: FREE});
  }

  weight(...shape) {
    const {values} = noise(shape, this.random.int(0, 99));
    return data('float32', values.map(value => value / 4), shape);
  }

  cast(x, type = 'float32') {
    return this.op('Cast', [x], {to: typeCode(type)});
  }

  /** An int64 scalar, as are all sizes. */
  size(x, axis) {
    return this.random.pick([
      () => this.op('Gather', [this.op('Shape', [x]), axis]),
      () => this.op('Gather', [this.op('Shape', [x]), axis - x.dims.length]),
      () => this.op('Squeeze', [this.op('Slice', [this.op('Shape', [x]), [axis], [axis + 1]]), [0]]),
      () => this.op('Squeeze', [this.op('Shape', [x], {start: axis, end: axis + 1}), [0]]),
    ])();
  }

  sizes(x) {
    return x.dims.map((dim, axis) => isFixed(dim) ? dim : this.size(x, axis));
  }

  /** A list of sizes and numbers. */
  list(...items) {
    return this.op('Concat', items.map(item => typeof item === 'string' ? this.op('Unsqueeze', [item, [0]]) : [item]), {axis: 0});
  }

  range(end) {
    return this.op('Range', [0, end, 1]);
  }

  steeringSize() {
    return this.declare('int64', [], (_, {sizes}) => sizes[STEERING_SIZE]).name;
  }

  /** How many elements of a new input are positive, which only the GPU knows. */
  sizeFromData() {
    const isPositive = this.op('Greater', [this.input('.'), scalar(0)]);
    return this.op('ReduceSum', [this.cast(isPositive, 'int64')], {keepdims: 0});
  }

  /** A number that changes from call to call, mostly with a size of `x`. */
  amount(x) {
    const {random} = this;
    const source = random.pickByWeight([
      {weight: 6, write: () => this.size(x, this.axis(x))},
      {weight: 1, write: () => this.size(this.input('.'), 0)},
      {weight: 2, write: () => this.steeringSize()},
      {weight: 1, write: () => this.sizeFromData()},
    ]);
    return random.pick(FORMULAS)(this, source.write());
  }

  /** From 0 to `most`. */
  smallAmount(x, most) {
    return this.random.chance(0.5) ? this.op('Mod', [this.amount(x), most + 1]) : this.op('Min', [this.amount(x), most]);
  }

  bytes(namesDims) {
    const undeclared = names => Object.fromEntries([...names].map(name => [name, null]));
    const nodesOf = nodes => nodes.map(({op, inputs, outputs, attributes, graphs}) => {
      const written = Object.entries(graphs).map(([name, graph]) =>
        [name, {nodes: nodesOf(graph.nodes), inputs: graph.inputs, outputs: undeclared(graph.outputs)}]);
      return written.length === 0 ? node(op, inputs, outputs, attributes) :
        nodeWithGraphs(op, inputs, outputs, Object.fromEntries(written), attributes);
    });
    const inputs = Object.fromEntries(Object.entries(this.inputs).map(([name, {type, dims}]) =>
      [name, {type, shape: dims.map(dim => isFixed(dim) || namesDims ? dim : -1)}]));
    return modelBytes({opset: 23, nodes: nodesOf(this.nodes), inputs, weights: this.weights, outputs: undeclared(this.#outputs)});
  }

  print() {
    const constant = ({shape, values}) => values.length > 8 || shape.length > 1 ? `weights[${shape}]` :
      shape.length === 0 ? `${values}` : `[${values}]`;
    const linesOf = (nodes, indent) => nodes.flatMap(({op, inputs, outputs, attributes, graphs}) => {
      const operands = inputs.map(name => name in this.weights ? constant(this.weights[name]) : name || '_');
      const given = Object.entries(attributes).filter(([, value]) => value !== undefined)
          .map(([name, value]) => `${name}=${value.shape === undefined ? JSON.stringify(value) : constant(value)}`);
      return [`${indent}${outputs.join(', ')} = ${op}(${[...operands, ...given].join(', ')})`, ...Object.entries(graphs).flatMap(
          ([name, graph]) => [`${indent}  ${name}(${Object.keys(graph.inputs)}) gives ${graph.outputs}:`,
            ...linesOf(graph.nodes, `${indent}    `)])];
    });
    const inputs = Object.entries(this.inputs).map(([name, {type, dims}]) =>
      `${name}: ${type}[${dims}]${dims.length === 0 ? ` = ${STEERING_SIZE}` : ''}`);
    return [`inputs ${inputs.join(', ')}`, ...linesOf(this.nodes, '  '), `outputs ${[...this.#outputs].join(', ')}`].join('\n');
  }

  #nameOf(operand) {
    if (operand === null) return '';
    if (typeof operand === 'string') return operand;
    if (operand.name !== undefined) return operand.name;
    const name = `w${Object.keys(this.weights).length}`;
    this.weights[name] = Array.isArray(operand) ? int64(...operand) : isFixed(operand) ? scalar(operand, 'int64') : operand;
    return name;
  }

  /** Null if the pattern needs a fixed axis, and the value has none. */
  #fitted(value, pattern) {
    const [from, to] = [value.dims.findLastIndex(dim => isFixed(dim) && dim > 1), pattern.indexOf('c')];
    if (to >= 0 && from < 0) return null;
    const moved = (x, axis, place) => {
      const perm = [...x.dims.keys()].toSpliced(axis, 1).toSpliced(place, 0, axis);
      return axis === place ? x : {name: this.op('Transpose', [x], {perm}), dims: perm.map(each => x.dims[each])};
    };
    let x = value;
    let channels = from;
    const merges = x.dims.length - pattern.length;
    if (to >= 0 && merges > 0 && from <= merges) x = moved(x, from, channels = x.dims.length - 1);
    for (; x.dims.length < pattern.length; channels++) x = {name: this.op('Unsqueeze', [x, [0]]), dims: [1, ...x.dims]};
    for (; x.dims.length > pattern.length; channels--) {
      const [first, second, ...rest] = this.sizes(x);
      const shape = this.list(this.op('Mul', [first, second]), ...rest);
      x = {name: this.op('Reshape', [x, shape], {allowzero: 1}), dims: [FREE, ...x.dims.slice(2)]};
    }
    return to < 0 ? x : moved(x, channels, to);
  }
}
