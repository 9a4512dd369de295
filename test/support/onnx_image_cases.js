/** Random nodes of the operators that move an image's pixels about, as in onnx_cases.js. */
import {sizeOf, times} from './case_parts.js';
import {data, int64} from './onnx_models.js';

function windowsOf(r, rank) {
  // onnxruntime is right with dilations only for planes.
  const [kernel, strides, dilations] = [3, 3, rank === 2 ? 2 : 1].map(most => times(rank, () => r.int(1, most)));
  const [pads, sides] = [times(2 * rank, () => r.int(0, 2)), times(rank, () => r.int(5, 7))];
  const counts = sides.map((side, i) =>
    Math.floor((side + pads[i] + pads[rank + i] - (kernel[i] - 1) * dilations[i] - 1) / strides[i]) + 1);
  return {kernel, sides, counts, attributes: {strides, dilations, pads}};
}

export const IMAGE_CASES = {
  DeformConv(r) {
    const [{kernel, sides, counts, attributes}, batch, group, offsetGroup] = [windowsOf(r, 2), r.int(1, 2), r.int(1, 2), r.int(1, 3)];
    const [channels, filters, taps] = [group * offsetGroup * r.pick([1, 4]), group * r.int(1, 3), offsetGroup * sizeOf(kernel)];
    const offsets = r.noise([batch, 2 * taps, ...counts]);
    // Some land on pixels, and some far outside.
    offsets.values = offsets.values.map(offset => r.pick([3 * offset, 3 * offset, Math.round(3 * offset), 1e6 * offset]));
    return {op: 'DeformConv', attributes: {...attributes, group, offset_group: offsetGroup}, inputs: [
      r.noise([batch, channels, ...sides]), r.noise([filters, channels / group, ...kernel]), offsets,
      r.bit() ? r.noise([filters]) : null, r.bit() ? r.noise([batch, taps, ...counts]) : null,
    ]};
  },
  Col2Im(r) {
    const {kernel, sides, counts, attributes} = windowsOf(r, r.pick([1, 2, 2, 3]));
    const columns = r.noise([r.int(1, 2), r.int(1, 3) * sizeOf(kernel), sizeOf(counts)]);
    return {op: 'Col2Im', attributes, inputs: [columns, int64(...sides), int64(...kernel)]};
  },
  MaxUnpool(r) {
    const shape = r.shape(3, 5);
    const [kernel, strides] = times(2, () => shape.slice(2).map(() => r.int(2, 3)));
    const pads = times(2 * kernel.length, i => i < kernel.length ? r.bit() : 0);
    const whole = shape.map((size, axis) => axis < 2 ? size : (size - 1) * strides[axis - 2] + kernel[axis - 2] - pads[axis - 2]);
    const given = r.bit() ? whole.map((size, axis) => axis < 2 ? size : size + r.bit()) : null;
    const indices = data('int64', times(sizeOf(shape), () => r.int(0, sizeOf(given ?? whole) - 1)), shape);
    return {op: 'MaxUnpool', attributes: {kernel_shape: kernel, strides, pads},
      inputs: [r.noise(shape), indices, ...given ? [int64(...given)] : []]};
  },
  CenterCropPad(r) {
    const shape = r.shape(1, 4, 2);
    const axes = r.bit() ? r.axes(shape.length) : undefined;
    return {op: 'CenterCropPad', attributes: {axes}, inputs: [r.noise(shape), int64(...(axes ?? shape).map(() => r.int(1, 8)))]};
  },
};
