/** A loaded model. */
import {dispose, type Tensor} from '@tensorflow/tfjs-core';
import {accelerate} from '../api';
import {Decoder} from './decoding/decoder';
import {check, inContext, within} from './errors';
import {execute, executeAsync, executeToRecord} from './execution';
import {type ModelInput, onHostIfThere} from './host_inputs';
import type {LoweredGraph} from './lower';
import {Prelude} from './prelude';
import {checkedInputs, type DeclaredTensor, type OnnxTensorInfo, type Signature} from './signature';

export interface OnnxExecuteOptions {
  /** Ends the execution at its next read or pause. The promise then rejects with the signal's reason. */
  readonly signal?: AbortSignal;
}

type Execution<Result> = (inputs: readonly ModelInput[]) => Result;

const CANNOT_EXECUTE = 'Cannot execute the ONNX model';

export class OnnxModel {
  readonly inputs: readonly OnnxTensorInfo[];
  readonly outputs: readonly OnnxTensorInfo[];
  /** @internal The inputs and outputs in ONNX's own terms, in the same order. */
  readonly declared: {readonly inputs: readonly DeclaredTensor[], readonly outputs: readonly DeclaredTensor[]};
  private graph: LoweredGraph|null;
  private decoder: Decoder|null;
  private prelude: Prelude|null;

  /** @internal */
  constructor({inputs, outputs, declaredInputs}: Signature, graph: LoweredGraph) {
    this.inputs = inputs;
    this.outputs = outputs.map(({name, shape}, i) => ({name, shape, dtype: graph.outputTypes[i].dtype}));
    this.declared = {inputs: declaredInputs, outputs: outputs.map(({name, dims}, i) => ({name, dims, type: graph.outputTypes[i]}))};
    this.graph = graph;
    this.decoder = new Decoder(graph);
    this.prelude = new Prelude(graph);
    accelerate(this);
  }

  /** @internal The parts that replay by themselves, for `whyEager`. */
  get stretches(): readonly object[] {
    return this.decoder?.stretches ?? [];
  }

  /** @internal Tells `accelerate` what this is. */
  get [Symbol.for('tfjs-backend-webgpu-custom.OnnxModel')](): boolean {
    return true;
  }

  /** Takes and returns tensors by name, in ONNX's own layout. The caller disposes both. Shapes that come back are replayed. */
  execute(inputs: Readonly<Record<string, Tensor>>): Record<string, Tensor> {
    return within(CANNOT_EXECUTE, () => this.named(this.start(inputs, execute)));
  }

  /** Like `execute`, but it awaits the conditions and sizes that come from data on the GPU, and its loops have no limit. */
  async executeAsync(inputs: Readonly<Record<string, Tensor>>, {signal}: OnnxExecuteOptions = {}): Promise<Record<string, Tensor>> {
    try {
      signal?.throwIfAborted();
      return this.named(await this.start(inputs, (graph, given) => executeAsync(graph, given, signal)));
    } catch (error) {
      throw signal?.aborted && error === signal.reason ? error : inContext(CANNOT_EXECUTE, error);
    }
  }

  /** @internal `accelerate` wraps this, to replay a recording of `runToRecord` where it can. That depends on nothing but `inputs`. */
  replayOr<Result>(run: Execution<Result>, _runToRecord: Execution<Tensor[]>, inputs: readonly ModelInput[]): Result|Tensor[] {
    return run(inputs);
  }

  /** @internal `accelerate` wraps this. It is false on other backends, and where a gradient tape or a capture needs the graph's own ops. */
  mayDecode(): boolean {
    return false;
  }

  /** Frees the weights. */
  dispose(): void {
    if (this.graph === null) return;
    dispose([...this.graph.tensors]);
    this.graph.isDisposed = true;
    this.decoder?.dispose();
    this.prelude?.dispose();
    this.graph = this.decoder = this.prelude = null;
  }

  private start<Result>(
      given: Readonly<Record<string, Tensor>>, run: (graph: LoweredGraph, inputs: readonly ModelInput[]) => Result): Result|Tensor[] {
    const {graph, prelude} = this;
    check(graph !== null && prelude !== null, () => 'it is disposed');
    const inputs: ModelInput[] = checkedInputs(this.inputs, given);
    for (const i of graph.steeringInputs) inputs[i] = onHostIfThere(inputs[i] as Tensor);
    const token = this.mayDecode() ? this.decoder?.addToken(inputs, run === execute) : null;
    return token ?? this.replayOr(each => run(prelude.graph(), each), each => executeToRecord(graph, each), inputs);
  }

  private named(results: readonly Tensor[]): Record<string, Tensor> {
    this.decoder?.noteOutputs(results);
    return Object.fromEntries(results.map((tensor, i) => [this.outputs[i].name, tensor]));
  }
}
