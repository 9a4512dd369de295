/** Adds an application's program to the graph. */
import {product} from '../arithmetic';
import {programOperation, type ProgramOperation, viewOperation} from '../compiler/primitive';
import {memoize} from '../memoize';
import {CustomProgram, type Description, refuseProgram} from '../programs/custom/custom_program';
import type {ProgramUniforms, UserProgram} from '../programs/custom/user_program';
import {indexMap, mapAxis} from '../wgsl/index_map';
import {type DeviceDType, vectorType} from '../wgsl/syntax';
import {floatBits, type PatchedField} from '../wgsl/uniform_block';
import type {Graph} from './graph';
import {type Operand, operand} from './operand';
import {allocateHostArray, type Value} from './value';

export interface ProgramCall {
  readonly program: UserProgram;
  readonly inputs: readonly Operand[];
  readonly dtype: Operand['dtype'];
  readonly uniforms: ProgramUniforms;
  /** What the output holds before the program runs. Zeros by default. */
  readonly initial: Operand|null;
}

/** One number of a uniform as the application gave it, which need not be a number at all. */
interface GivenNumber {
  readonly value: unknown;
  readonly type: string;
  readonly isFloat: boolean;
}

const NO_SHAPE: readonly number[] = [];

/** The description is copied, because the application may change its program. */
const compile = memoize((description: Description): {operation: ProgramOperation, fieldOfNumber: PatchedField[]} => {
  const copy = structuredClone(description);
  const program = new CustomProgram(copy);
  const fieldOfNumber = program.patchedFields.flatMap(field => field.offsets.map(() => field));
  const shapes = [...copy.inputs.map(input => input.shape), ...fieldOfNumber.map(() => NO_SHAPE)];
  return {operation: programOperation(program, shapes), fieldOfNumber};
});

export function nameOfProgram(program: UserProgram): string {
  if (typeof program?.getUserCode !== 'function') throw new Error('runWebGPUProgram takes a program with a getUserCode method.');
  const {constructor, shaderKey} = program;
  const className = constructor === Object ? undefined : constructor?.name;
  return className && shaderKey ? `${className} (${shaderKey})` : className || shaderKey || 'a custom program';
}

export function runCustomProgram(graph: Graph, name: string, call: ProgramCall): Operand {
  const {program, inputs, initial} = call;
  const {variableNames, outputShape} = program;
  const maxBindings = graph.runtime.device.limits.maxStorageBuffersPerShaderStage;
  if (!Array.isArray(variableNames) || !Array.isArray(outputShape)) refuseProgram(name, 'its variableNames and outputShape must be arrays');
  if (inputs.length !== variableNames.length) {
    refuseProgram(name, `it has ${variableNames.length} variableNames, and got ${inputs.length} inputs`);
  }
  if (inputs.length >= maxBindings) {
    refuseProgram(name, `its ${inputs.length} inputs and its output pass maxStorageBuffersPerShaderStage, ${maxBindings}`);
  }
  const code = program.getUserCode();
  if (typeof code !== 'string') refuseProgram(name, 'its getUserCode returns no string');
  const dtype = checkedDType(name, initial?.dtype ?? call.dtype);
  const {declarations, numbers} = uniformsOf(name, call);
  const {operation, fieldOfNumber} = compile({
    name, code, variableNames, dtype,
    uniforms: declarations,
    variableComponents: program.variableComponents ?? undefined,
    inputs: inputs.map(input => ({shape: input.shape, dtype: checkedDType(name, input.dtype)})),
    outputShape: initial?.shape ?? outputShape,
    outputComponent: program.outputComponent ?? 1,
    declaredSize: product(outputShape),
    workgroupSize: program.workgroupSize,
    dispatch: program.dispatch,
    dispatchLayout: program.dispatchLayout ?? undefined,
    isAtomic: Boolean(program.atomic),
    loadFusion: program.loadFusion ?? 'none',
    writesEverything: Boolean(program.storeFusion) && !program.atomic && initial === null,
  });
  if (numbers.length !== fieldOfNumber.length) {
    refuseProgram(name, `its uniforms, '${declarations.trim()}', hold ${fieldOfNumber.length} numbers, and it got ${numbers.length}`);
  }
  const words = numbers.map((given, i) => bitsFor(name, fieldOfNumber[i], given));
  // As host scalars, uniforms are no part of a plan.
  const values = [...inputs.map(input => input.value), ...words.map(word => graph.fromHost(Int32Array.of(word), 'int32'))];
  if (operation.program.atomic) values.push(initial?.value ?? zeros(graph, operation.size, dtype));
  return operand(graph.add(operation, values, operation.size, dtype), operation.program.outputShape);
}

