/** From core's convolution descriptions to channels-last windows. */
import type {backend_util} from '@tensorflow/tfjs-core';
import type {Graph} from '../graph/graph';
import type {Operand} from '../graph/operand';
import type {SlidingWindow} from '../programs/window/window';
import {transpose} from './views';

/** As core's helpers take shapes. */
export type Shape4 = [number, number, number, number];
export type Shape5 = [number, number, number, number, number];

export function window2D(info: backend_util.Conv2DInfo): SlidingWindow {
  return {
    batch: info.batchSize,
    inChannels: info.inChannels,
    outChannels: info.outChannels,
    input: [info.inHeight, info.inWidth],
    output: [info.outHeight, info.outWidth],
    filter: [info.filterHeight, info.filterWidth],
    strides: [info.strideHeight, info.strideWidth],
    dilations: [info.dilationHeight, info.dilationWidth],
    pads: [info.padInfo.top, info.padInfo.left],
  };
}

export function window3D(info: backend_util.Conv3DInfo): SlidingWindow {
  return {
    batch: info.batchSize,
    inChannels: info.inChannels,
    outChannels: info.outChannels,
    input: [info.inDepth, info.inHeight, info.inWidth],
    output: [info.outDepth, info.outHeight, info.outWidth],
    filter: [info.filterDepth, info.filterHeight, info.filterWidth],
    strides: [info.strideDepth, info.strideHeight, info.strideWidth],
    dilations: [info.dilationDepth, info.dilationHeight, info.dilationWidth],
    pads: [info.padInfo.front, info.padInfo.top, info.padInfo.left],
  };
}

export function isChannelsFirst(dataFormat: string|undefined): boolean {
  return dataFormat === 'NCHW' || dataFormat === 'NCDHW';
}

export function toChannelsLast(graph: Graph, x: Operand, dataFormat: string|undefined): Operand {
  return isChannelsFirst(dataFormat) ? transpose(graph, x, x.shape.length === 4 ? [0, 2, 3, 1] : [0, 2, 3, 4, 1]) : x;
}

export function fromChannelsLast(graph: Graph, x: Operand, dataFormat: string|undefined): Operand {
  return isChannelsFirst(dataFormat) ? transpose(graph, x, x.shape.length === 4 ? [0, 3, 1, 2] : [0, 4, 1, 2, 3]) : x;
}
