/**
 * A browser's only synchronous way off the GPU: paint the bytes on a WebGPU canvas, draw that on a 2D canvas and
 * take its pixels. Alpha would be premultiplied on the way, so each pixel carries three bytes.
 */
import {ceilDiv} from '../arithmetic';
import type {SyncReader} from './read_back';

const FORMAT = 'rgba8unorm';
/** Drawing reads the whole canvas back, so small reads get a small one. */
const SMALL_SIDE = 64;
const LARGE_SIDE = 1024;

const PAINT_BYTES = `
@group(0) @binding(0) var<storage, read> words: array<u32>;
struct Corner { @builtin(position) position: vec4f, @location(0) @interpolate(flat) page: u32 }
override side: u32;

@vertex fn corner(@builtin(vertex_index) i: u32, @builtin(instance_index) page: u32) -> Corner {
  return Corner(vec4f(f32(i & 1u) * 4 - 1, f32(i >> 1u) * 4 - 1, 0, 1), page);
}
fn byteAt(i: u32) -> f32 {
  return unpack4x8unorm(words[min(i >> 2u, arrayLength(&words) - 1u)])[i & 3u];
}
@fragment fn paint(at: Corner) -> @location(0) vec4f {
  let first = ((at.page * side + u32(at.position.y)) * side + u32(at.position.x)) * 3u;
  return vec4f(byteAt(first), byteAt(first + 1u), byteAt(first + 2u), 1);
}`;

class Surface {
  private readonly canvas: OffscreenCanvas;
  private readonly gpuContext: GPUCanvasContext;
  private readonly pixelContext: OffscreenCanvasRenderingContext2D;
  private readonly pipeline: GPURenderPipeline;

  constructor(private readonly device: GPUDevice, readonly side: number) {
    const pixelContext = globalThis.OffscreenCanvas && new OffscreenCanvas(side, side).getContext('2d', {willReadFrequently: true});
    if (!pixelContext) throw new Error('A synchronous read needs a 2D OffscreenCanvas, and there is none here. Use await tensor.data().');
    this.pixelContext = pixelContext;
    this.canvas = new OffscreenCanvas(side, side);
    this.gpuContext = this.canvas.getContext('webgpu') as GPUCanvasContext;
    this.gpuContext.configure({device, format: FORMAT, alphaMode: 'opaque'});
    const module = device.createShaderModule({code: PAINT_BYTES});
    this.pipeline = device.createRenderPipeline(
        {layout: 'auto', vertex: {module}, fragment: {module, constants: {side}, targets: [{format: FORMAT}]}});
  }

  /** Fills `target` from the buffer's page of side * side * 3 bytes. */
  readPage(buffer: GPUBuffer, page: number, target: Uint8Array): void {
    const {device, pipeline, side} = this;
    const encoder = device.createCommandEncoder();
    const view = this.gpuContext.getCurrentTexture().createView();
    const pass = encoder.beginRenderPass({colorAttachments: [{view, loadOp: 'clear', storeOp: 'store'}]});
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({layout: pipeline.getBindGroupLayout(0), entries: [{binding: 0, resource: {buffer}}]}));
    pass.draw(3, 1, 0, page);
    pass.end();
    device.queue.submit([encoder.finish()]);
    this.pixelContext.clearRect(0, 0, side, side);
    this.pixelContext.drawImage(this.canvas, 0, 0);
    const {data} = this.pixelContext.getImageData(0, 0, side, ceilDiv(target.length, side * 3));
    for (let byte = 0, channel = 0; byte < target.length; byte++, channel++) {
      if ((channel & 3) === 3) channel++;
      target[byte] = data[channel];
    }
  }
}

export class CanvasReader implements SyncReader {
  readonly usage = GPUBufferUsage.STORAGE;
  private readonly surfaces = new Map<number, Surface>();

  constructor(private readonly device: GPUDevice) {}

  read(staging: GPUBuffer, bytes: number, use: (data: ArrayBuffer) => void): void {
    const side = bytes <= SMALL_SIDE ** 2 * 3 * 4 ? SMALL_SIDE : LARGE_SIDE;
    let surface = this.surfaces.get(side);
    if (surface === undefined) this.surfaces.set(side, surface = new Surface(this.device, side));
    const data = new Uint8Array(bytes);
    const pageBytes = side * side * 3;
    for (let page = 0; page * pageBytes < bytes; page++) {
      surface.readPage(staging, page, data.subarray(page * pageBytes, (page + 1) * pageBytes));
    }
    use(data.buffer);
  }
}
