/**
 * The loader writes a quantized product as an int32 one, of operands less their zero points, and marks which integers have 8 bits. A
 * large product becomes one of those bytes. The marks are then dropped, so that any other product costs what it would without them.
 */
import type {DeviceProfile} from '../../device_profile';
import type {ByteOperand} from '../../programs/gemm/bytes/tile';
import {UnpackFormula} from '../../programs/packed/unpack';
import {derive, prefer} from '../../symbolic/derived';
import {ceilDivide, type Dim, type Symbolic} from '../../symbolic/dim';
import {gainsFromByteDots} from '../../tuning/byte_gemm';
import {indexMap, isPadded, mapAxis} from '../../wgsl/index_map';
import {formatQuantizedBy} from '../byte_values';
import {dimOf, Keep, neededOf, type NodeList, type PlanNode, recomputed, temporariesIn} from '../node';
import {isMeaning, meaning, type Operation, sizesOf} from '../operation';
import {unpackOperation, viewOperation} from '../primitive';
import {problemOf, type Product} from '../select/products';
import {isBoundByDispatches} from '../select/quantization';
import type {RewriteContext} from './context';
import {unpackingOf} from './packed_weights';

/** An operand, as the slots of its integers and of a zero point for each. */
interface Bytes {
  readonly integers: number;
  readonly zeroPoints: number|null;
  readonly isSigned: boolean;
  readonly isMarked: boolean;
}

function nameOf({operation}: PlanNode): string|null {
  return operation?.kind === 'elementwise' ? operation.name : null;
}

function isMark(node: PlanNode): boolean {
  return nameOf(node) === 'KnownInt8' || nameOf(node) === 'KnownUint8';
}

function gains(product: Product, profile: DeviceProfile): boolean {
  const problem = problemOf(product);
  return gainsFromByteDots(problem, profile) && !(product.name === 'matMul' && isBoundByDispatches(problem, profile));
}

export function multiplyIntegers(list: NodeList, context: RewriteContext): NodeList {
  if (!list.nodes.some(isMark)) return list;
  const products = new IntegerProducts(list.nodes.slice(), context);
  list.order.forEach(slot => products.rewrite(slot));
  const {nodes} = products;
  const unmarked = (slot: number): number => isMark(nodes[slot]) && nodes[slot].keep !== Keep.Yes ? nodes[slot].inputs[0] : slot;
  return neededOf(nodes.map(node => node.operation === null ? node : recomputed(node, node.operation, node.inputs.map(unmarked))),
      list.order);
}

class IntegerProducts {
  /** Products of one activation share its bytes. */
  private readonly shared: ReturnType<typeof temporariesIn>;

  constructor(readonly nodes: PlanNode[], private readonly context: RewriteContext) {
    this.shared = temporariesIn(nodes);
  }

  rewrite(slot: number): void {
    const {nodes, context: {profile, servesAnySize}} = this;
    const {operation, inputs, dtype, kernel} = nodes[slot];
    if (dtype !== 'int32' || !(isMeaning(operation, 'matMul') || isMeaning(operation, 'conv'))) return;
    // Either way is right at any size, so this leaves no guard.
    if (!gains(operation as Product, profile)) return;
    const [a, b] = inputs.map(input => this.bytesOf(input));
    // Only the loader's own products are sure to have zero points that stay the same along the depth.
    if (a === null || b === null || !(a.isMarked || b.isMarked)) return;
    const {attrs, result} = sizesOf<'matMul'|'conv'>(operation);
    const product = {name: operation.name, attrs} as Symbolic<Product>;
    const isGeneral = servesAnySize && operation.lifted !== null;
    // While the product is large, a plan with faster tiles is wanted.
    if (isGeneral) prefer(derive(gains, product, profile), false);
    const [left, right] = [a, b].map(bytes => this.inputFor(bytes, kernel));
    const sources = [left.slot, right.slot, ...[a, b].flatMap(({zeroPoints}) => zeroPoints ?? [])];
    const types = sources.map(source => ({shape: [dimOf(nodes[source])], dtype}));
    const operands = {a: left.operand, b: right.operand};
    nodes[slot] = recomputed(nodes[slot], meaning('integerProduct', {product, operands, isGeneral}, types, result), sources);
  }

