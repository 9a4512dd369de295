/** The geometry of convolutions and pools, over any number of spatial axes. */
import type * as tf from '@tensorflow/tfjs-core';
import {product, range, sameNumbers} from '../../arithmetic';
import type {SlidingWindow} from '../../loader_kernels';
import {derive, isSymbolic} from '../../symbolic/derived';
import {add, atMost, type Dim, type Dims, floorDivide, less, multiply, stridesOf, subtract, sumOfAll} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {assertAtMost, assertBuildable, MOST_TAPS} from '../limits';
import type {GraphNode} from '../lowering/graph_node';
import {ownKernel} from '../values/own_kernel';
import {padOrCrop} from '../values/rearrange';
import {dimsOf, reshapeTensor, sliceTensor} from '../values/tensor_ops';
import {INT32_MAX, OnnxValue, type Order, type Shape} from '../values/value';

/** Each list has an entry for each spatial axis. */
export interface Kernel {
  readonly sizes: Shape;
  readonly strides: Shape;
  readonly dilations: Shape;
}

export interface Window extends Kernel {
  readonly before: Dims;
  readonly after: Dims;
  readonly output: Dims;
}

export function channelsLast(rank: number): Order {
  return [0, ...range(rank).slice(2), 1];
}

/** How far the kernel reaches along an axis. */
export function extentOf({sizes, dilations}: Kernel, axis: number): number {
  return (sizes[axis] - 1) * dilations[axis] + 1;
}

export function allOnes(numbers: Shape): boolean {
  return numbers.every(number => number === 1);
}

const notNegative = (amount: number): number => Math.max(amount, 0);
const halfOf = (amount: number, roundsUp: boolean): number => (roundsUp ? Math.ceil : Math.floor)(amount / 2);

/** `room` is how far the kernel can move. A last window that would start at `end` or later is dropped. */
function poolWindowCount(room: number, stride: number, end: number, roundsUp: boolean): number {
  const steps = room / stride;
  return (steps < 0 || (roundsUp && Math.ceil(steps) * stride < end) ? Math.ceil(steps) : Math.floor(steps)) + 1;
}

/** How far this many windows reach along an axis. */
export function reachOf(kernel: Kernel, axis: number, count: Dim): Dim {
  return add(multiply(subtract(count, 1), kernel.strides[axis]), extentOf(kernel, axis));
}

export class WindowAttributes {
  readonly autoPad: 'NOTSET'|'VALID'|'SAME_UPPER'|'SAME_LOWER';
  readonly kernelShape: Shape|undefined;
  private readonly strides: Shape;
  private readonly dilations: Shape;
  private readonly pads: Shape;

  constructor(node: GraphNode) {
    this.autoPad = node.choice('auto_pad', ['NOTSET', 'VALID', 'SAME_UPPER', 'SAME_LOWER']);
    this.kernelShape = node.ints('kernel_shape');
    this.strides = node.ints('strides') ?? [];
    this.dilations = node.ints('dilations') ?? [];
    this.pads = node.ints('pads') ?? [];
  }

  get keepsSize(): boolean {
    return this.autoPad.startsWith('SAME');
  }

  kernel(sizes: Shape): Kernel {
    const {kernelShape = sizes} = this;
    check(sameNumbers(kernelShape, sizes), () => `its kernel_shape is ${shapeText(kernelShape)}, and its weights have ${shapeText(sizes)}`);
    const [strides, dilations] = [this.strides, this.dilations].map(given => given.length > 0 ? given : sizes.map(() => 1));
    check(sizes.length > 0 && [sizes, strides, dilations].every(list => list.length === sizes.length && list.every(each => each > 0)), () =>
        `its kernel ${shapeText(sizes)}, strides ${shapeText(strides)} and dilations ${shapeText(dilations)} do not make a window`);
    check([0, 2 * sizes.length].includes(this.pads.length) && this.pads.every(pad => pad >= 0), () =>
        `its pads ${shapeText(this.pads)} do not suit ${sizes.length} spatial axes`);
    for (const length of [...strides, ...dilations, ...this.pads]) assertAtMost(length, INT32_MAX, 'as a stride, dilation or pad');
    return {sizes, strides, dilations};
  }

  /** The pads before and after: those of the attribute, or `total` shared out as auto_pad says. */
  padsOf(axis: number, total: Dim|null): [Dim, Dim] {
    if (total === null) return this.autoPad === 'NOTSET' ? [this.pads[axis] ?? 0, this.pads[axis + this.pads.length / 2] ?? 0] : [0, 0];
    const both = derive(notNegative, total);
    const before = derive(halfOf, both, this.autoPad !== 'SAME_UPPER');
    return [before, subtract(both, before)];
  }

