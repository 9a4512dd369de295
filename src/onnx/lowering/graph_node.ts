/** A node as its operator sees it. */
import {
  type AttributeProto, AttributeProto_AttributeType as Kind, type NodeProto, type SparseTensorProto, type TensorProto, type TypeProto,
} from 'onnx-buf';
import type {Dims} from '../../symbolic/dim';
import {check, checkSupported} from '../errors';
import {type ModelFile, operatorName} from '../file/decode';
import type {ElementType} from '../file/element_types';
import type {OnnxValue} from '../values/value';
import {isNamed, nameOfNode} from './node_order';

interface AttributeTypes {
  [Kind.FLOAT]: number;
  [Kind.INT]: bigint;
  [Kind.STRING]: string;
  [Kind.TENSOR]: TensorProto;
  [Kind.SPARSE_TENSOR]: SparseTensorProto;
  [Kind.FLOATS]: number[];
  [Kind.INTS]: bigint[];
  [Kind.STRINGS]: string[];
  [Kind.TYPE_PROTO]: TypeProto;
}

/**
 * Strings are decoded at once, because as bytes they would keep the whole file in memory. Lists are copies, which an operator may use
 * up: a dry load reads the same attributes, and so does each call of a function.
 */
function contentOf({type, f, i, s, t, sparseTensor, tp, floats, ints, strings}: AttributeProto): unknown {
  const text = (bytes: Uint8Array): string => new TextDecoder().decode(bytes.slice());
  const contents: Partial<Record<Kind, () => unknown>> = {
    [Kind.FLOAT]: () => f,
    [Kind.INT]: () => i,
    [Kind.STRING]: () => text(s),
    [Kind.TENSOR]: () => t,
    [Kind.SPARSE_TENSOR]: () => sparseTensor,
    [Kind.FLOATS]: () => [...floats],
    [Kind.INTS]: () => [...ints],
    [Kind.STRINGS]: () => strings.map(text),
    [Kind.TYPE_PROTO]: () => tp,
  };
  return contents[type]?.();
}

export class GraphNode {
  readonly opType: string;
  readonly label: string;
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly opset: number;
  readonly producer: string;
  /** The element type of the outputs. It is the first input's unless the operator sets it. */
  resultType: ElementType;
  /** For an operator whose later outputs have another type than its first. */
  laterResultType: ElementType|undefined;
  /** For one whose outputs each have their own. */
  resultTypes: readonly ElementType[] = [];
  /** The attributes of one integer or string that the operator has read. Each reader below gives an attribute only once. */
  readonly settings = new Map<string, bigint|string>();
  private readonly unread: Map<string, {readonly kind: Kind, readonly content: unknown}>;

  /** The type of an input that the node leaves out is undefined. */
  constructor(proto: NodeProto, {opset, producer}: Pick<ModelFile, 'opset'|'producer'>, readonly inputTypes: readonly ElementType[]) {
    this.opset = opset;
    this.producer = producer;
    this.opType = operatorName(proto);
    this.label = `node ${nameOfNode(proto)} (${proto.opType})`;
    this.inputs = proto.input;
    this.outputs = proto.output;
    this.resultType = inputTypes[0];
    this.unread = new Map(proto.attribute.map(attribute => [attribute.name, {kind: attribute.type, content: contentOf(attribute)}]));
  }

  hasInput(position: number): boolean {
    return isNamed(this.inputs[position] ?? '');
  }

  hasOutput(position: number): boolean {
    return isNamed(this.outputs[position] ?? '');
  }

  int(name: string): number|undefined {
    const exact = this.exactInt(name);
    return exact === undefined ? undefined : Number(exact);
  }

  exactInt(name: string): bigint|undefined {
    return this.take(name, Kind.INT);
  }

  flag(name: string, fallback = false): boolean {
    return (this.int(name) ?? Number(fallback)) !== 0;
  }

  float(name: string): number|undefined {
    return this.take(name, Kind.FLOAT);
  }

  ints(name: string): number[]|undefined {
    return this.exactInts(name)?.map(Number);
  }

  exactInts(name: string): bigint[]|undefined {
    return this.take(name, Kind.INTS);
  }

  floats(name: string): number[]|undefined {
    return this.take(name, Kind.FLOATS);
  }

  string(name: string): string|undefined {
    return this.take(name, Kind.STRING);
  }

  strings(name: string): string[]|undefined {
    return this.take(name, Kind.STRINGS);
  }

  tensor(name: string): TensorProto|undefined {
    return this.take(name, Kind.TENSOR);
  }

  sparseTensor(name: string): SparseTensorProto|undefined {
    return this.take(name, Kind.SPARSE_TENSOR);
  }

  type(name: string): TypeProto|undefined {
    return this.take(name, Kind.TYPE_PROTO);
  }

  /** The first choice is the default. */
  choice<Choice extends string>(name: string, choices: readonly Choice[]): Choice {
    const chosen = (this.string(name) || choices[0]) as Choice;
    checkSupported(choices.includes(chosen), () => `its ${name} is '${chosen}', which is not one of ${choices.join(', ')}`);
    return chosen;
  }

  /** Integers that were an attribute, and are an input from the opset `since` on. */
  intsOrInput(name: string, since: number): (input?: OnnxValue) => Dims|undefined {
    const attribute = this.opset < since ? this.ints(name) : undefined;
    return input => input?.symbolicNumbers() ?? attribute;
  }

  /** Attributes that change nothing in inference at float32. */
  ignore(...names: string[]): void {
    for (const name of names) this.unread.delete(name);
  }

  /** An attribute that no operator asked for could change the result. */
  assertAllRead(): void {
    const name = [...this.unread.keys()].find(key => key !== 'consumed_inputs' && !key.startsWith('__'));
    checkSupported(name === undefined, () => `its attribute '${name}' is not supported at opset ${this.opset}`);
  }

  private take<K extends keyof AttributeTypes>(name: string, kind: K): AttributeTypes[K]|undefined {
    const attribute = this.unread.get(name);
    this.unread.delete(name);
    check(attribute === undefined || attribute.kind === kind, () => `its attribute '${name}' must be of type ${Kind[kind]}`);
    if (typeof attribute?.content === 'bigint' || typeof attribute?.content === 'string') this.settings.set(name, attribute.content);
    return attribute?.content as AttributeTypes[K]|undefined;
  }
}

export function required<T>(value: T|undefined, name: string): T {
  check(value !== undefined, () => `its '${name}' is missing`);
  return value;
}
