/** Gives a decoder the input `num_logits_to_keep`, so that only the last positions go through its head. */
import {create} from '@bufbuild/protobuf';
import {
  NodeProtoSchema, type TensorProto, TensorProto_DataType as Code, TensorProtoSchema, type TensorShapeProto_Dimension, ValueInfoProtoSchema,
} from 'onnx-buf';
import {operatorName} from '../file/decode';
import {allNodesOf, type Block, type BlockNode, type UnfoldedModel, withBodies} from '../lowering/blocks';
import {isNamed} from '../lowering/node_order';
import {INT32_MAX} from '../values/value';
import {headOf, isOneRow} from './head';
import {ELEMENTWISE} from './token_rules';

export const KEPT_LOGITS = 'num_logits_to_keep';
const OPSET = 13;
/** Of nodes between a constant and its use in a head. */
const MOST_STEPS_BACK = 3;

class Trimmer {
  readonly initializers: TensorProto[];
  private readonly makers: ReadonlyMap<string, BlockNode>;
  private readonly names: Set<string>;
  private readonly bounds: readonly string[];
  readonly input: string;
  /** It makes the slices' start. With a count of 0 that is the first position. */
  readonly negation: BlockNode;

  constructor({main, initializers}: UnfoldedModel) {
    const nodes = allNodesOf(main);
    this.initializers = [...initializers];
    this.makers = new Map(nodes.flatMap(node => node.output.map(name => [name, node] as const)));
    const blocks = [main, ...nodes.flatMap(({bodies}) => [...bodies.values()])];
    this.names = new Set([...this.makers.keys(), ...initializers.map(({name}) => name), ...blocks.flatMap(({inputs}) => inputs)]);
    this.input = this.newName();
    this.negation = this.node('Sub', [this.list(0), this.input]);
    this.bounds = [this.negation.output[0], this.list(INT32_MAX), this.list(1)];
  }

  /** The output at `place` has only the last positions. Where it has no head, they are cut from the whole. */
  trimmed(block: Block, place: number): Block {
    const {nodes, outputs} = block;
    const replacing = (old: BlockNode, ...others: BlockNode[]): Block =>
        ({...block, nodes: nodes.flatMap(node => node === old ? others : node)});
    const views = nodes.map(proto => ({proto, opType: operatorName(proto), inputs: proto.input, outputs: proto.output}));
    const head = headOf(outputs[place], views, outputs);
    const others = head?.slice(1).flatMap(({node: {inputs}, position}) => inputs.filter((name, i) => i !== position && isNamed(name)));
    if (head !== undefined && others?.every(name => this.isAlikeInAllRows(name, MOST_STEPS_BACK))) {
      const product = head[0].node.proto;
      const slice = this.node('Slice', [product.input[0], ...this.bounds]);
      return replacing(product, slice, {...product, input: [...slice.output, ...product.input.slice(1)]});
    }
    const choice = views.find(view => view.opType === 'If' && view.outputs.includes(outputs[place]))?.proto;
    const reads = [...nodes.flatMap(({input}) => input), ...outputs].filter(name => name === outputs[place]);
    if (choice !== undefined && reads.length === 1) {
      return replacing(choice, withBodies(choice, body => this.trimmed(body, choice.output.indexOf(outputs[place]))));
    }
    const slice = this.node('Slice', [outputs[place], ...this.bounds]);
    return {...block, nodes: [...nodes, slice], outputs: outputs.map((name, i) => i === place ? slice.output[0] : name)};
  }

  private isAlikeInAllRows(name: string, mostSteps: number): boolean {
    const maker = this.makers.get(name);
    const opType = maker && operatorName(maker);
    if (maker === undefined || opType === 'Constant') {
      const dims = maker === undefined ? this.initializers.find(each => each.name === name)?.dims : maker.attribute[0]?.t?.dims;
      return dims !== undefined && isOneRow(dims);
    }
    if (opType === 'DynamicQuantizeLinear') return maker.output.indexOf(name) > 0;
    return mostSteps > 0 && ELEMENTWISE.includes(opType as string) &&
        maker.input.filter(isNamed).every(input => this.isAlikeInAllRows(input, mostSteps - 1));
  }

  private newName(): string {
    let name = KEPT_LOGITS;
    for (let number = this.names.size; this.names.has(name); number++) name = `${KEPT_LOGITS}#${number}`;
    this.names.add(name);
    return name;
  }

  private list(element: number): string {
    const name = this.newName();
    this.initializers.push(create(TensorProtoSchema, {name, dataType: Code.INT64, dims: [1n], int64Data: [BigInt(element)]}));
    return name;
  }

  private node(opType: string, input: string[]): BlockNode {
    // Spreading would lose a default.
    const proto = create(NodeProtoSchema, {opType, domain: '', input, output: [this.newName()], name: KEPT_LOGITS});
    return {...proto, opset: OPSET, bodies: new Map(), captured: 0};
  }
}

/** Null unless the graph is a decoder that lacks the input. */
export function trimmableLogitsIn({input, output}: Block['declared']): {place: number, positions: TensorShapeProto_Dimension}|null {
  const place = output.map(({name}) => name).lastIndexOf('logits');
  const type = output[place]?.type?.value;
  const axes = type?.case === 'tensorType' ? type.value.shape?.dim : undefined;
  const names = input.map(({name}) => name);
  if (axes?.length !== 3 || !names.some(name => name.startsWith('past')) || names.includes(KEPT_LOGITS)) return null;
  return {place, positions: axes[1]};
}

/** A model that has the input already, or is no decoder with `logits` of three axes, stays as it is. It changes what `main` declares. */
export function withKeptLogits(model: UnfoldedModel): UnfoldedModel {
  const logits = trimmableLogitsIn(model.main.declared);
  if (logits === null) return model;
  const [{place, positions}, inputs] = [logits, model.main.declared.input];
  const trimmer = new Trimmer(model);
  const main = trimmer.trimmed(model.main, place);
  inputs.push(create(ValueInfoProtoSchema,
      {name: KEPT_LOGITS, type: {value: {case: 'tensorType', value: {elemType: Code.INT64, shape: {dim: []}}}}}));
  if (positions.value.value !== 1n) positions.value = {case: 'dimParam', value: KEPT_LOGITS};
  return {
    main: {...main, inputs: [...main.inputs, trimmer.input], nodes: [trimmer.negation, ...main.nodes]},
    initializers: trimmer.initializers,
  };
}
