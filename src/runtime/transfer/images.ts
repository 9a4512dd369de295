/** Copies RGBA pixels, a word each, from the browser's images to buffers, and from buffers to its canvases. */
import {roundUp} from '../../arithmetic';
import type {DeviceBuffer} from '../memory/device_buffer';
import type {Runtime} from '../runtime';

export type Canvas = HTMLCanvasElement|OffscreenCanvas;

export interface ImageSize {
  readonly width: number;
  readonly height: number;
}

const FORMAT = 'rgba8unorm';

/** What is drawn on a 2D canvas is first painted on one of these. */
const relayCanvases = new WeakMap<GPUDevice, OffscreenCanvas>();

/** The words from one row to the next in a buffer. WebGPU wants a multiple of 256 bytes. */
export function pitchOf(width: number): number {
  return roundUp(width, 64);
}

function fitsTexture({limits}: GPUDevice, {width, height}: ImageSize): boolean {
  return Math.max(width, height) <= limits.maxTextureDimension2D;
}

function importTexture(runtime: Runtime, {width, height}: ImageSize): GPUTexture {
  const kept = runtime.importTexture;
  if (kept !== null && kept.width >= width && kept.height >= height) return kept;
  const size = [Math.max(width, kept?.width ?? 0), Math.max(height, kept?.height ?? 0)];
  kept?.destroy();
  const usage = GPUTextureUsage.COPY_SRC | GPUTextureUsage.COPY_DST | GPUTextureUsage.RENDER_ATTACHMENT;
  return runtime.importTexture = runtime.device.createTexture({size, format: FORMAT, usage});
}

/** A buffer with what the source shows now, or null if WebGPU will not take it: some browsers refuse video, for one. */
export function importImage(runtime: Runtime, source: GPUCopyExternalImageSource, size: ImageSize): DeviceBuffer|null {
  const {device, pool} = runtime;
  const bytesPerRow = pitchOf(size.width) * 4;
  if (!fitsTexture(device, size) || bytesPerRow * size.height > runtime.profile.maxBindingBytes) return null;
  const overtakes = runtime.warmUps > 0 && runtime.hasQueuedWork;
  const buffer = pool.acquire(bytesPerRow * size.height, overtakes);
  if (!overtakes) runtime.submitNow();
  let isCopied = false;
  const check = runtime.submitAhead('fromPixels', [], [buffer], encoder => {
    const texture = importTexture(runtime, size);
    try {
      device.queue.copyExternalImageToTexture({source}, {texture}, size);
    } catch {
      return;
    }
    encoder.copyTextureToBuffer({texture}, {buffer: buffer.gpuBuffer, bytesPerRow}, size);
    isCopied = true;
  });
  // The texture itself may be what the device had no memory for.
  void check.settled.then(() => check.state === 'failed' && runtime.freeImportTexture());
  if (isCopied || buffer.failure !== null) return buffer;
  pool.release(buffer);
  return null;
}

/** Null if the canvas already has a context of another kind, or is no browser's canvas. */
function gpuContextOf(canvas: Canvas): GPUCanvasContext|null {
  const context = canvas.getContext('webgpu') as GPUCanvasContext|null;
  return typeof context?.configure === 'function' ? context : null;
}

function paint(runtime: Runtime, pixels: DeviceBuffer, size: ImageSize, context: GPUCanvasContext): void {
  const {device} = runtime;
  const {canvas} = context;
  // Setting a size or a configuration throws the canvas's textures away, even if nothing changes.
  if (canvas.width !== size.width) canvas.width = size.width;
  if (canvas.height !== size.height) canvas.height = size.height;
  const usage = GPUTextureUsage.COPY_DST | GPUTextureUsage.RENDER_ATTACHMENT;
  const wanted = {device, format: FORMAT, usage, alphaMode: 'premultiplied'} as const;
  const current = context.getConfiguration?.();
  if (Object.entries(wanted).some(([key, value]) => current?.[key as keyof typeof wanted] !== value)) context.configure(wanted);
  const texture = context.getCurrentTexture();
  runtime.submitAhead('draw', [pixels], [], encoder =>
      encoder.copyBufferToTexture({buffer: pixels.gpuBuffer, bytesPerRow: pitchOf(size.width) * 4}, {texture}, size));
}

/**
 * Shows premultiplied pixels on a canvas, which takes their size. It uses a WebGPU context if the canvas can have one,
 * unless `prefers2D`. `attributes` are for a 2D context. In a warm-up the picture comes once its shaders are compiled.
 */
export function drawImage(
    runtime: Runtime, pixels: DeviceBuffer, size: ImageSize, canvas: Canvas, prefers2D: boolean, attributes: object|undefined): void {
  const {device} = runtime;
  if (!fitsTexture(device, size)) {
    throw new Error(`Cannot draw ${size.width} by ${size.height} pixels: this device's maxTextureDimension2D is ${
        device.limits.maxTextureDimension2D}.`);
  }
  const waits = runtime.warmUps > 0;
  if (!waits) runtime.submitNow();
  pixels.throwIfFailed();
  const show = painterOf(runtime, pixels, size, canvas, prefers2D, attributes);
  // The warm-up itself reports a failed compile or a lost device.
  if (waits) runtime.afterQueuedWork(show).catch(() => undefined);
  else show();
}

/** Throws at once for a canvas that it cannot use. Call the result when the work on `pixels` is encoded. */
function painterOf(
    runtime: Runtime, pixels: DeviceBuffer, size: ImageSize, canvas: Canvas, prefers2D: boolean, attributes: object|undefined): () => void {
  const {device} = runtime;
  const gpuContext = prefers2D ? null : gpuContextOf(canvas);
  if (gpuContext !== null) return () => paint(runtime, pixels, size, gpuContext);
  if (typeof OffscreenCanvas === 'undefined') throw new Error('draw needs a browser\'s canvas. Use tf.browser.toPixels here.');
  const context = (canvas as OffscreenCanvas).getContext('2d', attributes);
  if (context === null) throw new Error(`Cannot draw on a canvas whose context is not ${prefers2D ? '2d' : 'webgpu or 2d'}.`);
  return () => {
    let relay = relayCanvases.get(device);
    if (relay === undefined) relayCanvases.set(device, relay = new OffscreenCanvas(size.width, size.height));
    paint(runtime, pixels, size, gpuContextOf(relay) as GPUCanvasContext);
    // This also clears the canvas, and resets its transform and its blending.
    canvas.width = size.width;
    canvas.height = size.height;
    context.drawImage(relay, 0, 0);
  };
}
