/**
 * A browser's only synchronous way off the GPU: paint the bytes on a WebGPU canvas, draw that on a 2D canvas and
 * take its pixels. Alpha would be premultiplied on the way, so only the colours carry data.
 *
 * Against fingerprinting, some browsers add noise to those pixels. So the words go in blocks that each end in a checksum.
 * If one is wrong, they go again with four bits in each colour, which noise of up to 7 levels leaves whole.
 */
import {ceilDiv} from '../../arithmetic';
import type {SyncReader} from '../device/device';

const FORMAT = 'rgba8unorm';
/** Drawing reads the whole canvas back, so small reads get a small one. */
const SMALL_SIDE = 64;
const LARGE_SIDE = 1024;
const MOST_SMALL_PAGES = 4;
/** With its checksum, a block fills 64 pixels of 24 bits. */
const BLOCK_WORDS = 47;
const BLOCK_BITS = (BLOCK_WORDS + 1) * 32;
const MIXER = 0x2c1b3c6d;
const ALTERED = 'the browser hides or alters the canvas that a synchronous read goes through';

/** How many of each colour's bits carry data. */
type Depth = 4|8;

// The instance is the page and the number of the painting. They travel as floats, because no form of flat
// interpolation is known both to compatibility mode and to older browsers.
const PAINT_WORDS = `
@group(0) @binding(0) var<storage, read> words: array<u32>;
struct Corner { @builtin(position) position: vec4f, @location(0) sheet: vec2f }
override side: u32;
override depth: u32;

@vertex fn corner(@builtin(vertex_index) i: u32, @builtin(instance_index) instance: u32) -> Corner {
  return Corner(vec4f(f32(i & 1u) * 4 - 1, f32(i >> 1u) * 4 - 1, 0, 1), vec2f(vec2(instance & 0xffu, instance >> 8u)));
}
fn load(i: u32) -> u32 { return words[min(i, arrayLength(&words) - 1u)]; }
fn wordAt(block: u32, i: u32, painting: u32) -> u32 {
  let first = block * ${BLOCK_WORDS}u;
  if (i < ${BLOCK_WORDS}u) { return load(first + i); }
  var sum = ~(block * 0x10000u + painting);
  for (var k = 0u; k < ${BLOCK_WORDS}u; k++) {
    sum = (sum ^ load(first + k)) * ${MIXER}u;
    sum ^= sum >> 15u;
  }
  return sum;
}
@fragment fn paint(at: Corner) -> @location(0) vec4f {
  let sheet = vec2u(round(at.sheet));
  let pixel = (sheet.x * side + u32(at.position.y)) * side + u32(at.position.x);
  let blockPixels = ${BLOCK_BITS / 3}u / depth;
  let block = pixel / blockPixels;
  let bit = pixel % blockPixels * 3u * depth;
  var bits = wordAt(block, bit >> 5u, sheet.y) >> (bit & 31u);
  if ((bit & 31u) + 3u * depth > 32u) { bits |= wordAt(block, (bit >> 5u) + 1u, sheet.y) << (32u - (bit & 31u)); }
  let levels = ((vec3(bits, bits >> depth, bits >> (2u * depth)) << vec3(8u - depth)) & vec3(0xffu)) + (0x80u >> depth);
  return vec4f(vec3f(levels) / 255, 1);
}`;

/** The words that the pixels carry, checksums included. */
function wordsOf({buffer}: Uint8ClampedArray, depth: Depth): Int32Array {
  const pixels = new Int32Array(buffer);
  let count = pixels.length;
  if (depth === 4) {
    const nibbles = (pixel: number): number => (pixel >> 4 & 0xf) | (pixel >> 8 & 0xf0) | (pixel >> 12 & 0xf00);
    count /= 2;
    for (let i = 0; i < count; i++) pixels[i] = nibbles(pixels[2 * i]) | nibbles(pixels[2 * i + 1]) << 12;
  }
  for (let from = 0, to = 0; from < count; from += 4) {
    pixels[to++] = (pixels[from] & 0xffffff) | pixels[from + 1] << 24;
    pixels[to++] = (pixels[from + 1] >> 8 & 0xffff) | pixels[from + 2] << 16;
    pixels[to++] = (pixels[from + 2] >> 16 & 0xff) | pixels[from + 3] << 8;
  }
  return pixels;
}

function blocksPerPage(side: number, depth: Depth): number {
  return side * side * 3 * depth / BLOCK_BITS;
}

function newPixelContext(side: number): OffscreenCanvasRenderingContext2D {
  const context = globalThis.OffscreenCanvas && new OffscreenCanvas(side, side).getContext('2d', {willReadFrequently: true});
  if (!context) throw new Error('A synchronous read needs a 2D OffscreenCanvas, and there is none here. Use await tensor.data().');
  return context;
}