  /** Null unless the value is made of bytes by nothing but taking off zero points, and views. */
  private bytesOf(slot: number): Bytes|null {
    const node = this.nodes[slot];
    const {operation, inputs} = node;
    if (isMark(node)) return {integers: inputs[0], zeroPoints: null, isSigned: nameOf(node) === 'KnownInt8', isMarked: true};
    if (nameOf(node) === 'Sub') {
      const bytes = this.bytesOf(inputs[0]);
      return bytes?.zeroPoints === null ? {...bytes, zeroPoints: inputs[1]} : null;
    }
    if (operation?.kind !== 'view') return this.weightOf(node);
    const bytes = isPadded(operation.map) ? null : this.bytesOf(inputs[0]);
    const viewed = (source: number): number => this.add(operation, [source], dimOf(node), node.kernel);
    return bytes && {...bytes, integers: viewed(bytes.integers), zeroPoints: bytes.zeroPoints === null ? null : viewed(bytes.zeroPoints)};
  }

  private weightOf(node: PlanNode): Bytes|null {
    const unpacking = unpackingOf(node);
    if (unpacking?.scales !== null || !['int8', 'uint8'].includes(unpacking.format) || unpacking.zeroPoints?.by === 'block') return null;
    const {inputs: [words, zeroPoints], kernel} = node;
    const {format, first, size, zeroPoints: spread} = unpacking;
    const integers = this.add(unpackOperation(new UnpackFormula({...unpacking, zeroPoints: null})), [words], size, kernel);
    const bytes = {integers, zeroPoints: null, isSigned: format === 'int8', isMarked: false};
    if (spread === null) return bytes;
    // A part of a split weight may have only some of them.
    const {length, inner} = spread;
    const count = Math.min(length, size / inner);
    const axes = [mapAxis(size / (count * inner), 0), mapAxis(count, 1), mapAxis(inner, 0)];
    return {...bytes, zeroPoints: this.add(viewOperation(indexMap(axes, first / inner % length)), [zeroPoints], size, kernel)};
  }

  /** A weight's own words, or words that a dispatch packs, or else the integers, which `narrow` has their producer store as bytes. */
  private inputFor({integers, zeroPoints, isSigned}: Bytes, kernel: string): {slot: number, operand: ByteOperand} {
    const node = this.nodes[integers];
    const operand = {isSigned, isPacked: true, hasZeroPoints: zeroPoints !== null};
    const unpacking = unpackingOf(node);
    if (unpacking?.format === (isSigned ? 'int8' : 'uint8') && unpacking.zeroPoints === null) return {slot: node.inputs[0], operand};
    if (!this.needsOwnDispatch(node)) return {slot: integers, operand: {...operand, isPacked: false}};
    const [count, words] = [dimOf(node), ceilDivide(dimOf(node), 4)];
    const packing = meaning('packBytes', count, [{shape: [count], dtype: 'int32'}], {shape: [words], dtype: 'int32'});
    return {slot: this.add(packing, [integers], words, kernel), operand};
  }

  /** As a view does, or quantizing by a scale that is found from all the elements. */
  private needsOwnDispatch(node: PlanNode): boolean {
    if (formatQuantizedBy(node.operation) === undefined) return node.operation?.kind === 'view';
    let scale = this.nodes[node.inputs[1]];
    while (scale.operation?.kind === 'view') scale = this.nodes[scale.inputs[0]];
    return isMeaning(scale.operation, 'byteScale');
  }

  private add(operation: Operation, inputs: readonly number[], size: Dim, kernel: string): number {
    return this.shared(operation, inputs, size, 'int32', kernel);
  }
}
