/** Helpers for writing a custom program, exported as `webgpu_util`. */
import {type DataType, type TensorInfo, util} from '@tensorflow/tfjs-core';
import {ceilDiv, product} from '../../arithmetic';

export {flatDispatchLayout} from '../../wgsl/coordinates';

type Triple = [number, number, number];

/** The workgroups that cover an output. */
export function computeDispatch(
    layout: {x: number[], y?: number[], z?: number[]}, outputShape: readonly number[], workgroupSize: Triple = [1, 1, 1],
    elementsPerThread: Triple = [1, 1, 1]): Triple {
  return [layout.x, layout.y, layout.z].map(
      (axes = [], i) => ceilDiv(product(axes.map(axis => outputShape[axis])), workgroupSize[i] * elementsPerThread[i])) as Triple;
}

export function tilesFitEvenlyIntoShape(tileSize: readonly number[], shape: readonly number[]): boolean {
  util.assert(tileSize.length === shape.length, () => `A tile of [${tileSize.join()}] has another rank than the shape [${shape.join()}].`);
  return shape.every((size, axis) => size % tileSize[axis] === 0);
}

export function GPUBytesPerElement(dtype: DataType): number {
  return dtype === 'complex64' ? 8 : 4;
}

/** Whether `navigator.gpu` exists. It may still offer no adapter. */
export function isWebGPUSupported(): boolean {
  return typeof navigator !== 'undefined' && navigator.gpu != null;
}

export function assertNotComplex(tensors: TensorInfo|TensorInfo[], opName: string): void {
  util.assert([tensors].flat().every(tensor => tensor?.dtype !== 'complex64'), () => `${opName} does not support complex64 tensors.`);
}
