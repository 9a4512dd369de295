/** The geometry of convolutions and pools, over any number of spatial axes. */
import type * as tf from '@tensorflow/tfjs-core';
import {ceilDiv, product, range, sameNumbers} from '../../arithmetic';
import {stridesOf} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {assertAtMost, assertBuildable, MOST_TAPS} from '../limits';
import type {GraphNode} from '../lowering/graph_node';
import {padOrCrop} from '../values/rearrange';
import {sliceTensor} from '../values/tensor_ops';
import {INT32_MAX, OnnxValue, type Order, type Shape} from '../values/value';

/** Each list has an entry for each spatial axis. */
export interface Kernel {
  readonly sizes: Shape;
  readonly strides: Shape;
  readonly dilations: Shape;
}

export interface Window extends Kernel {
  readonly before: Shape;
  readonly after: Shape;
  readonly output: Shape;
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
  padsOf(axis: number, total: number|null): [number, number] {
    if (total === null) return this.autoPad === 'NOTSET' ? [this.pads[axis] ?? 0, this.pads[axis + this.pads.length / 2] ?? 0] : [0, 0];
    const before = (this.autoPad === 'SAME_UPPER' ? Math.floor : Math.ceil)(Math.max(total, 0) / 2);
    return [before, Math.max(total, 0) - before];
  }

  /** As in onnxruntime, a `pool` a little larger than its input has one window, or none from a stride larger. */
  window(x: OnnxValue, kernel: Kernel, pool?: {readonly roundsUp: boolean}): Window {
    const input = spatialShape(x, kernel);
    const [before, after, output]: number[][] = [[], [], []];
    input.forEach((size, axis) => {
      const [stride, extent] = [kernel.strides[axis], extentOf(kernel, axis)];
      [before[axis], after[axis]] = this.padsOf(axis, this.keepsSize ? (ceilDiv(size, stride) - 1) * stride + extent - size : null);
      const steps = (before[axis] + size + after[axis] - extent) / stride;
      // A last window that would start past the input is dropped.
      const addsWindow = pool?.roundsUp && !this.keepsSize && Math.ceil(steps) * stride < before[axis] + size;
      output[axis] = (addsWindow || (pool && steps < 0) ? Math.ceil(steps) : Math.floor(steps)) + 1;
      check(output[axis] >= (pool ? 0 : 1), () =>
          `its kernel ${shapeText(kernel.sizes)} is larger than its input ${shapeText(x.shape)}`);
    });
    assertBuildable(input.map((size, axis) => before[axis] + size + after[axis]));
    return {sizes: kernel.sizes, strides: kernel.strides, dilations: kernel.dilations, before, after, output};
  }
}

export function spatialShape(x: OnnxValue, {sizes}: Kernel): Shape {
  check(x.rank === sizes.length + 2, () => `its kernel ${shapeText(sizes)} does not suit an input of shape ${shapeText(x.shape)}`);
  return x.shape.slice(2);
}

/** A channels-last tensor, padded or cut to just what the windows cover. */
export function covered(x: tf.Tensor, window: Window, padding = 0): tf.Tensor {
  const {before, output, strides} = window;
  const after = output.map((count, axis) => (count - 1) * strides[axis] + extentOf(window, axis) - before[axis] - x.shape[axis + 1]);
  return padOrCrop(OnnxValue.of(x), [0, ...before, 0], [0, ...after, 0], padding).tensor();
}

/** For each place in the kernel, in row-major order, the element that every window has there. `x` is from `covered`. */
export function tapsOf(x: tf.Tensor, {sizes, strides, dilations, output}: Window): tf.Tensor[] {
  assertAtMost(product(sizes), MOST_TAPS, 'places of a window one by one');
  const steps = stridesOf(sizes);
  return range(product(sizes)).map(tap => sliceTensor(
      x, [0, ...sizes.map((size, axis) => Math.floor(tap / steps[axis]) % size * dilations[axis]), 0],
      [x.shape[0], ...output, x.shape[x.rank - 1]], [1, ...strides, 1]));
}
