/** Operators that only rearrange elements. */
import {range} from '../../arithmetic';
import {decide, pinned} from '../../symbolic/derived';
import {
  add, atMost, ceilDivide, clamped, type Dim, type Dims, equal, floorDivide, greatest, isMultiple, less, multiply, productOf, subtract,
  sumOfAll,
} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {assertRank} from '../limits';
import {type GraphNode, required} from '../lowering/graph_node';
import {isSize, sizesIn} from '../values/host';
import {broadcastShape, broadcastTo, concat, reshape, slice, sliceAxis, tile, transpose, withoutAxes} from '../values/rearrange';
import {checkedAxes, INT32_MAX, type OnnxValue, type Shape} from '../values/value';
import type {Operators, Run} from './operator';

/** A symbol is taken for a size, and never for the 0 or the -1 that ask for one. */
function resolvedShape(x: OnnxValue, requested: Dims, allowsZero: boolean): Dims {
  assertRank(requested.length);
  const given = requested.map(size => less(0, size) ? size : pinned(size));
  const sizes = given.map((size, axis) => size === 0 && !allowsZero ? x.dims[axis] ?? NaN : size);
  const known = sizes.filter(size => size !== -1);
  const isOpen = known.length < sizes.length;
  check(sizes.length - known.length <= 1 && known.every(size => decide(isSize, size)) && (!isOpen || isMultiple(x.count, productOf(known))),
      () => `the shape ${shapeText(x.dims)} cannot become ${shapeText(requested)}`);
  return sizes.map(size => size === -1 ? floorDivide(x.count, productOf(known)) : size);
}

function sliceOperator(node: GraphNode): Run {
  const [startsOf, endsOf, axesOf] = ['starts', 'ends', 'axes'].map(name => node.intsOrInput(name, 10));
  return (x, startsInput?: OnnxValue, endsInput?: OnnxValue, axesInput?: OnnxValue, stepsInput?: OnnxValue) => {
    const [starts, ends] = [required(startsOf(startsInput), 'starts'), required(endsOf(endsInput), 'ends')];
    const axes = checkedAxes(pinned(axesOf(axesInput)) ?? range(starts.length), x.rank);
    const givenSteps = stepsInput?.numbers() ?? starts.map(() => 1);
    check([ends, axes, givenSteps].every(({length}) => length === starts.length), () => 'its starts, ends, axes and steps are uneven');
    const [begin, shape, steps] = [x.dims.map((): Dim => 0), [...x.dims], x.dims.map(() => 1)];
    axes.forEach((axis, i) => {
      const [size, step] = [x.dims[axis], givenSteps[i]];
      check(step !== 0, () => 'a step is 0');
      const bounded = (index: Dim, lowest: number): Dim => less(index, 0) && less(index, subtract(0, size)) ? lowest :
          clamped(less(index, 0) ? add(index, size) : index, lowest, step > 0 ? size : subtract(size, 1));
      begin[axis] = bounded(starts[i], 0);
      const span = multiply(subtract(bounded(ends[i], step > 0 ? 0 : -1), begin[axis]), Math.sign(step));
      // No axis is as long as the largest steps, which are too large for exact arithmetic.
      shape[axis] = equal(size, 0) ? size : greatest(ceilDivide(span, Math.min(Math.abs(step), INT32_MAX)), 0);
      steps[axis] = step;
    });
    return slice(x, begin, shape, steps);
  };
}

function split(node: GraphNode): Run {
  const givenAxis = node.int('axis') ?? 0;
  const lengthsOf = node.intsOrInput('split', 13);
  const [count, mustBeEven] = [node.outputs.length, node.opset < 18];
  check((node.int('num_outputs') ?? count) === count, () => `its num_outputs is not the number of its outputs, ${count}`);
  return (x, lengthsInput?: OnnxValue) => {
    const axis = x.axis(givenAxis);
    const [size, even] = [x.dims[axis], ceilDivide(x.dims[axis], count)];
    const given = lengthsOf(lengthsInput) ?? [];
    check(given.length > 0 || !mustBeEven || isMultiple(size, count), () => `${size} does not split into ${count} equal parts`);
    const lengths = given.length > 0 ? given : range(count).map(i => clamped(subtract(size, multiply(i, even)), 0, even));
    check(lengths.length === count && lengths.every(length => atMost(0, length)) && equal(sumOfAll(lengths), size), () =>
        `the lengths ${shapeText(lengths)} do not split ${size} into ${count} parts`);
    let end: Dim = 0;
    return lengths.map(length => sliceAxis(x, axis, subtract(end = add(end, length), length), length));
  };
}

