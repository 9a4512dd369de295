/**
 * What a pending value is computed by. The graph holds elementwise ops, views and meanings. Selection turns each meaning
 * into programs. Equal operations are one object with one id, which is all that the key of a plan needs.
 */
import {product} from '../arithmetic';
import {memoize} from '../memoize';
import type {WebGPUProgram} from '../programs/program';
import {type TransposedShape, transposedShapeOf} from '../programs/sweep/transposing';
import {derive, type Derived, isSymbolic, type Lifted} from '../symbolic/derived';
import type {Dim, Symbolic} from '../symbolic/dim';
import {ELEMENTWISE_OPS, type ElementwiseName, type ElementwiseOp} from '../wgsl/elementwise_ops';
import type {ScalarFunction} from '../wgsl/expression';
import {assertionBody} from '../wgsl/faults';
import type {Formula} from '../wgsl/formula';
import {type IndexMap, sizeOfMap} from '../wgsl/index_map';
import {type DeviceDType, scalarType} from '../wgsl/syntax';
import type {AttrsOf, MeaningName} from './select/meanings';

export interface TensorType<D extends Dim = number> {
  readonly shape: readonly D[];
  readonly dtype: DeviceDType;
}

export interface ElementwiseOperation {
  readonly kind: 'elementwise';
  readonly id: number;
  readonly name: ElementwiseName;
  readonly fn: ScalarFunction;
}

/** Its inputs are the source and, for a padded map, the scalar to pad with. */
export interface ViewOperation {
  readonly kind: 'view';
  readonly id: number;
  readonly map: IndexMap;
  readonly size: Dim;
  /** Set where a large value is read across its rows. */
  readonly transposed: Lifted<TransposedShape>|null;
  readonly isSymbolic: boolean;
}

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

/** In the graph only where the application brings its own program. */
export interface ProgramOperation {
  readonly kind: 'program';
  readonly id: number;
  readonly program: WebGPUProgram;
  readonly inputShapes: readonly (readonly number[])[];
  readonly size: number;
}

/** A result that is computed inside the loads or stores of its consumer, so that it has no dispatch of its own. */
export interface FormulaOperation {
  readonly kind: 'formula';
  readonly id: number;
  readonly formula: Formula;
  /** It reads a packed value, which is about as cheap as a view. A rewrite makes any other formula. */
  readonly unpacks: boolean;
}

export type Operation = ElementwiseOperation|ViewOperation|Meaning|ProgramOperation|FormulaOperation;

let lastId = 0;

const elementwiseOperations = new Map<ElementwiseName, Partial<Record<DeviceDType, ElementwiseOperation>>>();

/** `widest` is the widest dtype among the operands. */
export function elementwiseOperation(name: ElementwiseName, arity: number, widest: DeviceDType): ElementwiseOperation {
  let byDType = elementwiseOperations.get(name);
  if (byDType === undefined) elementwiseOperations.set(name, byDType = {});
  return byDType[widest] ??= {kind: 'elementwise', id: ++lastId, name, fn: scalarFunction(name, arity, widest)};
}

function scalarFunction(name: ElementwiseName, arity: number, widest: DeviceDType): ScalarFunction {
  const op: ElementwiseOp = ELEMENTWISE_OPS[name];
  const usesInt = widest !== 'float32' && op.int !== undefined;
  const code = usesInt ? op.int : op.float;
  if (code === undefined) throw new Error(`${name} does not support ${widest} tensors.`);
  const dtype = op.dtype ?? (usesInt ? widest : 'float32');
  const result = dtype === 'bool' ? `i32(bool(${code}))` : `${scalarType(dtype)}(${code})`;
  return {
    name: `${name}_${widest}`,
    parameters: new Array<'i32'|'f32'>(arity).fill(usesInt ? 'i32' : 'f32'),
    dtype,
    body: op.faultsIf !== undefined ? assertionBody(op.faultsIf) : /\breturn\b/.test(code) ? code : `return ${result};`,
    quadBody: op.quad && `return ${op.quad};`,
    isAssertion: op.faultsIf !== undefined,
  };
}

export const viewOperation = memoize((map: IndexMap): ViewOperation =>
    ({kind: 'view', id: ++lastId, map, size: sizeOfMap(map), transposed: transposedShapeOf(map), isSymbolic: isSymbolic(map)}));

type Sizes = Pick<Meaning, 'attrs'|'inputs'|'result'>;

export function plainMeaning(name: MeaningName, {attrs, inputs, result}: Sizes): Meaning {
  return {kind: 'meaning', id: ++lastId, name, attrs, inputs, result, size: product(result.shape), lifted: null};
}

function symbolicMeaning(name: MeaningName, lifted: LiftedSizes): Meaning {
  const present = derive(plainMeaning, name, lifted as Lifted<Sizes>) as Derived<Meaning>;
  return {
    kind: 'meaning', id: ++lastId, name, lifted,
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

export function programOperation(program: WebGPUProgram, inputShapes: readonly (readonly number[])[]): ProgramOperation {
  return {kind: 'program', id: ++lastId, program, inputShapes, size: product(program.outputShape)};
}

export const formulaOperation = memoize((formula: Formula): FormulaOperation => ({kind: 'formula', id: ++lastId, formula, unpacks: false}));

export const unpackOperation = memoize((formula: Formula): FormulaOperation => ({kind: 'formula', id: ++lastId, formula, unpacks: true}));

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
  return operation.kind === 'program' && operation.program.updatedArrays !== undefined;
}
