/**
 * What a pending value is computed by. The graph holds elementwise ops, views and meanings. Selection turns each meaning
 * into programs. Equal operations are one object with one id, which is all that the key of a plan needs.
 */
import {product} from '../arithmetic';
import {memoize} from '../memoize';
import {derive, type Derived, isSymbolic, type Lifted} from '../symbolic/derived';
import type {Dim, Symbolic} from '../symbolic/dim';
import {nextId, type Primitive, type TensorType} from './primitive';
import type {AttrsOf, MeaningName} from './select/meanings';

/** The sizes of a meaning, of which some may be symbols. */
export interface LiftedSizes<Name extends MeaningName = MeaningName> {
  readonly attrs: Symbolic<AttrsOf<Name>>;
  readonly inputs: readonly TensorType<Dim>[];
  readonly result: TensorType<Dim>;
}

/** Says what is computed, such as a matMul of these sizes, and not how. Its numbers are those of the present sizes. */
export interface Meaning<Name extends MeaningName = MeaningName> {
  readonly kind: 'meaning';
  readonly id: number;
  readonly name: Name;
  readonly attrs: AttrsOf<Name>;
  readonly inputs: readonly TensorType[];
  readonly result: TensorType;
  readonly size: number;
  /** Null unless it follows symbols. */
  readonly lifted: LiftedSizes<Name>|null;
}

export type Operation = Primitive|Meaning;

type Sizes = Pick<Meaning, 'attrs'|'inputs'|'result'>;

export function plainMeaning(name: MeaningName, {attrs, inputs, result}: Sizes): Meaning {
  return {kind: 'meaning', id: nextId(), name, attrs, inputs, result, size: product(result.shape), lifted: null};
}

function symbolicMeaning(name: MeaningName, lifted: LiftedSizes): Meaning {
  const present = derive(plainMeaning, name, lifted as Lifted<Sizes>) as Derived<Meaning>;
  return {
    kind: 'meaning', id: nextId(), name, lifted,
    get attrs() { return present.value.attrs; },
    get inputs() { return present.value.inputs; },
    get result() { return present.value.result; },
    get size() { return present.value.size; },
  };
}

export const meaning = memoize((name: MeaningName, attrs: unknown, inputs: LiftedSizes['inputs'], result: LiftedSizes['result']) => {
  const sizes = {attrs, inputs, result};
  return isSymbolic(sizes) ? symbolicMeaning(name, sizes as LiftedSizes) : plainMeaning(name, sizes as Sizes);
}) as <Name extends MeaningName>(
    name: Name, attrs: Symbolic<AttrsOf<Name>>, inputs: LiftedSizes['inputs'], result: LiftedSizes['result']) => Meaning;

/** What to build other operations from, so that they follow the same symbols. */
export function sizesOf<Name extends MeaningName>(operation: Meaning<Name>): LiftedSizes<Name> {
  return operation.lifted ?? operation as unknown as LiftedSizes<Name>;
}

export function isMeaning<Name extends MeaningName>(operation: Operation|null, name: Name): operation is Meaning<Name> {
  return operation?.kind === 'meaning' && operation.name === name;
}

export function isAssertion(operation: Operation|null): boolean {
  return operation?.kind === 'elementwise' && operation.fn.isAssertion === true;
}

export function unpacks(operation: Operation|null): boolean {
  return operation?.kind === 'formula' && operation.unpacks;
}

export function isSymbolicView(operation: Operation|null): boolean {
  return operation?.kind === 'view' && operation.isSymbolic;
}

export function updatesInputs(operation: Operation): boolean {
  return operation.kind === 'program' && operation.program.updatedNames !== undefined;
}
