/** Gets whatever `fromPixels` accepts into the graph, as RGBA pixels of one word each. */
import type {FromPixelsInputs} from '@tensorflow/tfjs-core';
import type {Graph} from '../graph/graph';
import {type Operand, operand} from '../graph/operand';
import {type ImageSize, importImage, pitchOf} from '../runtime/transfer/images';

export type PixelSource = FromPixelsInputs['pixels']|OffscreenCanvas;
type Bytes = Uint8Array|Uint8ClampedArray;

const DRAWABLE_CLASSES = ['HTMLVideoElement', 'HTMLImageElement', 'HTMLCanvasElement', 'OffscreenCanvas', 'ImageBitmap'] as const;

let scratchContext: OffscreenCanvasRenderingContext2D|undefined;

/** Workers lack some of the classes, and Node all of them. */
function isDrawable(source: PixelSource): source is Exclude<PixelSource, {data: unknown}> {
  return DRAWABLE_CLASSES.some(name => typeof globalThis[name] === 'function' && source instanceof globalThis[name]);
}

export function sizeOfSource(source: PixelSource): ImageSize {
  return 'videoWidth' in source ? {width: source.videoWidth, height: source.videoHeight} : {width: source.width, height: source.height};
}

/** WebGPU copies an image element's own pixels, where `fromPixels` wants them at the size that the element has. */
function needsScaling(source: PixelSource, {width, height}: ImageSize): boolean {
  if (!('naturalWidth' in source)) return false;
  const mayHaveDensity = source.srcset !== '' || source.currentSrc !== source.src;
  return mayHaveDensity || source.naturalWidth !== width || source.naturalHeight !== height;
}

function bytesByDrawing(source: CanvasImageSource, {width, height}: ImageSize): Bytes {
  const context = scratchContext ??
      new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true}) as OffscreenCanvasRenderingContext2D;
  // A source from another origin taints the canvas for good, so it is kept only after a read that worked.
  scratchContext = undefined;
  Object.assign(context.canvas, {width, height});
  context.drawImage(source, 0, 0, width, height);
  const {data} = context.getImageData(0, 0, width, height);
  scratchContext = context;
  return data;
}

function wordsFromBytes(graph: Graph, bytes: Bytes, {width, height}: ImageSize): Operand {
  const count = width * height;
  if (bytes.length < count * 4) {
    throw new Error(`fromPixels needs ${count * 4} bytes of RGBA data for ${width} by ${height} pixels, but got ${bytes.length}.`);
  }
  const aligned = bytes.BYTES_PER_ELEMENT === 1 && bytes.byteOffset % 4 === 0 ? bytes : new Uint8Array(bytes);
  return operand(graph.copyFromHost(new Int32Array(aligned.buffer, aligned.byteOffset, count), 'int32'), [height, width]);
}

/** A snapshot whose shape is the height and the pitch. A program must read it, or its buffer is never freed. */
export function packedPixels(graph: Graph, source: PixelSource, size: ImageSize): Operand {
  const {width, height} = size;
  if ('data' in source && ArrayBuffer.isView(source.data)) return wordsFromBytes(graph, source.data, size);
  if (width * height === 0) {
    throw new Error(`fromPixels got a source of ${width} by ${height} pixels. It may not have loaded yet, or may be closed.`);
  }
  if (!isDrawable(source)) {
    const context = (source as unknown as HTMLCanvasElement).getContext('2d') as CanvasRenderingContext2D;
    return wordsFromBytes(graph, context.getImageData(0, 0, width, height).data, size);
  }
  const buffer = needsScaling(source, size) ? null : importImage(graph.runtime, source, size);
  if (buffer === null) return wordsFromBytes(graph, bytesByDrawing(source, size), size);
  return operand(graph.fromBuffer(buffer, height * pitchOf(width), 'int32'), [height, pitchOf(width)]);
}
