/**
 * Completes a program's WGSL: bindings, the uniform struct, accessors, coordinates and the entry point.
 * Only what the code names is generated, so a program that ignores shapes has one shader for every rank.
 */
import {product, range} from './arithmetic';
import {memoize} from './memoize';
import type {WebGPUProgram} from './programs/program';
import {BufferBindings} from './wgsl/buffer_bindings';
import {type DispatchLayout, flatDispatchLayout, flatIndex, splitIndices} from './wgsl/coordinates';
import {DISPATCH, entryPoint, type Grid} from './wgsl/entry_point';
import type {Expression, Stored, Wiring} from './wgsl/expression';
import {ExpressionWriter} from './wgsl/expression_writer';
import {libraryFor} from './wgsl/scalar_library';
import {isByteFormat, opened, type StorageFormat, storedQuadType} from './wgsl/storage';
import {functionsDefinedIn, identifiersIn, type ScalarType, scalarType, vectorType, type Width, widthSuffix} from './wgsl/syntax';
import {
  type Description, fieldsText, int, type ScalarPatch, type SizedField, THE_PROGRAM, uint, type Uniform, UniformBlock,
} from './wgsl/uniform_block';

export interface PreprocessedShader {
  /** Begins with the program's own code, so a compiler's line numbers are the program's. */
  readonly code: string;
  /** Slots in binding order: the uniform block is binding 0, then come the reads, then the writes. */
  readonly reads: readonly number[];
  readonly writes: readonly number[];
  /** Those that it loads, and those that it stores, other than by quads. */
  readonly singleReads: readonly number[];
  readonly singleWrites: readonly number[];
  /** The slots of its assertions. If it has any, the fault buffer is bound after the writes. */
  readonly assertionSlots: readonly number[];
  /** With several slices, the last is to hold the number of the slice. */
  readonly uniformWords: readonly number[];
  readonly scalarPatches: readonly ScalarPatch[];
  /** The words to write again for other sizes of the same forms. */
  readonly sizedFields: readonly SizedField[];
}

/** Declarations by the identifier that asks for them. A uniform's maker returns no code. */
type Declarations = Map<string, () => string>;

type Shapes = readonly (readonly number[])[];

const WIDTHS: readonly Width[] = [1, 4];

/** A model's layers mostly have the same code. */
const namesIn = memoize((code: string) => [identifiersIn(code), functionsDefinedIn(code)]);

function shapeNameOf(variable: string): string {
  return `${variable[0].toLowerCase()}${variable.slice(1)}Shape`;
}

function shapeUniformNames({variableNames}: WebGPUProgram): string[] {
  return [...variableNames.map(shapeNameOf), 'outShape', 'size'];
}

/** One of the uniforms that any program may name without declaring them. */
function shapeUniform(program: WebGPUProgram, inputShapes: Shapes, name: string): Uniform {
  if (name === 'size') return int(product(program.outputShape));
  const shape = name === 'outShape' ? program.outputShape : inputShapes[program.variableNames.map(shapeNameOf).lastIndexOf(name)];
  return shape.length > 0 ? int(...shape) : int(1);
}

/** Finds any uniform of the program by its name. */
export function uniformsOf(program: WebGPUProgram, inputShapes: Shapes, own = program.getUniforms?.() ?? {}): Description['uniform'] {
  return name => own[name] ?? (name === DISPATCH ? uint(...program.dispatch) : shapeUniform(program, inputShapes, name));
}

/** The form has all that `preprocess` asks of a program when it writes WGSL. */
export function describeProgram(program: WebGPUProgram, inputShapes: Shapes): Description {
  const {variableNames, outputShape, workgroupSize, dispatch, dispatchLayout, atomic, arrays, patchedFields} = program;
  const own = program.getUniforms?.() ?? {};
  const ranks = [outputShape.length];
  for (let i = 0; i < inputShapes.length; i++) ranks.push(inputShapes[i].length);
  const isLine = dispatch[1] <= 1 && dispatch[2] <= 1;
  const code = program.getUserCode();
  return {
    form: [code, fieldsText(own), variableNames, ranks, workgroupSize, isLine, dispatchLayout, atomic, arrays, patchedFields],
    uniform: uniformsOf(program, inputShapes, own),
  };
}

