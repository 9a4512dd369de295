/** Compute pipelines by their WGSL text. One cache serves every backend on a device. */
import {range} from '../../arithmetic';
import {familyOfVendor} from '../../gpu_families';
import {ENTRY_POINT} from '../../wgsl/entry_point';
import {MAY_FLUSH} from '../../wgsl/short_floats';
import {withoutSuffixes} from '../../wgsl/user_names';
import {adapterInfoOf} from '../device/device';
import type {Check} from '../errors/checks';
import {catchGpuErrors} from '../errors/scopes';
import {faultBytesOf} from '../errors/verdicts';
import type {PlanStep} from '../plan';
import {CompileQueue} from './compile_queue';

const MAX_PIPELINES = 4096;

export interface Layout {
  readonly id: number;
  /** How much of the fault buffer it binds. */
  readonly faultBytes: number;
  readonly bindGroup: GPUBindGroupLayout;
  readonly pipeline: GPUPipelineLayout;
}

export class Pipeline {
  gpuPipeline: GPUComputePipeline|null = null;
  /** Why it cannot run. */
  error: string|null = null;
  /** The check on its first use, where it was compiled synchronously. */
  firstUse: Check|null = null;
  private compiledAsynchronously = false;
  private compiling: Promise<void>|null = null;
  private module: GPUShaderModule|null = null;

  constructor(
      private readonly device: GPUDevice, readonly code: string, readonly layout: Layout,
      private readonly queue: CompileQueue) {}

  get isCompiled(): boolean {
    return this.gpuPipeline !== null || this.error !== null;
  }

  get isProven(): boolean {
    return this.compiledAsynchronously || this.firstUse?.state === 'passed';
  }

  /** For a caller that waits. Never rejects: a failure sets `error`. */
  compile(): Promise<void> {
    const compiling = this.start();
    if (!this.isCompiled) this.queue.noteAwaited(compiling);
    return compiling;
  }

  compileInBackground(): void {
    if (!this.isCompiled && this.compiling === null) this.queue.add(this.start);
  }

  /** Errors go to the caller's error scope. */
  compileNow(): GPUComputePipeline {
    return this.gpuPipeline ??= this.device.createComputePipeline(this.descriptor());
  }

  async compilerMessage(): Promise<string|null> {
    const info = await this.module?.getCompilationInfo();
    const error = info?.messages.find(message => message.type === 'error');
    if (error === undefined) return null;
    return withoutSuffixes(`WGSL error at line ${error.lineNum}: ${error.message}\n${this.code.split('\n')[error.lineNum - 1] ?? ''}`);
  }

  private readonly start = (): Promise<void> => this.isCompiled ? Promise.resolve() : this.compiling ??= this.createAsynchronously().then(
      pipeline => {
        this.gpuPipeline = pipeline;
        this.compiledAsynchronously = true;
      },
      async (error: Error) => {
        this.error = await this.compilerMessage().catch(() => null) ?? error.message;
      });

  /** Deno resolves with an invalid pipeline, and gives the error to the scope. */
  private async createAsynchronously(): Promise<GPUComputePipeline> {
    let creating!: Promise<GPUComputePipeline>;
    const caught = catchGpuErrors(this.device, () => creating = this.device.createComputePipelineAsync(this.descriptor()));
    const [pipeline, error] = await Promise.all([creating, caught]);
    if (error !== null) throw new Error(error.message);
    return pipeline;
  }

  private descriptor(): GPUComputePipelineDescriptor {
    // An error in the module comes back through the pipeline, so it is only silenced here.
    if (this.module === null) void catchGpuErrors(this.device, () => this.module = this.device.createShaderModule({code: this.code}));
    const compute = {module: this.module as GPUShaderModule, entryPoint: ENTRY_POINT, constants: this.constants()};
    return {layout: this.layout.pipeline, compute};
  }

  /** They go by the adapter, since the flag that names another family does not change the hardware. */
  private constants(): Record<string, number> {
    const {keepsSubnormalHalves} = familyOfVendor(adapterInfoOf(this.device).vendor);
    return keepsSubnormalHalves && this.code.includes(MAY_FLUSH.declaration) ? {[MAY_FLUSH.name]: 0} : {};
  }
}

/** A browser parses one shader after another before it compiles them together, and the slowest decides when the wait ends. */
export function longestFirst(pipelines: readonly Pipeline[]): Pipeline[] {
  return [...new Set(pipelines)].sort((a, b) => b.code.length - a.code.length);
}

const caches = new WeakMap<GPUDevice, PipelineCache>();

export class PipelineCache {
  pipelinesCreated = 0;
  readonly queue = new CompileQueue();
  /** In order of last use by a new plan. Plans keep their own pipelines alive. */
  private readonly pipelines = new Map<string, Pipeline>();
  private readonly layouts = new Map<string, Layout>();

  private constructor(private readonly device: GPUDevice) {}

  static of(device: GPUDevice): PipelineCache {
    let cache = caches.get(device);
    if (cache === undefined) caches.set(device, cache = new PipelineCache(device));
    return cache;
  }

  isCompiled({code}: PlanStep): boolean {
    return this.pipelines.get(code)?.isCompiled === true;
  }

  hasFailed({code}: PlanStep): boolean {
    return this.pipelines.get(code)?.error != null;
  }

  pipelineFor({code, slots, readCount, uniformBytes, assertions}: PlanStep): Pipeline {
    let pipeline = this.pipelines.get(code);
    if (pipeline === undefined) {
      const layout = this.layoutFor(slots.length, readCount, uniformBytes, faultBytesOf(assertions.length));
      pipeline = new Pipeline(this.device, code, layout, this.queue);
      this.pipelinesCreated++;
    }
    this.pipelines.delete(code);
    this.pipelines.set(code, pipeline);
    if (this.pipelines.size > MAX_PIPELINES) this.pipelines.delete(this.pipelines.keys().next().value as string);
    return pipeline;
  }

  private layoutFor(count: number, readCount: number, uniformBytes: number, faultBytes: number): Layout {
    const key = `${count},${readCount},${uniformBytes},${faultBytes}`;
    let layout = this.layouts.get(key);
    if (layout === undefined) {
      const buffers: GPUBufferBindingLayout[] = [
        // Without a size, Deno holds a dispatch to what the previous pipeline of the same layout needed.
        {type: 'uniform', hasDynamicOffset: true, minBindingSize: uniformBytes},
        ...range(count).map((i): GPUBufferBindingLayout => ({type: i < readCount ? 'read-only-storage' : 'storage'})),
      ];
      if (faultBytes > 0) buffers.push({type: 'storage', hasDynamicOffset: true, minBindingSize: faultBytes});
      const bindGroup = this.device.createBindGroupLayout(
          {entries: buffers.map((buffer, binding) => ({binding, visibility: GPUShaderStage.COMPUTE, buffer}))});
      layout = {id: this.layouts.size, faultBytes, bindGroup, pipeline: this.device.createPipelineLayout({bindGroupLayouts: [bindGroup]})};
      this.layouts.set(key, layout);
    }
    return layout;
  }
}
