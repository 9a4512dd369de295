/** A loaded model. */
import {dispose, type Tensor} from '@tensorflow/tfjs-core';
import type {OnnxNode} from '../api';
import {check, inContext, within} from './errors';
import type {LoweredGraph} from './lowering/lower';
import {checkedInputs, type DeclaredTensor, type OnnxTensorInfo, type Signature} from './lowering/signature';
import type {Pieces} from './prefill/pieces';
import {WideOutputs} from './prefill/wide_outputs';
import type {Preparation} from './replay/preparation';
import {ON_HOST, Segments} from './replay/segments';
import {type Call, type Enter, execute, executeAsync} from './running/execution';
import {executeOnHost, suitsHost} from './running/on_host';
import {nodesOf} from './running/steps';

export interface OnnxExecuteOptions {
  /** Ends the execution at its next read or pause. The promise then rejects with the signal's reason. */
  readonly signal?: AbortSignal;
}

const CANNOT_EXECUTE = 'Cannot execute the ONNX model';

export class OnnxModel {
  readonly inputs: readonly OnnxTensorInfo[];
  readonly outputs: readonly OnnxTensorInfo[];
  /** @internal The inputs and outputs in ONNX's own terms, in the same order. */
  readonly declared: {readonly inputs: readonly DeclaredTensor[], readonly outputs: readonly DeclaredTensor[]};
  private graph: LoweredGraph|null;
  private wideOutputs: WideOutputs|null;
  private knownNodes: ReadonlySet<OnnxNode>|null = null;
  /** @internal */
  readonly segments: Segments;
  /** @internal */
  preparation: Preparation|null = null;

  /** @internal */
  constructor({inputs, outputs, declaredInputs}: Signature, graph: LoweredGraph, private readonly enter: Enter) {
    this.inputs = inputs;
    this.outputs = outputs.map(({name, shape}, i) => ({name, shape, dtype: graph.outputTypes[i].dtype}));
    this.declared = {inputs: declaredInputs, outputs: outputs.map(({name, dims}, i) => ({name, dims, type: graph.outputTypes[i]}))};
    this.graph = graph;
    this.wideOutputs = new WideOutputs(graph, this.declared.outputs);
    this.segments = new Segments(graph, declaredInputs.map(({dims}) => dims), enter);
  }

  /** @internal Tells `accelerate` what this is, and `whyEager` why its last call was not a replay. */
  get [Symbol.for('tfjs-backend-webgpu-custom.OnnxModel')](): string|null {
    return this.segments.whyEager;
  }

  /** @internal Those that its dispatches may name. */
  get nodes(): ReadonlySet<OnnxNode> {
    return this.knownNodes ??= new Set(this.graph === null ? [] : nodesOf(this.graph.main));
  }

  /** Takes and returns tensors by name, in ONNX's own layout. The caller disposes both. */
  execute(inputs: Readonly<Record<string, Tensor>>): Record<string, Tensor> {
    let call: Call|undefined;
    try {
      call = this.callWith(inputs);
      const learn = this.preparation?.learnFrom(call);
      const results = execute(call);
      learn?.();
      return this.named(results);
    } catch (error) {
      throw this.failure(error, call);
    }
  }

  /** Like `execute`, but it awaits the conditions and sizes that come from data on the GPU, and its loops have no limit. */
  async executeAsync(inputs: Readonly<Record<string, Tensor>>, {signal}: OnnxExecuteOptions = {}): Promise<Record<string, Tensor>> {
    let call: Call|undefined;
    try {
      signal?.throwIfAborted();
      call = this.callWith(inputs);
      const learn = this.preparation?.learnFrom(call);
      const results = await executeAsync(call, this.enter, signal);
      learn?.();
      return this.named(results);
    } catch (error) {
      throw signal?.aborted && error === signal.reason ? error : this.failure(error, call);
    }
  }

  /** @internal Like `executeAsync`, for a caller that will read the outputs for which `isRead` holds. Those may pass a binding. */
  async executeToRead(inputs: Readonly<Record<string, Tensor>>, isRead: (name: string) => boolean): Promise<Record<string, Tensor|Pieces>> {
    const tooLarge = this.wideOutputs?.toBeSplit(inputs, isRead);
    if (!tooLarge?.length) return this.executeAsync(inputs);
    try {
      return this.named(await (this.wideOutputs as WideOutputs).execute(this.callWith(inputs), tooLarge, this.enter));
    } catch (error) {
      throw inContext(CANNOT_EXECUTE, error);
    }
  }

  /** @internal Whether a call whose outputs will be read is faster in `executeOnHost`. `sizeOf` is Infinity for an input on the GPU. */
  suitsHost(sizeOf: (input: string) => number): boolean {
    return this.graph !== null && suitsHost(this.graph, sizeOf);
  }

  /** @internal It is done at once, and a promise only so that it fails as the others do. */
  async executeOnHost(inputs: Readonly<Record<string, Tensor>>): Promise<Record<string, Tensor>> {
    this.segments.whyEager = ON_HOST;
    return within(CANNOT_EXECUTE, () => this.named(executeOnHost(this.graph as LoweredGraph, checkedInputs(this.inputs, inputs))));
  }

  /** Frees the weights. */
  dispose(): void {
    if (this.graph === null) return;
    dispose([...this.graph.tensors]);
    this.graph.isDisposed = true;
    this.segments.dispose();
    this.graph = this.preparation = this.wideOutputs = null;
  }

  private callWith(given: Readonly<Record<string, Tensor>>): Call {
    const {graph} = this;
    check(graph !== null, () => 'it is disposed');
    const inputs = checkedInputs(this.inputs, given);
    return {graph, inputs, replayer: this.segments.replayerFor(inputs)};
  }

  private failure(error: unknown, call: Call|undefined): Error {
    return inContext(CANNOT_EXECUTE, (call && this.enter(() => this.wideOutputs?.explain(error, call))) ?? error);
  }

  private named<Result>(results: readonly Result[]): Record<string, Result> {
    return Object.fromEntries(results.map((tensor, i) => [this.outputs[i].name, tensor]));
  }
}
