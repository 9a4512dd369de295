/** RoiAlign: a program on this backend, and loops in JavaScript on others. */
import * as tf from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../../api';
import {clamp, product, range} from '../../arithmetic';
import type {RoiSampling} from '../../loader_kernels';
import {pinned} from '../../symbolic/derived';
import {equal, less, productOf, sameDims, subtract} from '../../symbolic/dim';
import {check, shapeText} from '../errors';
import {assertAtMost, assertBuildable, MOST_TAPS} from '../limits';
import {inRange} from '../values/assertions';
import {dimsOf, fillTensor} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import type {Operator} from './operator';
import {channelsLast} from './windows';

/** A bin's samples along one axis: how many there are, and for each that lies in the image its two pixels with their weights. */
interface Line {
  readonly count: number;
  readonly inside: readonly (readonly (readonly [pixel: number, weight: number])[])[];
}

function linesOf(low: number, high: number, bins: number, size: number, {samples, scale, isCentred}: RoiSampling): Line[] {
  const [start, end] = [low, high].map(edge => Math.fround(Math.fround(edge * scale) - (isCentred ? 0.5 : 0)));
  const width = Math.fround(Math.max(Math.fround(end - start), isCentred ? -Infinity : 1) / bins);
  const count = samples || Math.max(Math.ceil(width), 0);
  return range(bins).map(bin => {
    const [binStart, step] = [start + bin * width, width / count];
    // Samples that a box chooses are over half a pixel apart, so only so many can lie in the image.
    const first = samples > 0 || count <= 1 ? 0 : Math.max(Math.floor((-1 - binStart) / step) - 1, 0);
    const points = range(samples || clamp(count - first || 0, 0, 2 * size + 8)).map(i => binStart + (first + i + 0.5) * step);
    const inside = points.filter(point => point >= -1 && point <= size).map(point => clamp(point, 0, size - 1));
    return {count, inside: inside.map(point => [[Math.floor(point), 1 - point % 1], [Math.ceil(point), point % 1]])};
  });
}

function pooledBin(read: (y: number, x: number) => number, rows: Line, columns: Line, takesMaximum: boolean): number {
  const count = rows.count * columns.count;
  // A sample outside the image counts as 0.
  let total = takesMaximum && count > 0 && rows.inside.length * columns.inside.length === count ? -Infinity : 0;
  for (const [y, rowWeight] of rows.inside.flat()) {
    for (const [x, columnWeight] of columns.inside.flat()) {
      const term = rowWeight * columnWeight * read(y, x);
      total = takesMaximum ? Math.max(total, term) : total + term;
    }
  }
  return takesMaximum ? total : total / Math.max(count, 1);
}

function alignedOnHost(inputs: readonly tf.Tensor[], shape: number[], sampling: RoiSampling): tf.Tensor {
  const [pixels, boxes, owners] = inputs.map(input => input.dataSync());
  const [batch, height, width, channels] = pinned(dimsOf(inputs[0]));
  const result = new Float32Array(product(shape));
  owners.forEach((owner, box) => {
    if (owner < 0 || owner >= batch) return;
    const [left, top, right, bottom] = boxes.subarray(4 * box, 4 * box + 4);
    const columns = linesOf(left, right, shape[2], width, sampling);
    let index = box * product(shape.slice(1));
    for (const row of linesOf(top, bottom, shape[1], height, sampling)) {
      for (const column of columns) {
        for (let channel = 0; channel < channels; channel++) {
          const read = (y: number, x: number): number => pixels[((owner * height + y) * width + x) * channels + channel];
          result[index++] = pooledBin(read, row, column, sampling.takesMaximum);
        }
      }
    }
  });
  return tf.tensor(result, shape);
}

export const RoiAlign: Operator = node => {
  const [rows, columns] = [node.int('output_height') ?? 1, node.int('output_width') ?? 1];
  const sampling: RoiSampling = {
    takesMaximum: node.choice('mode', ['avg', 'max']) === 'max',
    samples: node.int('sampling_ratio') ?? 0,
    scale: node.float('spatial_scale') ?? 1,
    isCentred: node.opset >= 16 && node.choice('coordinate_transformation_mode', ['half_pixel', 'output_half_pixel']) === 'half_pixel',
  };
  check(rows > 0 && columns > 0 && sampling.samples >= 0, () =>
      `it has ${rows} by ${columns} bins, and a sampling_ratio of ${sampling.samples}`);
  for (const bins of [rows, columns]) assertAtMost(bins, MOST_TAPS, 'bins along one axis');
  assertAtMost(sampling.samples ** 2, MOST_TAPS, 'samples in a bin');
  return (x, boxes, owners) => {
    const [batch, channels, ...sizes] = x.dims;
    check(x.rank === 4 && !equal(productOf(sizes), 0) && owners.rank === 1 && sameDims(boxes.dims, [owners.count, 4]), () =>
        `rois ${shapeText(boxes.dims)} and batch_indices ${shapeText(owners.dims)} do not suit an input of shape ${shapeText(x.dims)}`);
    check(less(0, batch) || owners.isEmpty, () => 'it has indices into an empty batch');
    const images =
        inRange(owners, [[0, subtract(batch, 1)]], (at, _, last) => `the index ${at} is out of range for a batch of ${last + 1}`);
    const [shape, order] = [[owners.count, rows, columns, channels], channelsLast(4)];
    assertBuildable(shape);
    if (x.isEmpty || owners.isEmpty) return OnnxValue.of(fillTensor(shape, 0), order);
    const inputs = {x: x.tensor(order), boxes: boxes.tensor(), owners: images.tensor()};
    return OnnxValue.of(tf.backend() instanceof WebGPUCustomBackend ?
        tf.engine().runKernel('RoiAlign', inputs, {shape, sampling} as unknown as tf.NamedAttrMap) as tf.Tensor :
        alignedOnHost(Object.values(inputs), pinned(shape), sampling), order);
  };
};
