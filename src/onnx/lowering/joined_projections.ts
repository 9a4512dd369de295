/** Joins the three products that make a transformer's queries, keys and values, so that they are one dispatch. */
import {create} from '@bufbuild/protobuf';
import {AttributeProto_AttributeType as Kind, NodeProtoSchema, type TensorProto, TensorProto_DataType as Type} from 'onnx-buf';
import {operatorName} from '../file/decode';
import {allNodesOf, type BlockNode, type UnfoldedModel} from './blocks';

interface Projection {
  readonly product: BlockNode;
  readonly weights: TensorProto;
  readonly sum?: BlockNode;
  readonly bias?: TensorProto;
}

const BYTES_PER_ELEMENT = new Map([[Type.FLOAT, 4], [Type.FLOAT16, 2]]);
/** The last in which Split takes its sizes as an attribute. */
const SPLIT_OPSET = 11;

/** Joining would hide what is wrong with any other. */
function isPlain(node: BlockNode, operator: string): boolean {
  return operatorName(node) === operator && node.input.length === 2 && node.output.length === 1 && node.attribute.length === 0;
}

function isWhole({dataType, dims, rawData}: TensorProto, rank: number): boolean {
  const bytes = dims.reduce((count, size) => count * Number(size), BYTES_PER_ELEMENT.get(dataType) ?? 0);
  return dims.length === rank && dims.every(size => size > 0) && bytes > 0 && rawData.length === bytes;
}

class Joiner {
  readonly initializers: TensorProto[] = [];
  private readonly readers = new Map<string, (BlockNode|null)[]>();
  private readonly given: Map<string, TensorProto>;
  private readonly names: Set<string>;
  /** Only the tensor that is being uploaded has its bytes joined, so that loading holds no second copy of the weights. */
  private lastJoined: readonly [TensorProto, Uint8Array]|undefined;

  constructor({main, initializers}: UnfoldedModel) {
    this.given = new Map(initializers.map(proto => [proto.name, proto]));
    const definedBy = ({output, bodies}: BlockNode): string[] => [...output, ...[...bodies.values()].flatMap(({inputs}) => inputs)];
    this.names = new Set([...this.given.keys(), ...main.inputs, ...allNodesOf(main).flatMap(definedBy)]);
    const note = (name: string, node: BlockNode|null): unknown => this.readers.get(name)?.push(node) ?? this.readers.set(name, [node]);
    for (const node of main.nodes) node.input.forEach(name => note(name, node));
    for (const name of main.outputs) note(name, null);
  }

  /** Three alone: a pair is a gated layer, whose product fuses better apart, and more are the cached keys and values of several layers. */
  triples(): Projection[][] {
    return [...this.readers].map(([name, readers]) => readers.flatMap(node => node?.input[0] === name ? this.projectionOf(node) : []))
        .filter(found => found.length === 3 && found.every(({weights: {dataType, dims}}) =>
          dataType === found[0].weights.dataType && dims[0] === found[0].weights.dims[0]));
  }

  nodesFor(triple: readonly Projection[]): BlockNode[] {
    const [{product: first}] = triple;
    const widths = triple.map(({weights}) => weights.dims[1]);
    const product = {...first, input: [first.input[0], this.joined(triple, 'weights')], output: [this.newName(first)]};
    const sums = triple.every(({bias}) => bias === undefined) ? [] :
        [{...first, opType: 'Add', input: [product.output[0], this.joined(triple, 'bias')], output: [this.newName(first)], opset: 7}];
    const {attribute} =
        create(NodeProtoSchema, {attribute: [{name: 'axis', type: Kind.INT, i: -1n}, {name: 'split', type: Kind.INTS, ints: widths}]});
    const output = triple.map(each => (each.sum ?? each.product).output[0]);
    return [product, ...sums, {...first, opType: 'Split', input: (sums[0] ?? product).output, output, attribute, opset: SPLIT_OPSET}];
  }

  private projectionOf(product: BlockNode): Projection[] {
    const weights = this.given.get(product.input[1]);
    if (!isPlain(product, 'MatMul') || weights === undefined || !isWhole(weights, 2)) return [];
    if (this.readers.get(weights.name)?.length !== 1) return [];
    const [sum, ...others] = this.readers.get(product.output[0]) ?? [];
    const bias = this.given.get(sum?.input.find(name => name !== product.output[0]) ?? '');
    const addsBias = sum && others.length === 0 && isPlain(sum, 'Add') && bias !== undefined && isWhole(bias, 1) &&
        bias.dataType === weights.dataType && bias.dims[0] === weights.dims[1];
    return [addsBias ? {product, weights, sum, bias} : {product, weights}];
  }

  private newName({output}: BlockNode): string {
    let name = output[0];
    while (this.names.has(name)) name += ' (joined)';
    this.names.add(name);
    return name;
  }

  /** The name of a new initializer that has the parts side by side. A missing bias is zeros. */
  private joined(triple: readonly Projection[], part: 'weights'|'bias'): string {
    const [{product, weights}] = triple;
    const rows = part === 'weights' ? Number(weights.dims[0]) : 1;
    const rowBytes = triple.map(each => each.weights.rawData.length / Number(weights.dims[0]));
    const columns = triple.reduce((sum, each) => sum + each.weights.dims[1], 0n);
    const join = (): Uint8Array => {
      const bytes = new Uint8Array(rows * (rowBytes[0] + rowBytes[1] + rowBytes[2]));
      for (let row = 0, at = 0; row < rows; row++) {
        rowBytes.forEach((length, i) => {
          bytes.set(triple[i][part]?.rawData.subarray(row * length, (row + 1) * length) ?? [], at);
          at += length;
        });
      }
      return bytes;
    };
    const proto = Object.create(weights, {
      name: {value: this.newName(product)},
      dims: {value: part === 'weights' ? [weights.dims[0], columns] : [columns]},
      rawData: {get: () => (this.lastJoined = this.lastJoined?.[0] === proto ? this.lastJoined : [proto, join()])[1]},
    }) as TensorProto;
    this.initializers.push(proto);
    return proto.name;
  }
}

export function joinProjections(model: UnfoldedModel): UnfoldedModel {
  const joiner = new Joiner(model);
  const replacements = new Map<BlockNode|undefined, BlockNode[]>();
  for (const triple of joiner.triples()) {
    for (const {product, sum} of triple) replacements.set(product, []).set(sum, []);
    replacements.set(triple[0].product, joiner.nodesFor(triple));
  }
  const nodes = model.main.nodes.flatMap(node => replacements.get(node) ?? node);
  return {main: {...model.main, nodes}, initializers: [...model.initializers, ...joiner.initializers]};
}
