/** Adds an application's program to the graph. */
import {product} from '../arithmetic';
import {CustomProgram, type Description, refuseProgram} from '../programs/custom/custom_program';
import type {ProgramUniforms, WebGPUProgram} from '../programs/custom/user_program';
import {indexMap, mapAxis} from '../wgsl/index_map';
import {type DeviceDType, vectorType} from '../wgsl/syntax';
import {floatBits} from '../wgsl/uniform_block';
import type {Graph} from './graph';
import {type Operand, operand} from './operand';
import {programOperation, type ProgramOperation, viewOperation} from './operation';
import {memoize} from './structural_table';
import {allocateHostArray, type Value} from './value';

export interface ProgramCall {
  readonly program: WebGPUProgram;
  readonly inputs: readonly Operand[];
  readonly dtype: Operand['dtype'];
  readonly uniforms: ProgramUniforms;
  /** What the output holds before the program runs. Zeros by default. */
  readonly initial: Operand|null;
}

const NO_SHAPE: readonly number[] = [];

/** The description is copied, because the application may change its program. */
const compile = memoize((description: Description): {operation: ProgramOperation, uniformCount: number} => {
  const copy = structuredClone(description);
  const program = new CustomProgram(copy);
  const uniformCount = program.patchedFields.reduce((count, field) => count + field.offsets.length, 0);
  const shapes = [...copy.inputs.map(input => input.shape), ...new Array<readonly number[]>(uniformCount).fill(NO_SHAPE)];
  return {operation: programOperation(program, shapes), uniformCount};
});

export function nameOfProgram(program: WebGPUProgram): string {
  if (typeof program?.getUserCode !== 'function') throw new Error('runWebGPUProgram takes a program with a getUserCode method.');
  const {constructor, shaderKey} = program;
  const className = constructor === Object ? undefined : constructor?.name;
  return className && shaderKey ? `${className} (${shaderKey})` : className || shaderKey || 'a custom program';
}

export function runCustomProgram(graph: Graph, name: string, call: ProgramCall): Operand {
  const {program, inputs, initial} = call;
  const {variableNames, outputShape} = program;
  const {maxBindings} = graph.profile;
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
  const {declarations, words} = uniformsOf(name, call);
  const {operation, uniformCount} = compile({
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
  if (words.length !== uniformCount) {
    refuseProgram(name, `its uniforms, '${declarations.trim()}', hold ${uniformCount} numbers, and it got ${words.length}`);
  }
  // As host scalars, uniforms are no part of a plan.
  const values = [...inputs.map(input => input.value), ...words.map(word => graph.fromHost(Int32Array.of(word), 'int32'))];
  if (operation.program.atomic) values.push(initial?.value ?? zeros(graph, operation.size, dtype));
  return operand(graph.add(operation, values, operation.size, dtype), operation.outputShape);
}

function checkedDType(name: string, dtype: Operand['dtype']): DeviceDType {
  return dtype === 'float32' || dtype === 'int32' || dtype === 'bool' ? dtype : refuseProgram(name, `a shader cannot use ${dtype} tensors`);
}

/** Both kinds of uniform as one list of declarations, and the bits of their values. */
function uniformsOf(name: string, {program, uniforms}: ProgramCall): {declarations: string, words: number[]} {
  let declarations = program.uniforms ?? '';
  const words: number[] = [];
  const append = (values: ArrayLike<number>|undefined, isFloat: boolean): void => {
    if (typeof values?.length !== 'number') refuseProgram(name, 'the value of a uniform must be a list of numbers');
    for (let i = 0; i < values.length; i++) words.push(isFloat ? floatBits(values[i]) : values[i] | 0);
    // The stock backend does so, for the shape of a scalar.
    if (values.length === 0) words.push(isFloat ? floatBits(1) : 1);
  };
  for (const {type, data} of uniforms) append(data, type !== 'int32' && type !== 'uint32');
  for (const [field, {type, values}] of Object.entries(program.getUniforms?.() ?? {})) {
    append(values, type === 'f32');
    const isShape = values.length > 4 && type === 'i32';
    declarations += `\n, ${field}: ${isShape ? `vec${values.length}` : vectorType(type, Math.max(values.length, 1))}`;
  }
  return {declarations, words};
}

/** Buffers are recycled, so what a program does not write would otherwise be another tensor's data. */
function zeros(graph: Graph, size: number, dtype: DeviceDType): Value {
  const zero = graph.fromHost(allocateHostArray(dtype, 1), dtype);
  return size <= 1 ? zero : graph.add(viewOperation(indexMap([mapAxis(size, 0)])), [zero], size, dtype);
}
