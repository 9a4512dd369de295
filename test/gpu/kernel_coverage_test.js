import * as tf from '@tensorflow/tfjs-core';
import 'tfjs-backend-webgpu-custom/onnx';
import {BACKEND} from '../support/backends.js';

const FOR_ONNX = [
  'ByteScale', 'ExactDiv', 'Assert', 'HasWrapped', 'KnownBytes', 'Quantize', 'PackedFromBytes', 'PackedCodesOfBytes',
  'PackedAllowingRounding', 'PackedConcat', 'PackedUnfilled', 'PackedScaled', 'PackedTranspose', 'Recurrence', 'ScatterDims',
  'RoundToHalf', 'RoundToBfloat',
];
const FOR_VISION = ['ConvDims', 'ConvTranspose', 'DeformedTaps', 'DepthwiseConvDims', 'Pool', 'Resize', 'RoiAlign'];
const FOR_DECODERS = ['CausalAttention', 'RotaryEmbedding'];
const FOR_EXPERTS = ['ExpertProduct', 'RouteToExperts'];
const FOR_STATES = ['CausalConv', 'LinearAttention'];
const FOR_SYMBOLS = ['FillDims', 'ListDims', 'PadDims', 'RangeDims', 'ReshapeDims', 'SelectDims', 'SliceDims', 'TableDims', 'TileDims'];

describe('the kernel registry', () => {
  it('has the cpu backend\'s 172 kernels, FromPixels, and those that ONNX models use', () => {
    const namesOf = backend => tf.getKernelsForBackend(backend).map(({kernelName}) => kernelName);
    const own = ['FromPixels', ...FOR_ONNX, ...FOR_VISION, ...FOR_DECODERS, ...FOR_EXPERTS, ...FOR_STATES, ...FOR_SYMBOLS];
    expect(namesOf(BACKEND).sort()).toEqual([...namesOf('cpu'), ...own].sort());
    expect(namesOf('cpu').length).toBe(172);
  });
});
