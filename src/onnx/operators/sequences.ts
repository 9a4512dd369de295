/** Operators on sequences and optionals. These are lists in JavaScript, so only the tensors in them touch the GPU. */
import type {TypeProto} from 'onnx-buf';
import {range} from '../../arithmetic';
import {pinned} from '../../symbolic/derived';
import {add, atMost, ceilDivide, type Dim, type Dims, equal, subtract, sumOfAll} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import {BOOL, elementType, FLOAT, INT64} from '../file/element_types';
import {assertAtMost, MOST_SEQUENCE_ITEMS} from '../limits';
import {type GraphNode, required} from '../lowering/graph_node';
import type {ItemRun} from '../running/slots';
import {integers} from '../values/host';
import {concat, sliceAxis, withoutAxes} from '../values/rearrange';
import {isTensorType, type Item, type ItemType, Sequence, typeText} from '../values/sequence';
import {OnnxValue} from '../values/value';
import {stack} from './iteration';

export interface ItemOperation {
  readonly run: ItemRun;
  /** Of its one output. */
  readonly type: ItemType;
  /** The position of the input whose elements it needs in JavaScript. */
  readonly sizeAt?: number;
  /** Whether the result depends on no tensor's elements. */
  readonly isAboutForm?: boolean;
}

type Role = (type: ItemType, first: ItemType) => boolean;

const ANY: Role = () => true;
const CONTENT: Role = type => !type.isOptional;
const SEQUENCE: Role = type => type.isSequence === true && !type.isOptional;
/** A tensor with the element type of the first input. */
const MEMBER: Role = (type, first) => isTensorType(type) && type.element === first.element;
const INDEX: Role = type => isTensorType(type) && type.element.dtype === 'int32';

interface ItemOperator {
  /** Of the inputs that it must have, and of those that it may have. */
  readonly roles: (count: number) => readonly [readonly Role[], (readonly Role[])?];
  build(node: GraphNode, first: ItemType): ItemOperation;
}

/** `room` is 1 where the position may be the end. */
function positionIn({length}: Sequence, given: number, room = 0): number {
  check(given >= -length && given < length + room, () => `the position ${given} is out of range for a sequence of ${length}`);
  return given < 0 ? given + length : given;
}

function lengthsOfParts(size: Dim, split: OnnxValue|undefined): Dims {
  if (split === undefined || split.rank === 0) {
    const length = split?.number() ?? 1;
    check(length > 0, () => `its split is ${length}`);
    const count = pinned(ceilDivide(size, length));
    assertAtMost(count, MOST_SEQUENCE_ITEMS, 'tensors in a sequence');
    return range(count).map(i => i < count - 1 ? length : subtract(size, i * length));
  }
  const lengths = split.symbolicNumbers();
  check(split.rank === 1 && lengths.every(length => atMost(0, length)) && equal(sumOfAll(lengths), size), () =>
      `the lengths ${shapeText(lengths)} do not split ${size}`);
  return lengths;
}

function splitToSequence(node: GraphNode, {element}: ItemType): ItemOperation {
  const [givenAxis, keepsAxis] = [node.int('axis') ?? 0, node.flag('keepdims', true)];
  const run = (x: OnnxValue, split?: OnnxValue): Sequence => {
    const axis = x.axis(givenAxis);
    let end: Dim = 0;
    const parts = lengthsOfParts(x.dims[axis], split).map(length => sliceAxis(x, axis, subtract(end = add(end, length), length), length));
    // PyTorch exports `unbind` with a split of 1, and counts on onnxruntime to heed keepdims even so.
    const dropsAxis = !keepsAxis && (split === undefined || (split.rank === 0 && split.number() === 1));
    return new Sequence(dropsAxis ? parts.map(part => withoutAxes(part, [axis])) : parts);
  };
  return {run, type: {element, isSequence: true}, sizeAt: 1};
}

function concatFromSequence(node: GraphNode, {element}: ItemType): ItemOperation {
  const [axis, join] = [required(node.int('axis'), 'axis'), node.flag('new_axis') ? stack : concat];
  const run = (sequence: Sequence): OnnxValue => {
    check(sequence.length > 0, () => 'its sequence is empty');
    return join(sequence.values(), axis);
  };
  return {run, type: {element}};
}

