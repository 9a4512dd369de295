/** Images into tensors, and tensors onto canvases. */
import {Draw, type DrawAttrs, FromPixels, type FromPixelsAttrs, util} from '@tensorflow/tfjs-core';
import {addNode} from '../graph/operand';
import {packedPixels, type PixelSource, sizeOfSource} from '../ops/pixel_sources';
import {fill} from '../ops/views';
import {drawImage, pitchOf} from '../runtime/transfer/images';
import {kernel} from './kernel';

export const PIXELS_KERNELS = [
  kernel<FromPixelsAttrs>(FromPixels, ({pixels}, {numChannels}, graph) => {
    graph.recorder?.refuse('it calls fromPixels; make the tensor outside and pass it in');
    const source = pixels as unknown as PixelSource;
    const size = sizeOfSource(source);
    const shape = [size.height, size.width, numChannels];
    util.assertNonNegativeIntegerDimensions(shape);
    if (numChannels === 0) return fill(graph, shape, 0, 'int32');
    graph.assertFits(util.sizeFromShape(shape));
    const words = packedPixels(graph, source, size);
    return addNode(graph, 'unpackPixels', null, [words], shape, 'int32');
  }),
  kernel<DrawAttrs>(Draw, ({image}, {canvas, options}, graph) => {
    graph.recorder?.refuse('it calls draw; return the image and draw it outside');
    const {contextType = 'webgpu', contextAttributes} = options?.contextOptions ?? {};
    // Core's specs pass the backend's name.
    util.assert(contextType === '2d' || contextType.startsWith('webgpu'), () =>
        `Context type ${contextType} is not supported by this backend. Use 'webgpu' or '2d'.`);
    const [height, width] = image.shape;
    util.assert(image.value.size > 0, () => `Cannot draw an empty image, of shape [${image.shape.join()}].`);
    // As on the cpu backend, an alpha of 0 counts as none given.
    const alpha = options?.imageOptions?.alpha || 1;
    const attrs = {fullScale: image.dtype === 'float32' ? 1 : 255, alpha};
    const {value} = addNode(graph, 'packPixels', attrs, [image], [height, pitchOf(width)], 'int32');
    graph.hold(value);
    try {
      graph.computeFrontier([value]);
      drawImage(graph.runtime, graph.bufferOf(value), {width, height}, canvas, contextType === '2d', contextAttributes);
    } finally {
      graph.release(value);
    }
    // Core would never dispose a result.
    return [];
  }),
];