export function preprocess(program: WebGPUProgram, wiring: Wiring, grid: Grid): PreprocessedShader {
  const block = new UniformBlock();
  const buffers = new BufferBindings();
  const writer = new ExpressionWriter(block, buffers);
  declarePatchedFields(program, wiring, block);
  for (const [name, uniform] of Object.entries(program.getUniforms?.() ?? {})) block.declare(name, uniform, {slot: THE_PROGRAM, name});
  bindArrays(program, wiring, buffers);

  const declarations: Declarations = new Map();
  offerUniforms(declarations, block, program, wiring.inputs.map(input => input.shape));
  offerStoreReads(declarations, wiring, writer, buffers);
  offerInputs(declarations, program, wiring, writer, buffers);
  offerOutputs(declarations, wiring, writer);
  offerUpdates(declarations, program, wiring, buffers);
  offerCoordinates(declarations, program, wiring, block);

  const userCode = program.getUserCode();
  const parts = [userCode];
  const [identifiers, ownFunctions] = namesIn(userCode);
  const used = new Set(identifiers);
  // A Set's iteration also visits what is added on the way.
  for (const name of used) {
    const code = ownFunctions.has(name) ? undefined : declarations.get(name)?.();
    if (!code) continue;
    parts.push(code);
    for (const identifier of identifiersIn(code)) used.add(identifier);
  }
  const entry = entryPoint(userCode, used, program.workgroupSize, program.dispatch, grid, block);
  parts.push(writer.getCode(), buffers.getCode());
  parts.push(libraryFor(parts.join('\n')), block.getCode(), entry);
  return {
    code: parts.join('\n'),
    reads: buffers.readSlots,
    writes: buffers.writeSlots,
    singleReads: buffers.singleReads,
    singleWrites: buffers.singleWrites,
    assertionSlots: buffers.assertionSlots,
    uniformWords: block.words,
    scalarPatches: block.patches,
    sizedFields: block.sizedFields,
  };
}

/** The slot of an input that no fusion has reached. */
function slotOf({value}: Wiring['inputs'][number]): number {
  if (value.kind !== 'buffer' && value.kind !== 'scalar') throw new Error(`A fused ${value.kind} has no buffer to bind.`);
  if (value.kind === 'buffer' && value.format !== 'word') throw new Error(`Only accessors can read the format '${value.format}'.`);
  return value.slot;
}

function declarePatchedFields({patchedFields = [], variableNames}: WebGPUProgram, wiring: Wiring, block: UniformBlock): void {
  let next = variableNames.length;
  for (const field of patchedFields) block.declarePatched(field, wiring.inputs.slice(next, next += field.offsets.length).map(slotOf));
}

function bindArrays({arrays, atomic}: WebGPUProgram, wiring: Wiring, buffers: BufferBindings): void {
  if (atomic && arrays === undefined) buffers.writeAsArray(wiring.stores[0].slot, 'atomicOutput', 'atomic<i32>');
  for (const {name, element, input} of arrays ?? []) {
    if (input === null) buffers.writeAsArray(wiring.stores[0].slot, name, element);
    else buffers.readAsArray(slotOf(wiring.inputs[input]), name, element);
  }
}

function offerUniforms(declarations: Declarations, block: UniformBlock, program: WebGPUProgram, inputShapes: Shapes): void {
  for (const name of shapeUniformNames(program)) {
    declarations.set(name, () => {
      block.declare(name, shapeUniform(program, inputShapes, name), {slot: THE_PROGRAM, name});
      return '';
    });
  }
}

/**
 * `openX4(fetchX4(index))` is `loadX4(index)`. Unpacking a format may branch, and no load starts until that is done. So a program that
 * wants several loads in flight fetches them all before it opens one.
 */
function offerFetch(declarations: Declarations, name: string, type: ScalarType, format: StorageFormat, fetch: () => string): void {
  const stored = storedQuadType(format, type);
  declarations.set(`Fetched${name}4`, () => `alias Fetched${name}4 = ${stored};`);
  declarations.set(`fetch${name}4`, () => `fn fetch${name}4(index: i32) -> ${stored} { return ${fetch()}; }`);
  declarations.set(`open${name}4`, () => `fn open${name}4(quad: ${stored}) -> vec4<${type}> { return ${opened(format, 'quad')}; }`);
}

function offerInputs(
    declarations: Declarations, program: WebGPUProgram, wiring: Wiring, writer: ExpressionWriter, buffers: BufferBindings): void {
  program.variableNames.forEach((variable, i) => {
    const {shape, value} = wiring.inputs[i];
    const name = variable[0].toUpperCase() + variable.slice(1);
    const shapeName = shapeNameOf(variable);
    const type = scalarType(value.dtype);
    const coords = range(shape.length).map(axis => `d${axis}`);
    const parameters = coords.map(coord => `${coord}: i32`).join(', ');
    declarations.set(`${name}Type`, () => `alias ${name}Type = ${type};`);
    if (value.kind === 'buffer') offerFetch(declarations, name, type, value.format, () => buffers.fetch(value, 'index'));
    else offerFetch(declarations, name, type, 'word', () => `load${name}4(index)`);
    // The low bytes of a quad of integers, in one word.
    declarations.set(`lowBytes${name}4`, () => `fn lowBytes${name}4(index: i32) -> u32 { return ${
        value.kind === 'buffer' && isByteFormat(value.format) ? `fetch${name}4(index)` : `pack4xI8(load${name}4(index))`}; }`);
    for (const width of WIDTHS) {
      const load = `load${name}${widthSuffix(width)}`;
      const read = `read${name}${widthSuffix(width)}`;
      const result = vectorType(type, width);
      declarations.set(load, () => `fn ${load}(index: i32) -> ${result} { return ${writer.evaluate(value, width, 'index')}; }`);
      declarations.set(
          read, () => `fn ${read}(${parameters}) -> ${result} { return ${load}(${flatIndex(`uniforms.${shapeName}`, coords)}); }`);
    }
  });
}