  /** As in onnxruntime, a `pool` a little larger than its input has one window, or none from a stride larger. */
  window(x: OnnxValue, kernel: Kernel, pool?: {readonly roundsUp: boolean}): Window {
    return this.windowOver(spatialShape(x, kernel), kernel, pool, x.dims);
  }

  /** `shown` is the shape that an error names. */
  windowOver(input: Dims, kernel: Kernel, pool?: {readonly roundsUp: boolean}, shown = input): Window {
    const [before, after, output]: Dim[][] = [[], [], []];
    input.forEach((size, axis) => {
      const [stride, extent] = [kernel.strides[axis], extentOf(kernel, axis)];
      const countFor = (room: Dim): Dim => add(floorDivide(room, stride), 1);
      if (this.keepsSize && less(0, size)) {
        output[axis] = countFor(subtract(size, 1));
        [before[axis], after[axis]] = this.padsOf(axis, extent === 1 ? 0 : subtract(reachOf(kernel, axis, output[axis]), size));
        return;
      }
      [before[axis], after[axis]] = this.padsOf(axis, this.keepsSize ? extent - stride : null);
      const room = sumOfAll([before[axis], size, after[axis], -extent]);
      const roundsUp = pool?.roundsUp === true && !this.keepsSize;
      output[axis] = pool && stride > 1 && (roundsUp || less(room, 0)) ?
          derive(poolWindowCount, room, stride, add(before[axis], size), roundsUp) : countFor(room);
      check(atMost(pool ? 0 : 1, output[axis]), () =>
          `its kernel ${shapeText(kernel.sizes)} is larger than its input ${shapeText(shown)}`);
    });
    assertBuildable(input.map((size, axis) => sumOfAll([before[axis], size, after[axis]])));
    return {sizes: kernel.sizes, strides: kernel.strides, dilations: kernel.dilations, before, after, output};
  }
}

export function spatialShape(x: OnnxValue, {sizes}: Kernel): Dims {
  check(x.rank === sizes.length + 2, () => `its kernel ${shapeText(sizes)} does not suit an input of shape ${shapeText(x.dims)}`);
  return x.dims.slice(2);
}

/** A window over a channels-last input of this shape, as this backend's kernels take it. A line is a plane of height 1. */
export function slidingWindow(shape: Dims, window: Window, outChannels: Dim): SlidingWindow<Dim> {
  const {sizes, strides, dilations, before, after, output} = window;
  const lifted = <D>(list: readonly D[], first: D): readonly D[] => list.length === 1 ? [first, ...list] : list;
  const input = shape.slice(1, -1);
  return {
    batch: shape[0], inChannels: shape[shape.length - 1], outChannels, input: lifted(input, 1), output: lifted(output, 1),
    filter: lifted(sizes, 1), strides: lifted(strides, 1), dilations: lifted(dilations, 1), pads: lifted(before, 0),
    ...isSymbolic([input, output]) && {isPadded: [...before, ...after].some(amount => amount !== 0)},
  };
}

/** Runs one of this backend's kernels that take a `window`. Undefined where the caller must use standard ones. */
export function windowKernel(name: string, inputs: tf.NamedTensorMap, attrs: object): tf.Tensor|undefined {
  const result = ownKernel(name, inputs, attrs as tf.NamedAttrMap);
  return result && inputs.x.rank === 3 ? reshapeTensor(result, dimsOf(result).filter((_, axis) => axis !== 1)) : result;
}

/** A channels-last tensor, padded or cut to what the windows cover. It is not cut by an amount that follows symbols. */
export function covered(x: tf.Tensor, window: Window, padding = 0): tf.Tensor {
  const {before, output} = window;
  const after = output.map((count, axis) => subtract(reachOf(window, axis, count), add(before[axis], dimsOf(x)[axis + 1])))
      .map(amount => typeof amount === 'number' ? amount : derive(notNegative, amount));
  return padOrCrop(OnnxValue.of(x), [0, ...before, 0], [0, ...after, 0], padding).tensor();
}

/** For each place in the kernel, in row-major order, the element that every window has there. `x` is from `covered`. */
export function tapsOf(x: tf.Tensor, {sizes, strides, dilations, output}: Window): tf.Tensor[] {
  assertAtMost(product(sizes), MOST_TAPS, 'places of a window one by one');
  const [steps, dims] = [stridesOf(sizes), dimsOf(x)];
  return range(product(sizes)).map(tap => sliceTensor(
      x, [0, ...sizes.map((size, axis) => Math.floor(tap / steps[axis]) % size * dilations[axis]), 0],
      [dims[0], ...output, dims[x.rank - 1]], [1, ...strides, 1]));
}