function erased(sequence: Sequence, given?: OnnxValue): Sequence {
  const position = positionIn(sequence, given?.number() ?? -1);
  return new Sequence(sequence.values().filter((_, i) => i !== position));
}

function contentOf(optional: Item): Item {
  check(optional !== null, () => 'its input is empty');
  return optional;
}

function typeFrom({value}: TypeProto): ItemType {
  if (value.case === 'tensorType') return {element: elementType(value.value.elemType)};
  const member = value.case === 'sequenceType' ? value.value.elemType?.value : undefined;
  checkSupported(member?.case === 'tensorType', () => 'its type must be a tensor or a sequence of tensors');
  return {element: elementType(member.value.elemType), isSequence: true};
}

const ITEM_OPERATORS = new Map(Object.entries<ItemOperator>({
  ConcatFromSequence: {roles: () => [[SEQUENCE]], build: concatFromSequence},
  Optional: {
    roles: () => [[], [CONTENT]],
    build(node, first: ItemType|undefined) {
      const declared = node.type('type');
      return {run: (content?: Item) => content ?? null, type: {...first ?? typeFrom(required(declared, 'type')), isOptional: true}};
    },
  },
  OptionalGetElement: {roles: () => [[ANY]], build: (_, type) => ({run: contentOf, type: {...type, isOptional: false}})},
  OptionalHasElement: {
    roles: () => [[], [ANY]],
    build: () => ({run: (item?: Item) => OnnxValue.onHost([Number(item != null)], [], 'bool'), type: {element: BOOL}, isAboutForm: true}),
  },
  SequenceAt: {
    roles: () => [[SEQUENCE, INDEX]],
    build: (_, {element}) =>
        ({run: (sequence: Sequence, at: OnnxValue) => sequence.backing[positionIn(sequence, at.number())], type: {element}, sizeAt: 1}),
  },
  SequenceConstruct: {
    roles: count => [new Array<Role>(Math.max(count, 1)).fill(MEMBER)],
    build: (_, {element}) => ({run: (...values: OnnxValue[]) => new Sequence(values), type: {element, isSequence: true}}),
  },
  SequenceEmpty: {
    roles: () => [[]],
    build(node) {
      const code = node.int('dtype');
      return {run: () => new Sequence([]), type: {element: code === undefined ? FLOAT : elementType(code), isSequence: true}};
    },
  },
  SequenceErase: {roles: () => [[SEQUENCE], [INDEX]], build: (_, type) => ({run: erased, type, sizeAt: 1})},
  SequenceInsert: {
    roles: () => [[SEQUENCE, MEMBER], [INDEX]],
    build: (_, type) => ({
      run: (sequence: Sequence, value: OnnxValue, at?: OnnxValue) => sequence.with(value, at && positionIn(sequence, at.number(), 1)),
      type,
      sizeAt: 2,
    }),
  },
  SequenceLength: {
    roles: () => [[SEQUENCE]],
    build: () => ({run: ({length}: Sequence) => integers([length], []), type: {element: INT64}, isAboutForm: true}),
  },
  SplitToSequence: {roles: () => [[MEMBER], [INDEX]], build: splitToSequence},
}));

const IDENTITY: ItemOperator = {roles: () => [[ANY]], build: (_, type) => ({run: (item: Item) => item, type})};

export function isItemOperator(name: string): boolean {
  return ITEM_OPERATORS.has(name);
}

/** Null for a node that takes and gives only tensors. The type of an input that is left out is undefined. */
export function itemOperationFor(node: GraphNode, types: readonly ItemType[]): ItemOperation|null {
  const passesItem = node.opType === 'Identity' && node.hasInput(0) && !isTensorType(types[0]);
  const operator = passesItem ? IDENTITY : ITEM_OPERATORS.get(node.opType);
  if (operator === undefined) return null;
  const [mandatory, optional = []] = operator.roles(types.length);
  const roles = [...mandatory, ...optional];
  check(types.length <= roles.length, () => `it has ${types.length} inputs, and takes at most ${roles.length}`);
  roles.forEach((fits, i) => {
    check(node.hasInput(i) || i >= mandatory.length, () => `its input ${i} is missing`);
    check(!node.hasInput(i) || fits(types[i], types[0]), () => `its input '${node.inputs[i]}' cannot be of type ${typeText(types[i])}`);
  });
  return operator.build(node, types[0]);
}