/** Whether a canvas gives back roughly what was put on it. This does not involve the device. */
function showsItsPixels(): boolean {
  const context = newPixelContext(SMALL_SIDE);
  const image = context.createImageData(SMALL_SIDE, SMALL_SIDE);
  const wanted = image.data.map((_, i) => i % 4 === 3 ? 255 : i % 13 * 16 + 8);
  image.data.set(wanted);
  context.putImageData(image, 0, 0);
  return context.getImageData(0, 0, SMALL_SIDE, SMALL_SIDE).data.every((level, i) => level >> 4 === wanted[i] >> 4);
}

class Surface {
  private readonly canvas: OffscreenCanvas;
  private readonly gpuContext: GPUCanvasContext;
  private readonly pixelContext: OffscreenCanvasRenderingContext2D;
  private readonly pipeline: GPURenderPipeline;
  /** It is part of each checksum, so that what an earlier painting left does not pass for this one. */
  private painting = 0;

  constructor(private readonly device: GPUDevice, private readonly side: number, private readonly depth: Depth) {
    this.pixelContext = newPixelContext(side);
    this.canvas = new OffscreenCanvas(side, side);
    this.gpuContext = this.canvas.getContext('webgpu') as GPUCanvasContext;
    // Not 'opaque': Chromium submits work as it collects such a canvas, and freezes the page if a lost device goes with it.
    this.gpuContext.configure({device, format: FORMAT, alphaMode: 'premultiplied'});
    const module = device.createShaderModule({code: PAINT_WORDS});
    this.pipeline = device.createRenderPipeline({
      layout: 'auto',
      vertex: {module, entryPoint: 'corner'},
      fragment: {module, entryPoint: 'paint', constants: {side, depth}, targets: [{format: FORMAT}]},
    });
  }

  /** The buffer's first blocks, or null if any of them did not arrive whole. */
  read(buffer: GPUBuffer, blocks: number): ArrayBuffer|null {
    const data = new Int32Array(blocks * BLOCK_WORDS);
    const pageBlocks = blocksPerPage(this.side, this.depth);
    for (let page = 0, block = 0, to = 0; block < blocks; page++) {
      const end = Math.min(blocks, block + pageBlocks);
      const words = wordsOf(this.pixelsOf(buffer, page, ceilDiv((end - block) * this.side, pageBlocks)), this.depth);
      for (let from = 0; block < end; block++) {
        let sum = ~(block << 16 | this.painting);
        for (let i = 0; i < BLOCK_WORDS; i++) {
          sum = Math.imul(sum ^ (data[to++] = words[from++]), MIXER);
          sum ^= sum >>> 15;
        }
        if (sum !== words[from++]) return null;
      }
    }
    return data.buffer;
  }

  private pixelsOf(buffer: GPUBuffer, page: number, rows: number): Uint8ClampedArray {
    const {device, pipeline, side} = this;
    this.painting = (this.painting + 1) & 0xffff;
    const encoder = device.createCommandEncoder();
    const view = this.gpuContext.getCurrentTexture().createView();
    const pass = encoder.beginRenderPass({colorAttachments: [{view, loadOp: 'clear', storeOp: 'store'}]});
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({layout: pipeline.getBindGroupLayout(0), entries: [{binding: 0, resource: {buffer}}]}));
    pass.setScissorRect(0, 0, side, rows);
    pass.draw(3, 1, 0, this.painting << 8 | page);
    pass.end();
    device.queue.submit([encoder.finish()]);
    this.pixelContext.clearRect(0, 0, side, side);
    this.pixelContext.drawImage(this.canvas, 0, 0);
    return this.pixelContext.getImageData(0, 0, side, rows).data;
  }
}

export class CanvasReader implements SyncReader {
  readonly usage = GPUBufferUsage.STORAGE;
  readonly ownFailure = ALTERED;
  private readonly surfaces = new Map<number, Surface>();
  private depth: Depth = 8;

  constructor(private readonly device: GPUDevice) {}

  read(staging: GPUBuffer, bytes: number, use: (data: ArrayBuffer) => void): void {
    const blocks = ceilDiv(bytes / 4, BLOCK_WORDS);
    for (const depth of new Set<Depth>([this.depth, 4])) {
      const data = this.surfaceFor(blocks, depth).read(staging, blocks);
      if (data === null) continue;
      this.depth = depth;
      return use(data);
    }
    if (!showsItsPixels()) {
      throw new Error(`WebGPU could not read a tensor: ${ALTERED}, as it does to resist fingerprinting. Use await tensor.data().`);
    }
  }

  private surfaceFor(blocks: number, depth: Depth): Surface {
    const side = blocks <= MOST_SMALL_PAGES * blocksPerPage(SMALL_SIDE, depth) ? SMALL_SIDE : LARGE_SIDE;
    let surface = this.surfaces.get(side + depth);
    if (surface === undefined) this.surfaces.set(side + depth, surface = new Surface(this.device, side, depth));
    return surface;
  }
}
