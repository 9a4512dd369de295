/** Random nodes of the operators that sample images and transform signals, in the form of `ONNX_CASES`. */
import {filled, times} from './case_parts.js';
import {data, int64, scalar} from './onnx_models.js';

const size = number => scalar(number, 'int64');

export const SIGNAL_CASES = {
  GridSample(r) {
    const [rank, batch] = [r.pick([2, 2, 3]), r.int(1, 2)];
    const mode = r.pick(['linear', 'nearest', ...rank === 2 ? ['cubic'] : []]);
    // The divisor keeps every point away from a tie between two pixels.
    const grid = filled('float32', [batch, ...r.shape(rank, rank), rank], () => (r.int(-300, 300) + 0.37) / 101);
    return {op: 'GridSample', opset: 20, inputs: [r.noise([batch, r.pick([1, 4]), ...r.shape(rank, rank, 2)]), grid],
      attributes: {mode, align_corners: r.bit(), padding_mode: r.pick(['zeros', 'border', 'reflection'])}};
  },
  AffineGrid(r) {
    const sides = r.shape(2, 3, 2);
    return {op: 'AffineGrid', opset: 20, attributes: {align_corners: r.bit()},
      inputs: [r.noise([2, sides.length, sides.length + 1]), int64(2, 3, ...sides)]};
  },
  RoiAlign(r) {
    const [count, opset] = [r.int(1, 4), r.pick([10, 16])];
    // Some have a whole number of pixels for each bin, and some reach far out of the image.
    const boxes = times(count, () => {
      const corner = times(2, () => r.pick([r.int(0, 4), r.int(0, 4), -r.int(1, 90)]) + 0.046875);
      return [...corner, ...corner.map(start => start + r.pick([6, 12, r.int(0, 40) / 4, 120]))];
    });
    return {op: 'RoiAlign', opset,
      attributes: {mode: r.pick(['avg', 'max']), output_height: r.int(1, 3), output_width: r.int(1, 3), sampling_ratio: r.int(0, 2),
        spatial_scale: r.pick([1, 0.5]),
        coordinate_transformation_mode: opset < 16 ? undefined : r.pick(['half_pixel', 'output_half_pixel'])},
      inputs: [r.noise([2, r.pick([1, 4]), r.int(1, 9), 7]), data('float32', boxes.flat(), [count, 4]),
        int64(...times(count, r.bit))]};
  },
  DFT(r) {
    const [shape, inverse, onesided, opset] = [r.shape(2, 3, 2), r.bit(), r.bit(), r.pick([17, 20])];
    const axis = r.int(1, shape.length - 1) - r.bit() * (shape.length + 1);
    // onnxruntime neither cuts nor pads a half spectrum as ONNX does.
    const length = inverse && onesided ? 2 * shape.at(axis < 0 ? axis + 1 : axis) - r.int(1, 2) : r.pick([2, 3, 8, 11]);
    return {op: 'DFT', opset, attributes: {inverse, onesided, axis: opset < 20 ? axis : undefined},
      inputs: [r.noise([...shape, onesided ? 1 + inverse : r.int(1, 2)]), r.bit() ? size(length) : null,
        ...opset < 20 ? [] : [size(axis)]]};
  },
  STFT(r) {
    const [length, hasWindow] = [r.pick([4, 6, 11, 16]), r.bit()];
    return {op: 'STFT', attributes: {onesided: r.bit()},
      inputs: [r.noise([r.int(1, 2), r.int(16, 40), 1]), size(r.int(1, 9)), hasWindow ? r.noise([length]) : null,
        !hasWindow || r.bit() ? size(length) : null]};
  },
  windows: r =>
    ({op: r.pick(['HannWindow', 'HammingWindow', 'BlackmanWindow']), attributes: {periodic: r.bit()}, inputs: [size(r.int(2, 99))]}),
  MelWeightMatrix: r => ({op: 'MelWeightMatrix',
    inputs: [size(r.int(1, 40)), size(r.pick([16, 400, 512])), size(16000), scalar(r.pick([0, 20, 133])), scalar(r.pick([3700, 8000]))]}),
};