function checkedDType(name: string, dtype: Operand['dtype']): DeviceDType {
  return dtype === 'float32' || dtype === 'int32' || dtype === 'bool' ? dtype : refuseProgram(name, `a shader cannot use ${dtype} tensors`);
}

/** Both kinds of uniform as one list of declarations, and their numbers. */
function uniformsOf(name: string, {program, uniforms}: ProgramCall): {declarations: string, numbers: GivenNumber[]} {
  let declarations = program.uniforms ?? '';
  const numbers: GivenNumber[] = [];
  const append = (values: ArrayLike<number>|undefined, type: string, isFloat: boolean): void => {
    if (typeof values?.length !== 'number') refuseProgram(name, 'the value of a uniform must be a list of numbers');
    for (let i = 0; i < values.length; i++) numbers.push({value: values[i], type, isFloat});
    // The stock backend does so, for the shape of a scalar.
    if (values.length === 0) numbers.push({value: 1, type, isFloat});
  };
  if (!Array.isArray(uniforms)) refuseProgram(name, 'its uniforms must be a list of {type, data}');
  // As on the stock backend, any other type means float32.
  for (const given of uniforms) append(given?.data, given?.type, given?.type !== 'int32' && given?.type !== 'uint32');
  for (const [field, given] of Object.entries(program.getUniforms?.() ?? {})) {
    append(given?.values, given?.type, given?.type === 'f32');
    const {type, values} = given;
    const isShape = values.length > 4 && type === 'i32';
    declarations += `\n, ${field}: ${isShape ? `vec${values.length}` : vectorType(type, Math.max(values.length, 1))}`;
  }
  return {declarations, numbers};
}

/** The word that a shader reads. It gets the bits unconverted, so a number of the wrong kind would be garbage. */
function bitsFor(name: string, field: PatchedField, {value, type, isFloat}: GivenNumber): number {
  const refuse = (cause: string): never => refuseProgram(name, `the uniform '${field.name}: ${field.type}' ${cause}`);
  // f32, vec2f and mat2x2<f32> have the letter, and no integer type does.
  if (isFloat !== field.type.includes('f')) refuse(`needs the type ${isFloat ? '\'int32\' or \'uint32\'' : '\'float32\''}, not ${type}`);
  // A typed array, which the stock backend fills, also takes booleans and numerals.
  const number = ['number', 'boolean', 'string'].includes(typeof value) ? Number(value) : NaN;
  const isNumber = typeof value === 'number' || !Number.isNaN(number);
  if (!isNumber || !(isFloat || (number >= -(2 ** 31) && number < 2 ** 32))) refuse(`cannot hold ${String(value)}`);
  return isFloat ? floatBits(number) : number | 0;
}

/** Buffers are recycled, so what a program does not write would otherwise be another tensor's data. */
function zeros(graph: Graph, size: number, dtype: DeviceDType): Value {
  const zero = graph.fromHost(allocateHostArray(dtype, 1), dtype);
  return size <= 1 ? zero : graph.add(viewOperation(indexMap([mapAxis(size, 0)])), [zero], size, dtype);
}