function offerOutputs(declarations: Declarations, wiring: Wiring, writer: ExpressionWriter): void {
  const type = scalarType(wiring.outputDType);
  declarations.set('Out', () => `alias Out = ${type};`);
  for (const width of WIDTHS) {
    const store = `store${widthSuffix(width)}`;
    declarations.set(
        store,
        () => `fn ${store}(index: i32, value: ${vectorType(type, width)}) {\n  ${writer.writeStores(wiring.stores, width)}\n}`);
    wiring.sweeps.forEach((stores, i) => {
      const sweep = `sweep${i}x${width}`;
      declarations.set(sweep, () => `fn ${sweep}(index: i32) {\n  ${writer.writeStores(stores, width)}\n}`);
    });
  }
}

/** The buffers that the stores read at their own index, as they do a residual. */
function storeReadsOf({stores}: Wiring): Extract<Expression, Stored>[] {
  const seen = new Set(stores.map(({value}) => value));
  for (const expression of seen) if (expression.kind === 'apply') expression.args.forEach(arg => seen.add(arg));
  return [...seen].filter(expression => expression.kind === 'buffer');
}

/** `storeWith4(index, value, fetchStoreReads4(index))` is `store4(index, value)`. Apart, several stores can load at once. */
function offerStoreReads(declarations: Declarations, wiring: Wiring, writer: ExpressionWriter, buffers: BufferBindings): void {
  // A struct needs a member.
  declarations.set('StoreReads4', () => `struct StoreReads4 { none: bool, ${
      storeReadsOf(wiring).map(({format, dtype}, i) => `quad${i}: ${storedQuadType(format, scalarType(dtype))}`).join(', ')} }`);
  declarations.set('fetchStoreReads4', () => `fn fetchStoreReads4(index: i32) -> StoreReads4 { return StoreReads4(true, ${
      storeReadsOf(wiring).map(buffer => buffers.fetch(buffer, 'index')).join(', ')}); }`);
  declarations.set('storeWith4', () => {
    const reads = new Map(storeReadsOf(wiring).map((buffer, i) => [buffer, opened(buffer.format, `reads.quad${i}`)]));
    return `fn storeWith4(index: i32, value: vec4<Out>, reads: StoreReads4) {\n  ${writer.writeStores(wiring.stores, 4, reads)}\n}`;
  });
}

/** For the buffers that a program changes in place, by quads, and for a second result. */
function offerUpdates(declarations: Declarations, program: WebGPUProgram, wiring: Wiring, buffers: BufferBindings): void {
  const offer = (name: string, stored: Stored): void => {
    const [load, store, type] = [`load${name}4`, `store${name}4`, vectorType(scalarType(stored.dtype), 4)];
    offerFetch(declarations, name, scalarType(stored.dtype), stored.format, () => buffers.fetchBack(stored, 'index'));
    declarations.set(load, () => `fn ${load}(index: i32) -> ${type} { return open${name}4(fetch${name}4(index)); }`);
    declarations.set(store, () => `fn ${store}(index: i32, value: ${type}) { ${buffers.write(stored, 4, 'index', 'value')} }`);
  };
  if (program.updatesLastInput) offer('Out', wiring.stores[0]);
  const {updatedNames} = program;
  if (updatedNames !== undefined) return wiring.updates?.forEach((stored, i) => offer(updatedNames[i], stored));
  for (const second of wiring.updates ?? []) {
    declarations.set('storeSecond', () =>
        `fn storeSecond(index: i32, value: ${scalarType(second.dtype)}) { ${buffers.write(second, 1, 'index', 'value')} }`);
  }
}

function offerCoordinates(declarations: Declarations, program: WebGPUProgram, wiring: Wiring, block: UniformBlock): void {
  const {outputShape} = program;
  const rank = outputShape.length;
  const ranks = [rank, ...wiring.inputs.map(input => input.shape.length)];
  const split = (indices: [string, readonly number[]][]): string =>
      `-> ${block.coordsType(rank)} {\n  ${splitIndices('uniforms.outShape', rank, new Map(indices))}\n}`;
  for (const structRank of new Set([5, 6, ...ranks.filter(each => each > 4)])) {
    declarations.set(`vec${structRank}`, () => {
      block.coordsType(structRank);
      return '';
    });
  }
  declarations.set('getCoordsFromIndex', () => `fn getCoordsFromIndex(index: i32) ${split([['index', range(rank)]])}`);
  declarations.set('getOutputCoords', () => {
    const {x, y = [], z = []}: DispatchLayout = program.dispatchLayout ?? flatDispatchLayout(outputShape);
    const isFlat = y.length === 0 && z.length === 0;
    return `fn getOutputCoords() ${
        split(isFlat ? [['globalIndex', x]] : [['globalId.x', x], ['globalId.y', y], ['globalId.z', z]])}`;
  });
}
