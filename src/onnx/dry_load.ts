/**
 * Has a model's shaders compiled while its weights are still being read. It builds the model once on made-up weights, with no GPU
 * memory, and throws that away. All that lasts is in the caches of plans and pipelines, so it can cost time but change no result.
 */
import type {NodeProto, TensorProto} from 'onnx-buf';
import {product} from '../arithmetic';
import {reasonToRunOps} from '../loader_kernels';
import type {Builder} from './build';
import {type OnFilled, type Part, totalBytes} from './file/external_data';
import {canStream} from './file/tensor_data';
import {WeightStream} from './file/weight_stream';
import type {OnnxModel} from './model';
import type {Enter} from './running/execution';

/** Less is read in about the time that building twice would add. */
const LEAST_MISSING_BYTES = 8 * 2 ** 20;
const LEAST_MISSING_BYTES_PER_NODE = 32 * 2 ** 10;
/** A float of up to this many elements may be a setting, such as an exponent or the scales of a Resize. */
const MOST_SETTINGS = 8;

/** The models whose shaders each device has been asked for. Two that have one outline only cost the second its head start. */
const outlinesByDevice = new WeakMap<GPUDevice, Set<string>>();

function isFirstOn(device: GPUDevice, nodes: readonly NodeProto[], parts: readonly Part[]): boolean {
  const outlines = outlinesByDevice.get(device) ?? new Set();
  outlinesByDevice.set(device, outlines);
  return outlines.size < outlines.add([nodes.length, totalBytes(parts), ...new Set(nodes.map(({opType}) => opType))].join()).size;
}

/** Whether the shaders may follow its elements, and not only its shape. */
function steers({tensor, length}: Part): boolean {
  return !canStream(tensor, length) || product(tensor.dims.map(Number)) <= MOST_SETTINGS;
}

export class DryLoad {
  private readonly missing: Map<TensorProto, Part>;
  private readonly awaited: Set<TensorProto>;

  /** `parts` are what is still to be read. `onBuilt` gets the model, which is disposed. */
  constructor(
      private readonly nodes: readonly NodeProto[], private readonly parts: readonly Part[], private readonly entered: () => Promise<Enter>,
      private readonly builderOf: (weights: WeightStream) => Builder, private readonly onBuilt: (model: OnnxModel) => void) {
    this.missing = new Map(parts.filter(({length}) => length > 0).map(part => [part.tensor, part]));
    this.awaited = new Set([...this.missing.values()].filter(steers).map(({tensor}) => tensor));
  }

  /** `read` must tell of each tensor that it has filled. */
  async during(read: (onFilled: OnFilled) => Promise<void>): Promise<void> {
    if (this.awaited.size === 0) this.schedule();
    try {
      await read(tensor => {
        this.missing.delete(tensor);
        if (this.awaited.delete(tensor) && this.awaited.size === 0) this.schedule();
      });
    } finally {
      this.missing.clear();
    }
  }

  private get isWorthwhile(): boolean {
    return totalBytes([...this.missing.values()]) >= Math.max(LEAST_MISSING_BYTES, this.nodes.length * LEAST_MISSING_BYTES_PER_NODE);
  }

  private schedule(): void {
    // The requests go out first. A failure may be that of made-up weights, and the real load meets any other.
    if (this.isWorthwhile) setTimeout(() => void this.run().catch(() => undefined));
  }

  private async run(): Promise<void> {
    const weights = new WeightStream(this.entered);
    const target = this.isWorthwhile ? await weights.findTarget() : null;
    if (target === null || !this.isWorthwhile) return;
    const {enter, backend, runtime} = target;
    // Whatever watches each op would see the made-up weights, and debug mode would read them.
    if (reasonToRunOps(backend) !== null || !isFirstOn(runtime.device, this.nodes, this.parts)) return;
    // The application's own pending work must get its buffers.
    backend.graph.computeAll();
    this.onBuilt(runtime.onlyCompiling(() => weights.withStandIns([...this.missing.keys()], () => {
      const {model} = this.builderOf(weights).start(backend, enter);
      model.dispose();
      return model;
    })));
  }
}
