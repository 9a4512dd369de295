/** The operations that fusion works on. Selection turns each meaning into some of them. */
import {product} from '../arithmetic';
import {memoize} from '../memoize';
import type {WebGPUProgram} from '../programs/program';
import {type TransposedShape, transposedShapeOf} from '../programs/sweep/transposing';
import {isSymbolic, type Lifted} from '../symbolic/derived';
import type {Dim} from '../symbolic/dim';
import {ELEMENTWISE_OPS, type ElementwiseName, type ElementwiseOp} from '../wgsl/elementwise_ops';
import type {ScalarFunction} from '../wgsl/expression';
import {assertionBody} from '../wgsl/faults';
import type {Formula} from '../wgsl/formula';
import {type IndexMap, sizeOfMap} from '../wgsl/index_map';
import {type DeviceDType, scalarType} from '../wgsl/syntax';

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

export type Primitive = ElementwiseOperation|ViewOperation|ProgramOperation|FormulaOperation;

let lastId = 0;

export function nextId(): number {
  return ++lastId;
}

const elementwiseOperations = new Map<ElementwiseName, Partial<Record<DeviceDType, ElementwiseOperation>>>();

/** `widest` is the widest dtype among the operands. */
export function elementwiseOperation(name: ElementwiseName, arity: number, widest: DeviceDType): ElementwiseOperation {
  let byDType = elementwiseOperations.get(name);
  if (byDType === undefined) elementwiseOperations.set(name, byDType = {});
  return byDType[widest] ??= {kind: 'elementwise', id: nextId(), name, fn: scalarFunction(name, arity, widest)};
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
    ({kind: 'view', id: nextId(), map, size: sizeOfMap(map), transposed: transposedShapeOf(map), isSymbolic: isSymbolic(map)}));

export function programOperation(program: WebGPUProgram, inputShapes: readonly (readonly number[])[]): ProgramOperation {
  return {kind: 'program', id: nextId(), program, inputShapes, size: product(program.outputShape)};
}

export const formulaOperation = memoize((formula: Formula): FormulaOperation => ({kind: 'formula', id: nextId(), formula, unpacks: false}));

export const unpackOperation = memoize((formula: Formula): FormulaOperation => ({kind: 'formula', id: nextId(), formula, unpacks: true}));
