/** Joins the products that make a transformer's queries, keys and values, so that they are one dispatch in prefill and decode alike. */
import {create} from '@bufbuild/protobuf';
import {AttributeProto_AttributeType as Kind, AttributeProtoSchema, type TensorProto, TensorProto_DataType as Type} from 'onnx-buf';
import {product, range} from '../../arithmetic';
import {sumOfAll} from '../../symbolic/dim';
import {operatorName} from '../file/decode';
import {NO_BYTES} from '../file/open_file';
import {packedBytesOf, type StreamedProto, streamedTensorOf} from '../file/tensor_data';
import type {Join} from '../file/weight_stream';
import {allNodesOf, type Block, type BlockNode, neededInitializersOf, type UnfoldedModel, withBodies} from './blocks';
import {fileNodesOf} from './file_nodes';
import {isNamed, neededNodes} from './node_order';

/** By the position of an input: the axis along which it has a result's columns. */
type Axes = Readonly<Record<number, number>>;
type Widths = readonly number[];

const BITS = new Map([[Type.FLOAT, 32], [Type.FLOAT16, 16], [Type.INT8, 8], [Type.UINT8, 8], [Type.INT4, 4], [Type.UINT4, 4]]);
/** What a binding holds on any device. A product cannot stream a weight that lies in several. */
const MOST_JOINED_BYTES = 2 ** 27;
/** Their two gates have one width, but are never multiplied with each other. */
const READERS_OF_BOTH_GATES = ['GatedDeltaNet', 'LinearAttentionGate'];
/** The last in which Split takes its sizes as an attribute. */
const SPLIT_OPSET = 11;
/** In their attribute N. */
const STATING_WIDTH = ['MatMulBnb4', 'MatMulNBits'];

function intOf({attribute}: BlockNode, name: string, fallback = 0): number {
  return Number(attribute.find(each => each.name === name)?.i ?? fallback);
}

function withInt(node: BlockNode, name: string, value: number): BlockNode {
  const attribute = create(AttributeProtoSchema, {name, type: Kind.INT, i: BigInt(value)});
  return {...node, attribute: [...node.attribute.filter(each => each.name !== name), attribute]};
}

/** Equal for nodes that do the same, at any width. */
function kindOf(node: BlockNode): string {
  const attributes = node.attribute.map(({name, type, i, f, ints}) => [name, type, name === 'N' || i, f, ints].join(' '));
  return [operatorName(node), node.opset, node.input.map(Boolean), node.output.length, attributes.sort()].join();
}

function axesOfProduct(node: BlockNode): Axes|undefined {
  const name = operatorName(node);
  if (name === 'Gemm') return {1: intOf(node, 'transB') ? 0 : 1, 2: 0};
  if (name === 'com.microsoft.MatMulBnb4') return intOf(node, 'K') % intOf(node, 'block_size') === 0 ? {1: 0, 2: 0} : undefined;
  return name === 'MatMul' ? {1: 1} : name === 'com.microsoft.MatMulNBits' ? {1: 0, 2: 0, 3: 0, 5: 0} : undefined;
}

/** A vector that repeats one element. */
function repeated(like: TensorProto, name: string, element: Uint8Array, width: number): TensorProto {
  const rawData = Uint8Array.from({length: width * element.length}, (_, i) => element[i % element.length]);
  return Object.create(like, {name: {value: name}, dims: {value: [BigInt(width)]}, rawData: {value: rawData}}) as TensorProto;
}

function isOnGpu({parts}: Pick<Join, 'parts'>): boolean {
  return parts.some(streamedTensorOf);
}

function joinOnHost({result, parts, rows}: Join): void {
  const sources = parts.map(packedBytesOf);
  const rowBytes = sources.map(({length}) => length / rows);
  const bytes = result.rawData = new Uint8Array(rows * sumOfAll(rowBytes));
  let at = 0;
  for (const row of range(rows)) {
    rowBytes.forEach((length, i) => bytes.set(sources[i].subarray(row * length, (row + 1) * length), (at += length) - length));
  }
}

/** What it makes for a group that cannot be joined after all is never read, and so costs nothing. */
class Joiner {
  readonly initializers: Map<string, TensorProto>;
  /** Their results have no data yet. */
  readonly joins: Join[] = [];
  private readonly makers = new Map<string, BlockNode>();
  /** Null stands for the end of a block. */
  private readonly readers = new Map<string, (BlockNode|null)[]>();
  private readonly names: Set<string>;
  /** The branches of an If share their weights, and so what is joined of them. */
  private readonly joinedByParts = new Map<string, string>();
  private added: BlockNode[] = [];
  private readonly groups: BlockNode[][];

