/** Operators that only rearrange elements. */
import {ceilDiv, clamp, product, range} from '../../arithmetic';
import {check, shapeText} from '../errors';
import {type GraphNode, required} from '../graph_node';
import {sizesIn} from '../host';
import {assertRank} from '../limits';
import type {Operators, Run} from '../operator';
import {broadcastShape, broadcastTo, concat, reshape, slice, sliceAxis, tile, transpose, withoutAxes} from '../rearrange';
import {checkedAxes, type OnnxValue, type Shape} from '../value';

function resolvedShape(x: OnnxValue, requested: Shape, allowsZero: boolean): Shape {
  assertRank(requested.length);
  const sizes = requested.map((size, axis) => size === 0 && !allowsZero ? x.shape[axis] : size);
  const known = sizes.filter(size => size !== -1);
  const shape = sizes.map(size => size === -1 ? x.size / product(known) : size);
  check(sizes.length - known.length <= 1 && shape.every(size => Number.isInteger(size) && size >= 0), () =>
      `the shape ${shapeText(x.shape)} cannot become ${shapeText(requested)}`);
  return shape;
}

function sliceOperator(node: GraphNode): Run {
  const [startsOf, endsOf, axesOf] = ['starts', 'ends', 'axes'].map(name => node.intsOrInput(name, 10));
  return (x, startsInput?: OnnxValue, endsInput?: OnnxValue, axesInput?: OnnxValue, stepsInput?: OnnxValue) => {
    const [starts, ends] = [required(startsOf(startsInput), 'starts'), required(endsOf(endsInput), 'ends')];
    const axes = checkedAxes(axesOf(axesInput) ?? range(starts.length), x.rank);
    const givenSteps = stepsInput?.numbers() ?? starts.map(() => 1);
    check([ends, axes, givenSteps].every(({length}) => length === starts.length), () => 'its starts, ends, axes and steps are uneven');
    const [begin, shape, steps] = [x.shape.map(() => 0), [...x.shape], x.shape.map(() => 1)];
    axes.forEach((axis, i) => {
      const [size, step] = [x.shape[axis], givenSteps[i]];
      check(step !== 0, () => 'a step is 0');
      const bounded = (index: number, least: number): number => clamp(index < 0 ? index + size : index, least, step > 0 ? size : size - 1);
      begin[axis] = bounded(starts[i], 0);
      shape[axis] = clamp(ceilDiv(bounded(ends[i], step > 0 ? 0 : -1) - begin[axis], step), 0, size);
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
    const [size, even] = [x.shape[axis], ceilDiv(x.shape[axis], count)];
    const given = lengthsOf(lengthsInput) ?? [];
    check(given.length > 0 || !mustBeEven || size % count === 0, () => `${size} does not split into ${count} equal parts`);
    const lengths = given.length > 0 ? given : range(count).map(i => clamp(size - i * even, 0, even));
    check(lengths.length === count && lengths.every(length => length >= 0) && lengths.reduce((a, b) => a + b) === size, () =>
        `the lengths ${shapeText(lengths)} do not split ${size} into ${count} parts`);
    let end = 0;
    return lengths.map(length => sliceAxis(x, axis, (end += length) - length, length));
  };
}

function blockSizeOf(node: GraphNode): number {
  const block = required(node.int('blocksize'), 'blocksize');
  check(block > 0, () => `its blocksize is ${block}`);
  return block;
}

function regrouped(x: OnnxValue, parts: Shape, perm: Shape, shape: Shape): OnnxValue {
  check(x.rank === 4 && parts.every(Number.isInteger), () => `the shape ${shapeText(x.shape)} is not an image made of whole blocks`);
  return reshape(transpose(reshape(x, parts), perm), shape);
}

export const SHAPES: Operators = {
  Concat: node => {
    const axis = required(node.int('axis'), 'axis');
    return (...parts) => concat(parts, axis);
  },
  DepthToSpace: node => {
    const block = blockSizeOf(node);
    const isDepthLast = node.choice('mode', ['DCR', 'CRD']) === 'DCR';
    return x => {
      const [batch, channels, height, width] = x.shape;
      const depth = channels / block ** 2;
      const parts = [batch, ...isDepthLast ? [block, block, depth] : [depth, block, block], height, width];
      return regrouped(x, parts, isDepthLast ? [0, 3, 4, 1, 5, 2] : [0, 1, 4, 2, 5, 3], [batch, depth, height * block, width * block]);
    };
  },
  Expand: () => (x, sizes) => broadcastTo(x, broadcastShape([x.shape, sizesIn(sizes)])),
  Flatten: node => {
    const givenAxis = node.int('axis') ?? 1;
    return x => {
      const axis = givenAxis === x.rank ? givenAxis : x.axis(givenAxis);
      return reshape(x, [product(x.shape.slice(0, axis)), product(x.shape.slice(axis))]);
    };
  },
  Identity: () => x => x,
  Reshape: node => {
    const allowsZero = node.flag('allowzero');
    return (x, sizes) => reshape(x, resolvedShape(x, sizes.numbers(), allowsZero));
  },
  Slice: sliceOperator,
  SpaceToDepth: node => {
    const block = blockSizeOf(node);
    const perm = node.choice('mode', ['DCR', 'CRD']) === 'DCR' ? [0, 3, 5, 1, 2, 4] : [0, 1, 3, 5, 2, 4];
    return x => {
      const [batch, channels, rows, columns] = x.shape.map((size, axis) => axis < 2 ? size : size / block);
      const parts = [batch, channels, rows, block, columns, block];
      return regrouped(x, parts, perm, [batch, channels * block ** 2, rows, columns]);
    };
  },
  Split: split,
  Squeeze: node => {
    const axesOf = node.intsOrInput('axes', 13);
    return (x, axesInput?: OnnxValue) => {
      const given = axesOf(axesInput) ?? [];
      const axes = given.length > 0 ? given.map(axis => x.axis(axis)) : range(x.rank).filter(axis => x.shape[axis] === 1);
      for (const axis of axes) check(x.shape[axis] === 1, () => `axis ${axis} of the shape ${shapeText(x.shape)} does not have size 1`);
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
      const given = required(axesOf(axesInput), 'axes');
      assertRank(x.rank + given.length);
      const axes = checkedAxes(given, x.rank + given.length);
      let next = 0;
      return reshape(x, range(x.rank + axes.length).map(axis => axes.includes(axis) ? 1 : x.shape[next++]));
    };
  },
};
