/** What fusion puts behind a program's accessors: expressions over buffers, host scalars and the program's result. */
import type {Formula} from './formula';
import type {IndexMap} from './index_map';
import type {StorageFormat} from './storage';
import type {DeviceDType, ScalarType} from './syntax';

/** One elementwise op for one set of operand types. */
export interface ScalarFunction {
  /** Unique among functions with different bodies. */
  readonly name: string;
  /** The types of the arguments `a`, `b`, `c`, ... An operand of another type is converted. */
  readonly parameters: readonly ScalarType[];
  readonly dtype: DeviceDType;
  /** WGSL statements that return the result. */
  readonly body: string;
  /** If set, the function also takes the element's `index`, and this is its body for the four elements from there. */
  readonly quadBody?: string;
  /** An assertion also takes the element's `index`, the value's `size`, and the number of its `record` in the fault buffer. */
  readonly isAssertion?: boolean;
}

/** A value in a buffer. */
export interface Stored {
  readonly slot: number;
  readonly dtype: DeviceDType;
  readonly format: StorageFormat;
}

export type Expression = {readonly dtype: DeviceDType}&(
    {readonly kind: 'buffer'}&Stored|
    {readonly kind: 'scalar', readonly slot: number}|
    /** The value that the program passes to `store`. */
    {readonly kind: 'result'}|
    /** A private variable that the program has set. */
    {readonly kind: 'variable', readonly name: string}|
    {readonly kind: 'apply', readonly slot: number, readonly fn: ScalarFunction, readonly args: readonly Expression[]}|
    {readonly kind: 'formula', readonly slot: number, readonly formula: Formula, readonly args: readonly Expression[]}|
    {readonly kind: 'view', readonly slot: number, readonly map: IndexMap, readonly source: Expression, readonly fill?: Expression});

export interface Store extends Stored {
  readonly value: Expression;
}

export interface Wiring {
  /** One for each of the program's `variableNames`. */
  readonly inputs: readonly {readonly shape: readonly number[], readonly value: Expression}[];
  readonly outputDType: DeviceDType;
  /** What `store(index, value)` writes. */
  readonly stores: readonly Store[];
  /** One for each of the program's `updatedNames`. */
  readonly updates?: readonly Stored[];
  /** What `sweep0(index)`, `sweep1(index)`, ... write: values that need no result passed in. */
  readonly sweeps: readonly (readonly Store[])[];
}
