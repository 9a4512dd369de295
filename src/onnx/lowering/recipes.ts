/**
 * Tells which constants are computed in the same way from the same initializers. The branches of an If often prepare one
 * weight alike, and it is then stored once.
 */
import {toBinary} from '@bufbuild/protobuf';
import {type AttributeProto, AttributeProtoSchema, type TensorProto} from 'onnx-buf';
import {product} from '../../arithmetic';
import {NO_SLOT} from '../running/slots';
import {MOST_HOST_ELEMENTS} from '../values/host';
import type {TensorNode} from './parse';

export class Recipes {
  private readonly numbers = new Map<string|TensorProto, number>();
  private readonly bySlot = new Map<number, string>();

  /** Equal for constants that are equal. */
  of(slot: number): string {
    return this.bySlot.get(slot) ?? `slot ${slot}`;
  }

  /** Equal for nodes that do the same, with the same constants at these positions among their inputs. */
  ofNode({proto: {domain, opType, opset, attribute}, inputs, inputTypes, outputs}: TensorNode, positions: readonly number[]): number {
    const given = inputs.map((slot, position) => positions.includes(position) ? this.of(slot) : inputTypes[position]?.name);
    const attributes = attribute.map(each => this.textOf(each));
    return this.numberOf(JSON.stringify([domain, opType, opset, attributes, given, outputs.map(slot => slot === NO_SLOT)]));
  }

  noteFolded(node: TensorNode): void {
    const recipe = this.ofNode(node, [...node.inputs.keys()]);
    node.outputs.forEach((slot, i) => this.bySlot.set(slot, `${recipe}.${i}`));
  }

  noteCopy(from: number, to: number): void {
    if (to !== NO_SLOT) this.bySlot.set(to, this.of(from));
  }

  /** A large tensor is not worth comparing, and is equal only to itself. */
  private textOf(attribute: AttributeProto): string {
    const {name, t} = attribute;
    if (t !== undefined && product(t.dims.map(Number)) > MOST_HOST_ELEMENTS) return `${name} ${this.numberOf(t)}`;
    return toBinary(AttributeProtoSchema, t === undefined ? attribute : {...attribute, t: {...t, name: ''}}).join();
  }

  private numberOf(recipe: string|TensorProto): number {
    return this.numbers.get(recipe) ?? this.numbers.set(recipe, this.numbers.size).size - 1;
  }
}