function blockSizeOf(node: GraphNode): number {
  const block = required(node.int('blocksize'), 'blocksize');
  check(block > 0, () => `its blocksize is ${block}`);
  return block;
}

/** `wholes` are the sizes that must be multiples of `unit`. */
function assertMadeOfBlocks(x: OnnxValue, wholes: Dims, unit: number): void {
  check(x.rank === 4 && wholes.every(size => isMultiple(size, unit)), () =>
      `the shape ${shapeText(x.dims)} is not an image made of whole blocks`);
}

function regrouped(x: OnnxValue, parts: Dims, perm: Shape, shape: Dims): OnnxValue {
  return reshape(transpose(reshape(x, parts), perm), shape);
}

export const SHAPES: Operators = {
  Concat: node => {
    const [axis, type] = [required(node.int('axis'), 'axis'), node.resultType];
    return (...parts) => concat(parts, axis, type);
  },
  DepthToSpace: node => {
    const block = blockSizeOf(node);
    const isDepthLast = node.choice('mode', ['DCR', 'CRD']) === 'DCR';
    return x => {
      const [batch, channels, height, width] = x.dims;
      assertMadeOfBlocks(x, [channels], block ** 2);
      const depth = floorDivide(channels, block ** 2);
      const parts = [batch, ...isDepthLast ? [block, block, depth] : [depth, block, block], height, width];
      const shape = [batch, depth, multiply(height, block), multiply(width, block)];
      return regrouped(x, parts, isDepthLast ? [0, 3, 4, 1, 5, 2] : [0, 1, 4, 2, 5, 3], shape);
    };
  },
  Expand: () => (x, sizes) => broadcastTo(x, broadcastShape([x.dims, sizesIn(sizes)])),
  Flatten: node => {
    const givenAxis = node.int('axis') ?? 1;
    return x => {
      const axis = givenAxis === x.rank ? givenAxis : x.axis(givenAxis);
      return reshape(x, [productOf(x.dims.slice(0, axis)), productOf(x.dims.slice(axis))]);
    };
  },
  Identity: () => x => x,
  Reshape: node => {
    const allowsZero = node.flag('allowzero');
    return (x, sizes) => reshape(x, resolvedShape(x, sizes.symbolicNumbers(), allowsZero));
  },
  Slice: sliceOperator,
  SpaceToDepth: node => {
    const block = blockSizeOf(node);
    const perm = node.choice('mode', ['DCR', 'CRD']) === 'DCR' ? [0, 3, 5, 1, 2, 4] : [0, 1, 3, 5, 2, 4];
    return x => {
      assertMadeOfBlocks(x, x.dims.slice(2), block);
      const [batch, channels, rows, columns] = x.dims.map((size, axis) => axis < 2 ? size : floorDivide(size, block));
      const parts = [batch, channels, rows, block, columns, block];
      return regrouped(x, parts, perm, [batch, multiply(channels, block ** 2), rows, columns]);
    };
  },
  Split: split,
  Squeeze: node => {
    const axesOf = node.intsOrInput('axes', 13);
    return (x, axesInput?: OnnxValue) => {
      const given = pinned(axesOf(axesInput)) ?? [];
      const axes = given.length > 0 ? given.map(axis => x.axis(axis)) : range(x.rank).filter(axis => equal(x.dims[axis], 1));
      for (const axis of axes) check(equal(x.dims[axis], 1), () => `axis ${axis} of the shape ${shapeText(x.dims)} does not have size 1`);
      return withoutAxes(x, axes);
    };
  },
  Tile: () => (x, repeats) => {
    check(repeats.size === x.rank, () => `it has ${repeats.size} repeats for rank ${x.rank}`);
    return tile(x, sizesIn(repeats));
  },
  Transpose: node => {
    const given = node.ints('perm');
    return x => {
      const perm = given ?? range(x.rank).reverse();
      check(perm.length === x.rank, () => `its perm ${shapeText(perm)} does not suit the shape ${shapeText(x.shape)}`);
      return transpose(x, checkedAxes(perm, x.rank));
    };
  },
  Unsqueeze: node => {
    const axesOf = node.intsOrInput('axes', 13);
    return (x, axesInput?: OnnxValue) => {
      const given = pinned(required(axesOf(axesInput), 'axes'));
      assertRank(x.rank + given.length);
      const axes = checkedAxes(given, x.rank + given.length);
      let next = 0;
      return reshape(x, range(x.rank + axes.length).map(axis => axes.includes(axis) ? 1 : x.dims[next++]));
    };
  },
};
