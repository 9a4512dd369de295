/** Kernels that resample images. */
import {ResizeBilinear, type ResizeBilinearAttrs} from '@tensorflow/tfjs-core';
import {runProgram} from '../graph/operand';
import {ResizeBilinearProgram} from '../programs/resize';
import {kernel} from './kernel';

export const IMAGE_KERNELS = [
  kernel<ResizeBilinearAttrs>(ResizeBilinear, ({images}, {size, alignCorners, halfPixelCenters}, graph) =>
      runProgram(graph, new ResizeBilinearProgram(images.shape, size, alignCorners, halfPixelCenters), [images], 'float32')),
];
