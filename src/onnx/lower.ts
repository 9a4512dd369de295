/** Turns a graph into a list of steps. Whatever depends only on constants is computed here, once. */
import {dispose, keep, type Tensor, tidy} from '@tensorflow/tfjs-core';
import type {NodeProto, TensorProto} from 'onnx-buf';
import {foldBatchNorms} from './batch_norm_folding';
import {within} from './errors';
import type {ModelFile} from './file/decode';
import {DOUBLE, type ElementType, elementType} from './file/element_types';
import {valueOf} from './file/tensor_data';
import {GraphNode} from './graph_node';
import {assertFitsHeap} from './limits';
import {isNamed} from './node_order';
import type {Hold, Run, WithWeights} from './operator';
import {operatorFor} from './operators/index';
import {isRandom} from './operators/random';
import {sizeInputsOf, sourcesOf} from './operators/schemas';
import type {Signature} from './signature';
import {type Flow, SizeFlow} from './size_flow';
import {lastUses, NO_SLOT, Slots, type Step} from './slots';
import type {DType, OnnxValue} from './value';

export interface LoweredGraph {
  readonly steps: readonly Step[];
  /** For each step, the slots that are dead after it. */
  readonly releases: readonly (readonly number[])[];
  /** By slot. */
  readonly constants: readonly (OnnxValue|undefined)[];
  readonly inputs: readonly number[];
  readonly outputs: readonly number[];
  readonly outputDTypes: readonly DType[];
  /** The tensors that the model owns. */
  readonly tensors: readonly Tensor[];
}

interface ParsedNode extends Omit<Step, 'run'>, Flow {
  readonly operation: Run|WithWeights;
  readonly draws: boolean;
}

/** Outside `Lowering`, so that the closure does not keep it, and with it the file. */
function preparingEachTime({weights, prepare}: WithWeights): Run {
  return (...inputs) => prepare(tensor => tensor, ...inputs.slice(0, weights.length))(...inputs.slice(weights.length));
}

class Lowering {
  readonly tensors = new Set<Tensor>();
  private readonly slotsByName = new Map<string, number>();
  private readonly types: Map<string, ElementType>;
  private readonly unreadInitializers = new Map<number, TensorProto>();
  /** The constants that nodes still to be lowered read. */
  private readonly known = new Slots();
  /** The constants that steps read. */
  private readonly constants: (OnnxValue|undefined)[] = [];
  private hostElements = 0;
  private sizes!: SizeFlow;

  constructor(private readonly file: ModelFile, private readonly signature: Signature) {
    this.types = new Map(signature.types);
    for (const proto of file.graph.initializer) this.unreadInitializers.set(this.slotOf(proto.name), proto);
  }

  lower(protos: readonly NodeProto[]): LoweredGraph {
    const [inputs, outputs] = [this.signature.inputs, this.signature.outputs].map(infos => infos.map(({name}) => this.slotOf(name)));
    const nodes = this.parse(foldBatchNorms(protos, this.signature.outputs.map(({name}) => name)));
    const outputDTypes = this.signature.outputs.map(({name}) => this.typeOf(name).dtype);
    this.sizes = new SizeFlow(nodes, inputs);
    const dead = lastUses(nodes, outputs);
    const steps = nodes.flatMap((node, i) => {
      const step = this.lowerNode(node);
      for (const slot of dead[i]) this.known.clear(slot);
      return step ?? [];
    });
    for (const slot of outputs) this.keepIfConstant(slot);
    const releases = lastUses(steps, outputs);
    return {steps, releases, constants: this.constants, inputs, outputs, outputDTypes, tensors: [...this.tensors]};
  }

  private slotOf(name: string): number {
    if (!isNamed(name)) return NO_SLOT;
    return this.slotsByName.get(name) ?? this.slotsByName.set(name, this.slotsByName.size).size - 1;
  }

  private typeOf(name: string): ElementType {
    const initializer = this.unreadInitializers.get(this.slotOf(name));
    if (initializer === undefined) return this.types.get(name) as ElementType;
    return within(`tensor '${name}'`, () => elementType(initializer.dataType));
  }

  private parse(protos: readonly NodeProto[]): ParsedNode[] {
    return protos.map(proto => {
      const node = new GraphNode(proto, this.file, proto.input.map(name => this.typeOf(name)));
      const operation = within(node.label, () => operatorFor(node));
      const {resultType, laterResultType = resultType} = node;
      for (const [i, name] of node.outputs.entries()) {
        if (isNamed(name)) this.types.set(name, node.resultTypes[i] ?? (i === 0 ? resultType : laterResultType));
      }
      const [inputs, outputs, sources, sizes] =
          [node.inputs, node.outputs, sourcesOf(node), sizeInputsOf(node)].map(names => names.map(name => this.slotOf(name)));
      const hasDoubles = [resultType, ...node.inputTypes].includes(DOUBLE);
      return {label: node.label, operation, inputs, outputs, sources, sizes, hasDoubles, draws: isRandom(node.opType)};
    });
  }

  /** Uploads an initializer only now, so that its unprepared form is gone before the next one comes. */
  private isConstant(slot: number): boolean {
    const initializer = this.unreadInitializers.get(slot);
    if (initializer !== undefined) this.known.set(slot, this.sizes.constant(slot, () => valueOf(initializer)));
    this.unreadInitializers.delete(slot);
    return slot === NO_SLOT || this.known.values[slot] !== undefined;
  }

  private keepIfConstant(slot: number): void {
    if (slot === NO_SLOT || this.constants[slot] !== undefined || !this.isConstant(slot)) return;
    const value = this.constants[slot] = this.sizes.constant(slot, () => this.known.read([slot])[0]).withTensor();
    if (value.stored !== null) this.hold(value.stored);
    assertFitsHeap(this.hostElements += value.host?.length ?? 0);
  }

  private readonly hold: Hold = tensor => {
    this.tensors.add(tensor);
    return keep(tensor);
  };

  private lowerNode(node: ParsedNode): Step|null {
    const step = this.withWeightsPrepared(node);
    if (!node.draws && step.inputs.every(slot => this.isConstant(slot))) {
      this.known.run(step);
      return null;
    }
    for (const slot of step.inputs) this.keepIfConstant(slot);
    return step;
  }

  private withWeightsPrepared(node: ParsedNode): Step {
    const {label, operation, inputs, outputs} = node;
    if (typeof operation === 'function') return {label, run: this.sizes.adapted(operation, node), inputs, outputs};
    const weights = operation.weights.map(position => inputs[position] ?? NO_SLOT);
    const others = inputs.filter((_, position) => !operation.weights.includes(position));
    if (!weights.every(slot => this.isConstant(slot))) {
      return {label, run: preparingEachTime(operation), inputs: [...weights, ...others], outputs};
    }
    let run!: Run;
    within(label, () => tidy(() => void (run = operation.prepare(this.hold, ...this.known.read(weights)))));
    return {label, run, inputs: others, outputs};
  }
}

export function lower(file: ModelFile, nodes: readonly NodeProto[], signature: Signature): LoweredGraph {
  const lowering = new Lowering(file, signature);
  let lowered!: LoweredGraph;
  try {
    tidy(() => void (lowered = lowering.lower(nodes)));
  } catch (error) {
    dispose([...lowering.tensors]);
    throw error;
  }
  return lowered;
}
