/** A loaded model. */
import {clone, dispose, type Tensor, tidy} from '@tensorflow/tfjs-core';
import {accelerate} from '../index';
import {check, within} from './errors';
import type {LoweredGraph} from './lower';
import {checkedInputs, type OnnxTensorInfo, type Signature} from './signature';
import {Slots} from './slots';
import {OnnxValue} from './value';

function run(graph: LoweredGraph, inputs: readonly Tensor[]): OnnxValue[] {
  const slots = new Slots([...graph.constants]);
  inputs.forEach((tensor, i) => slots.borrow(graph.inputs[i], OnnxValue.of(tensor)));
  graph.steps.forEach((step, i) => {
    slots.run(step);
    for (const slot of graph.releases[i]) slots.clear(slot);
  });
  return slots.read(graph.outputs);
}

export class OnnxModel {
  readonly inputs: readonly OnnxTensorInfo[];
  readonly outputs: readonly OnnxTensorInfo[];
  private graph: LoweredGraph|null;

  /** @internal */
  constructor({inputs, outputs}: Signature, graph: LoweredGraph) {
    this.inputs = inputs;
    this.outputs = outputs.map((output, i) => ({...output, dtype: graph.outputDTypes[i]}));
    this.graph = graph;
    accelerate(this);
  }

  /** @internal Tells `accelerate` that `execute` depends on nothing but its arguments. */
  get [Symbol.for('tfjs-backend-webgpu-custom.OnnxModel')](): boolean {
    return true;
  }

  /** Takes and returns tensors by name, in ONNX's own layout. The caller disposes both. Shapes that come back are replayed. */
  execute(inputs: Readonly<Record<string, Tensor>>): Record<string, Tensor> {
    const {graph, outputs} = this;
    const results = within('Cannot execute the ONNX model', () => {
      check(graph !== null, () => 'it is disposed');
      const tensors = checkedInputs(this.inputs, inputs);
      // Clones, because an output may be an input, a weight or another output.
      return tidy(() => run(graph, tensors).map((value, i) => within(`output '${outputs[i].name}'`, () => clone(value.tensor()))));
    });
    return Object.fromEntries(results.map((tensor, i) => [outputs[i].name, tensor]));
  }

  /** Frees the weights. */
  dispose(): void {
    dispose([...this.graph?.tensors ?? []]);
    this.graph = null;
  }
}