  constructor({main, initializers}: UnfoldedModel) {
    this.initializers = new Map(initializers.map(proto => [proto.name, proto]));
    const blocks = [main, ...allNodesOf(main).flatMap(({bodies}) => [...bodies.values()])];
    const note = (name: string, node: BlockNode|null): unknown => this.readers.get(name)?.push(node) ?? this.readers.set(name, [node]);
    for (const {nodes, outputs} of blocks) {
      for (const node of nodes) node.input.slice(0, node.input.length - node.captured).forEach(name => note(name, node));
      for (const node of nodes) node.output.filter(isNamed).forEach(name => this.makers.set(name, node));
      for (const name of outputs) note(name, null);
    }
    this.names = new Set([...this.initializers.keys(), ...this.makers.keys(), ...blocks.flatMap(({inputs}) => inputs)]);
    const groups = blocks.flatMap(block => this.groupsIn(block));
    const grouped = new Set<BlockNode|null>(groups.flat());
    // A weight with another use would be stored twice.
    this.groups = groups.filter(group => group.every(({input}) => this.readers.get(input[1])?.every(node => grouped.has(node))));
  }

  joined(block: Block): Block {
    const own = new Set(block.nodes);
    const replacements = new Map(this.groups.flatMap(group => own.has(group[0]) ? this.replacementsFor(group, own) : []));
    const nodes = block.nodes.flatMap(node => replacements.get(node) ?? withBodies(node, body => this.joined(body)));
    return {...block, nodes: neededNodes(nodes, block.outputs)};
  }

  /** A last pair of one width is a gated layer, which fuses better apart. More than four are the keys and values of several layers. */
  private groupsIn({nodes}: Block): BlockNode[][] {
    const byInput = new Map<string, BlockNode[]>();
    for (const node of nodes.filter(each => each.output.length === 1 && this.widthOf(each) > 0)) {
      const key = `${kindOf(node)} ${node.input[0]}`;
      byInput.set(key, [...byInput.get(key) ?? [], node]);
    }
    const isGated = (group: BlockNode[]): boolean => group.length % 3 === 2 && new Set(group.slice(-2).map(this.widthOf)).size === 1 &&
        !this.readers.get(group[group.length - 1].output[0])?.some(reader => READERS_OF_BOTH_GATES.includes(reader?.opType ?? ''));
    return [...byInput.values()].map(group => isGated(group) ? group.slice(0, -2) : group).filter(({length}) => length > 1 && length <= 4);
  }

  /** Of a product with a matrix from the file, and otherwise 0. */
  private readonly widthOf = (node: BlockNode): number => {
    let [name, axis] = [node.input[1], axesOfProduct(node)?.[1]];
    if (axis === undefined || STATING_WIDTH.includes(node.opType)) return axis === undefined ? 0 : intOf(node, 'N');
    for (let maker = this.makers.get(name); maker !== undefined && axis !== undefined; maker = this.makers.get(name)) {
      [name, axis] = [maker.input[0], this.axesBefore(maker, axis)?.[0]];
    }
    const dims = this.initializers.get(name)?.dims;
    return dims?.length === 2 && axis !== undefined ? Number(dims[axis]) : 0;
  };

  /** For a node that prepares a matrix, whose columns are along `axis`. */
  private axesBefore(node: BlockNode, axis: number): Axes|undefined {
    const name = operatorName(node);
    if (name === 'Cast') return {0: axis};
    if (name === 'Transpose') return {0: node.attribute[0]?.ints[0] === 0n ? axis : 1 - axis};
    if (name !== 'DequantizeLinear') return undefined;
    const isAlongColumns = (intOf(node, 'axis', 1) + 2) % 2 === axis;
    if (intOf(node, 'block_size') > 0) return isAlongColumns ? undefined : {0: axis, 1: axis, 2: axis};
    return isAlongColumns || this.initializers.get(node.input[1])?.dims.length === 0 ? {0: axis, 1: 0, 2: 0} : undefined;
  }

  private replacementsFor(group: readonly BlockNode[], own: ReadonlySet<BlockNode>): [BlockNode, BlockNode[]][] {
    const [[first], widths] = [group, group.map(this.widthOf)];
    this.added = [];
    const wide = this.joinedNode(group, axesOfProduct(first) as Axes, widths, [first.input[0]]);
    if (wide === null) return [];
    this.added.push(STATING_WIDTH.includes(first.opType) ? withInt(wide, 'N', sumOfAll(widths)) : wide);
    const sums = group.map((node, i) => this.biasAfter(node, widths[i], own));
    const like = sums.find(Boolean)?.bias;
    const zero = new Uint8Array((like ? BITS.get(like.dataType) ?? 0 : 0) / 8);
    const bias = like && this.joinedTensor(sums.map((sum, i) => sum?.bias ?? repeated(like, '', zero, widths[i])), 0, widths);
    const plain = {...first, domain: '', attribute: [], opset: SPLIT_OPSET, merged: []};
    if (bias) {
      const merged = fileNodesOf(sums.flatMap(sum => sum?.node ?? []));
      this.added.push({...plain, opType: 'Add', input: [wide.output[0], bias], output: [this.newName(first.output[0])], merged});
    }
    const ends = group.map((node, i) => bias ? sums[i]?.node ?? node : node);
    const attribute = [create(AttributeProtoSchema, {name: 'split', type: Kind.INTS, ints: widths.map(BigInt)})];
    const [input, output] = [(this.added.at(-1) as BlockNode).output, ends.map(node => node.output[0])];
    this.added.push(withInt({...plain, opType: 'Split', input, output, attribute}, 'axis', -1));
    return [...group, ...ends].map(node => [node, node === first ? this.added : []]);
  }

