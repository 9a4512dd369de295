/** Gives every value a slot and a type, and every node its operator, which checks it. Nothing is computed yet. */
import type {TensorProto} from 'onnx-buf';
import type {Origin} from '../../loader_kernels';
import {check, within} from '../errors';
import {DOUBLE, type ElementType, elementType} from '../file/element_types';
import {CONTROL_FLOW} from '../operators/control_flow';
import {operatorFor} from '../operators/index';
import type {Body, Control, Flow, WithWeights} from '../operators/operator';
import {isRandom} from '../operators/random';
import {sizeInputsOf, sourcesOf} from '../operators/schemas';
import {itemOperationFor} from '../operators/sequences';
import {type ItemRun, NO_SLOT, type Run, type Wired} from '../running/slots';
import {isTensorType, type ItemType, typeText} from '../values/sequence';
import {foldBatchNorms} from './batch_norm_folding';
import type {Block, BlockNode} from './blocks';
import {fileNodesOf} from './file_nodes';
import {GraphNode} from './graph_node';
import {isNamed} from './node_order';
import {declaredDims, shapeFrom} from './signature';

interface Labelled extends Wired, Origin {}

export interface TensorNode extends Labelled {
  readonly kind: 'tensors';
  readonly proto: BlockNode;
  readonly inputTypes: readonly (ElementType|undefined)[];
  readonly operation: Run|WithWeights;
  readonly sizes: readonly number[];
  readonly hasDoubles: boolean;
  readonly isRandom: boolean;
}

/** It takes or gives a sequence or an optional. */
export interface ItemNode extends Labelled {
  readonly kind: 'items';
  readonly run: ItemRun;
  readonly sizes: readonly number[];
}

export interface ControlNode extends Labelled {
  readonly kind: 'control';
  readonly control: Control;
  readonly bodies: readonly ParsedBlock[];
}

export type ParsedNode = TensorNode|ItemNode|ControlNode;

export interface ParsedBlock extends Body {
  readonly nodes: readonly ParsedNode[];
}

/** The passes that replace patterns of nodes. */
function rewritten({nodes, outputs}: Block): BlockNode[] {
  return foldBatchNorms(nodes, outputs);
}

export class Parser {
  /** By slot. */
  readonly initializers = new Map<number, TensorProto>();
  readonly flows: Flow[] = [];
  /** The slots of random numbers. */
  readonly draws: number[] = [];
  private readonly slotsByName = new Map<string, number>();
  private readonly types = new Map<string, ItemType>();

  constructor(initializers: readonly TensorProto[], private readonly producer: string) {
    for (const proto of initializers) this.initializers.set(this.slotOf(proto.name), proto);
  }

  block(block: Block, inputTypes: readonly ItemType[]): ParsedBlock {
    block.inputs.forEach((name, i) => this.types.set(name, inputTypes[i]));
    return {
      nodes: rewritten(block).map(proto => this.node(proto)),
      inputs: this.slotsOf(block.inputs),
      outputs: this.slotsOf(block.outputs),
      types: block.outputs.map(name => this.typeOf(name)),
      inputRanks: block.declared.input.map(info => declaredDims(info)?.length),
      shapes: block.declared.output.map(info => shapeFrom(declaredDims(info))),
    };
  }

  get slotCount(): number {
    return this.slotsByName.size;
  }

  private slotOf(name: string): number {
    if (!isNamed(name)) return NO_SLOT;
    return this.slotsByName.get(name) ?? this.slotsByName.set(name, this.slotsByName.size).size - 1;
  }

  private slotsOf(names: readonly string[]): number[] {
    return names.map(name => this.slotOf(name));
  }

  /** Undefined for an input that is left out. */
  private typeOf(name: string): ItemType {
    const initializer = this.initializers.get(this.slotOf(name));
    if (initializer === undefined) return this.types.get(name) as ItemType;
    return {element: within(`tensor '${name}'`, () => elementType(initializer.dataType))};
  }

  private node(withCaptures: BlockNode): ParsedNode {
    const proto = {...withCaptures, input: withCaptures.input.slice(0, withCaptures.input.length - withCaptures.captured)};
    const inputTypes = proto.input.map(name => this.typeOf(name));
    const node = new GraphNode(proto, {opset: proto.opset, producer: this.producer}, inputTypes.map(type => type?.element));
    const wired = {label: node.label, nodes: fileNodesOf([proto]), inputs: this.slotsOf(node.inputs), outputs: this.slotsOf(node.outputs)};
    const [parsed, types] = within(node.label, () => CONTROL_FLOW.has(node.opType) ? this.controlNode(proto, node, inputTypes, wired) :
        this.itemNode(node, inputTypes, wired) ?? this.tensorNode(proto, node, inputTypes, wired));
    within(node.label, () => check(node.outputs.length <= types.length, () =>
        `it has ${node.outputs.length} outputs, and gives ${types.length}`));
    for (const [i, name] of node.outputs.entries()) {
      if (isNamed(name)) this.types.set(name, types[i]);
    }
    return parsed;
  }

  private tensorNode(proto: BlockNode, node: GraphNode, types: readonly ItemType[], wired: Labelled): [ParsedNode, readonly ItemType[]] {
    types.forEach((type, i) =>
        check(type === undefined || isTensorType(type), () => `its input '${node.inputs[i]}' cannot be of type ${typeText(type)}`));
    const operation = operatorFor(node);
    const {resultType, resultTypes, laterResultType = resultType} = node;
    const sizes = this.slotsOf(sizeInputsOf(node));
    this.flows.push({sources: this.slotsOf(sourcesOf(node)), sizes, outputs: wired.outputs});
    if (isRandom(node.opType)) this.draws.push(...wired.outputs);
    const hasDoubles = [resultType, ...node.inputTypes].includes(DOUBLE);
    return [
      {...wired, kind: 'tensors', proto, inputTypes: node.inputTypes, operation, sizes, hasDoubles, isRandom: isRandom(node.opType)},
      node.outputs.map((_, i) => ({element: resultTypes[i] ?? (i === 0 ? resultType : laterResultType)})),
    ];
  }

  private itemNode(node: GraphNode, inputTypes: readonly ItemType[], wired: Labelled): [ParsedNode, readonly ItemType[]]|null {
    const operation = itemOperationFor(node, inputTypes);
    if (operation === null) return null;
    node.assertAllRead();
    const {run, type, sizeAt, isAboutForm} = operation;
    const sizes = wired.inputs.filter((_, position) => position === sizeAt);
    this.flows.push({sources: isAboutForm ? [] : wired.inputs.filter((_, position) => position !== sizeAt), sizes, outputs: wired.outputs});
    return [{...wired, kind: 'items', run, sizes}, [type]];
  }

  private controlNode(proto: BlockNode, node: GraphNode, types: readonly ItemType[], wired: Labelled): [ParsedNode, readonly ItemType[]] {
    const bodies: ParsedBlock[] = [];
    const control = CONTROL_FLOW.get(node.opType)?.(node, {...wired, types}, (name, inputTypes) => {
      const block = proto.bodies.get(name);
      node.ignore(name);
      check(block !== undefined, () => `its graph '${name}' is missing`);
      check(block.inputs.length === inputTypes.length, () => `its ${name} has ${block.inputs.length} inputs, not ${inputTypes.length}`);
      return bodies[bodies.length] = this.block(block, inputTypes);
    }) as Control;
    node.assertAllRead();
    for (const flow of control.flows) this.flows.push(flow);
    return [{...wired, kind: 'control', control, bodies}, control.types];
  }
}