  private biasAfter({output: [name]}: BlockNode, width: number, own: ReadonlySet<BlockNode>): {node: BlockNode, bias: TensorProto}|null {
    const [node, ...others] = this.readers.get(name) ?? [];
    const bias = this.initializers.get(node?.input.find(each => each !== name) ?? '');
    const isSum = node && own.has(node) && operatorName(node) === 'Add' && node.input.length === 2 && node.output.length === 1;
    return isSum && node.attribute.length === 0 && others.length === 0 && bias?.dims.join() === String(width) ? {node, bias} : null;
  }

  /** One node for several of one kind, which all start with the inputs `shared`. */
  private joinedNode(nodes: readonly BlockNode[], axes: Axes, widths: Widths, shared: readonly string[] = []): BlockNode|null {
    const input = nodes[0].input.map((name, i) => i < shared.length || name === '' ? name :
        i in axes ? this.joinedValue(nodes.map(node => node.input[i]), axes[i], widths) : null);
    if (input.includes(null)) return null;
    return {...nodes[0], input: input as string[], output: [this.newName(nodes[0].output[0])], merged: fileNodesOf(nodes)};
  }

  private joinedValue(names: readonly string[], axis: number, widths: Widths): string|null {
    const parts = names.flatMap(name => this.initializers.get(name) ?? []);
    if (parts.length === names.length) {
      return this.joinedTensor(parts.map((part, i) => part.dims.length > 0 || !BITS.has(part.dataType) ? part :
          repeated(part, part.name, packedBytesOf(part), widths[i])), axis, widths);
    }
    const makers = names.flatMap(name => this.makers.get(name) ?? []);
    const areAlike = makers.length === names.length && makers.every(maker => kindOf(maker) === kindOf(makers[0]));
    const axes = areAlike && makers.every(maker => this.axesBefore(maker, axis)) && this.axesBefore(makers[0], axis);
    const node = axes && this.joinedNode(makers, axes, widths);
    if (!node) return null;
    this.added.push(node.opType === 'DequantizeLinear' && intOf(node, 'block_size') === 0 ? withInt(node, 'axis', axis) : node);
    return node.output[0];
  }

  /** The name of a new initializer that has the parts side by side. Joining would hide what is wrong with parts that do not fit. */
  private joinedTensor(parts: readonly StreamedProto[], axis: number, widths: Widths): string|null {
    const [{dataType}, shapes] = [parts[0], parts.map(({dims}) => dims.map(Number))];
    const rows = product(shapes[0].slice(0, axis));
    const rowBytes = shapes.map(shape => product(shape.slice(axis)) * (BITS.get(dataType) ?? 0) / 8);
    const perColumn = (i: number): string => shapes[i].map((size, j) => j === axis ? size / widths[i] : size).join();
    const lengthOf = (part: StreamedProto): number => packedBytesOf(part).length || (part.streamed?.bytes ?? 0);
    const fits = parts.every((part, i) => part.dataType === dataType && shapes[i][axis] % widths[i] === 0 &&
        perColumn(i) === perColumn(0) && Number.isInteger(rowBytes[i] / (isOnGpu({parts}) ? 4 : 1)) && rows * rowBytes[i] > 0 &&
        lengthOf(part) === rows * rowBytes[i]);
    if (!fits || rows * sumOfAll(rowBytes) > MOST_JOINED_BYTES) return null;
    const key = JSON.stringify([parts.map(({name}) => name), axis, widths]);
    if (this.joinedByParts.has(key)) return this.joinedByParts.get(key) as string;
    const proto = Object.create(parts[0], {
      name: {value: this.newName(parts[0].name)},
      dims: {value: shapes[0].map((size, j) => BigInt(j === axis ? sumOfAll(shapes.map(shape => shape[axis])) : size))},
      streamed: {writable: true},
      rawData: {value: NO_BYTES, writable: true},
    }) as TensorProto;
    this.joins.push({result: proto, parts, rows});
    this.initializers.set(proto.name, proto);
    this.joinedByParts.set(key, proto.name);
    return proto.name;
  }

  private newName(like: string): string {
    let name = `${like} (joined)`;
    while (this.names.has(name)) name += ' (joined)';
    this.names.add(name);
    return name;
  }
}

export interface JoinedModel extends UnfoldedModel {
  readonly needed: ReadonlySet<TensorProto>;
  /** What the GPU must still join, because the host does not have all the parts. */
  readonly joins: readonly Join[];
}

export function joinProjections(model: UnfoldedModel): JoinedModel {
  const joiner = new Joiner(model);
  const joined = {main: joiner.joined(model.main), initializers: [...joiner.initializers.values()]};
  const needed = new Set(neededInitializersOf(joined));
  const joins = joiner.joins.filter(({result}) => needed.has(result));
  joins.filter(join => !isOnGpu(join)).forEach(joinOnHost);
  return {...joined, needed, joins: joins.filter(isOnGpu)};
}
