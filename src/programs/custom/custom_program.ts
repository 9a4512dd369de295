/** An application's program, checked and completed into one that the planner can use. */
import {sameNumbers} from '../../arithmetic';
import type {DispatchLayout} from '../../wgsl/coordinates';
import {mainArity} from '../../wgsl/entry_point';
import {type DeviceDType, identifiersIn, scalarType, vectorType} from '../../wgsl/syntax';
import {int, type PatchedField, type Uniforms} from '../../wgsl/uniform_block';
import {moduleScopeNames, userName, withoutComments, withoutSuffixes, withSuffixes} from '../../wgsl/user_names';
import type {LoadFusion, NamedArray, Triple, WebGPUProgram} from '../program';
import {parseUniforms} from './uniform_fields';
import {lengthName, operandName, type Tensor, titleOf, Vocabulary} from './vocabulary';

/** Everything about one call but the values of its tensors and uniforms. */
export interface Description {
  readonly name: string;
  readonly code: string;
  readonly uniforms: string;
  readonly variableNames: readonly string[];
  readonly variableComponents: readonly number[]|undefined;
  readonly inputs: readonly {readonly shape: readonly number[], readonly dtype: DeviceDType}[];
  readonly outputShape: readonly number[];
  readonly outputComponent: number;
  readonly dtype: DeviceDType;
  /** The elements of the shape that the program declares, which need not be those of an output that is passed in. */
  readonly declaredSize: number;
  readonly workgroupSize: Triple;
  readonly dispatch: Triple;
  readonly dispatchLayout: DispatchLayout|undefined;
  readonly isAtomic: boolean;
  readonly loadFusion: LoadFusion;
  readonly writesEverything: boolean;
}

export function refuseProgram(name: string, cause: string): never {
  throw new Error(`runWebGPUProgram cannot run ${name}: ${cause}.`);
}

export class CustomProgram implements WebGPUProgram {
  /** Two programs with one shader keep their own names in errors. */
  readonly name: string;
  readonly holdsUserCode = true;
  readonly variableNames: readonly string[];
  readonly outputShape: readonly number[];
  readonly workgroupSize: Triple;
  readonly dispatch: Triple;
  readonly dispatchLayout: DispatchLayout|undefined;
  readonly loadFusion: LoadFusion;
  readonly storeFusion: boolean;
  readonly atomic: boolean;
  readonly arrays: readonly NamedArray[];
  readonly patchedFields: readonly PatchedField[];
  private readonly uniforms: Uniforms;
  private readonly code: string;

  constructor(description: Description) {
    const fail = (cause: string): never => refuseProgram(description.name, cause);
    const {variableNames, outputShape, outputComponent, dtype, dispatchLayout, isAtomic, writesEverything} = description;
    const source = withoutComments(description.code);
    checkFields(description, fail);
    checkCode(source, description, fail);

    const ownNames = moduleScopeNames(source);
    const tensorNames = [...variableNames, 'result'].filter(name => !ownNames.has(name));
    // Buffers are longer than their tensors.
    const code = source.replace(/\barrayLength\s*\(\s*&\s*(\w+)\s*\)/g, (call, name: string) =>
      tensorNames.includes(name) ? `u32(uniforms.${lengthName(name)})${call.replace(/./g, '')}` : call);
    const isArray = (name: string): boolean =>
        tensorNames.includes(name) && new RegExp(`(?<![.\\w])${name}\\s*\\[|[(,=]\\s*&\\s*${name}\\b`).test(code);
    const inputs = description.inputs.map((input, i): Tensor => ({
      ...input,
      name: variableNames[i],
      components: description.variableComponents?.[i] ?? outputComponent,
      isArray: isArray(variableNames[i]),
    }));
    const output: Tensor = {name: 'result', shape: outputShape, dtype, components: outputComponent, isArray: isAtomic || isArray('result')};
    const isFlat = dispatchLayout?.y === undefined && dispatchLayout?.z === undefined;
    const vocabulary = new Vocabulary(inputs, output, isAtomic, isFlat);
    vocabulary.uniforms.set('size', int(Math.ceil(description.declaredSize / outputComponent)));

    const tensors = [...inputs, output];
    ownNames.delete('main');
    for (const tensor of tensors) {
      if (tensor.isArray) ownNames.add(tensor.name);
    }
    const broadcast = inputs.filter(input => !sameNumbers(input.shape, outputShape));
    checkBroadcasts(code, ownNames, broadcast, description, fail);
    const vectorGetters = broadcast.filter(input => isFlat && outputComponent > 1 && input.components === outputComponent)
        .map(input => `get${titleOf(input.name)}ByOutputIndex`).filter(getter => !ownNames.has(getter));
    this.code = link(withThreadIndexScaled(code, vectorGetters, outputComponent), ownNames, vocabulary);
    const used = identifiersIn(this.code);
    if (writesEverything && !output.isArray && !used.has('store') && !used.has('store4')) fail('it sets storeFusion, and stores nothing');

    this.name = description.name;
    this.variableNames = inputs.map((_, i) => operandName(i));
    this.outputShape = outputShape;
    this.workgroupSize = description.workgroupSize;
    this.dispatch = description.dispatch;
    this.dispatchLayout = dispatchLayout;
    this.arrays = tensors.flatMap((tensor, i) => !tensor.isArray ? [] : {
      name: userName(tensor.name),
      input: tensor === output ? null : i,
      element: tensor === output && isAtomic ? 'atomic<i32>' : vectorType(scalarType(tensor.dtype), tensor.components),
    });
    // Fusion replaces accessors, and counts bindings by them.
    this.loadFusion = this.arrays.length === 0 ? description.loadFusion : 'none';
    this.storeFusion = this.arrays.length === 0 && writesEverything;
    this.atomic = !writesEverything;
    this.patchedFields = parseUniforms(description.uniforms, fail);
    this.uniforms = Object.fromEntries([...vocabulary.uniforms].filter(([name]) => used.has(name)));
    const taken = this.patchedFields.find(({name}) => name !== 'size' && vocabulary.uniforms.has(name));
    if (taken !== undefined) fail(`it declares the uniform '${taken.name}', which the backend provides`);
  }

  getUniforms(): Uniforms {
    return this.uniforms;
  }

  getUserCode(): string {
    return this.code;
  }
}

/** The code, followed by what it needs of the vocabulary. */
function link(code: string, ownNames: ReadonlySet<string>, {declarations}: Vocabulary): string {
  const provided = (name: string): string => ownNames.has(name) ? `${name}_provided` : name;
  // A helper that the code redefines stays as it was for the other helpers.
  const protect = (declaration: string): string =>
      declaration.replace(/\w+/g, word => word !== withoutSuffixes(word) && declarations.has(withoutSuffixes(word)) ?
          userName(provided(withoutSuffixes(word))) : word);
  const parts = [withSuffixes(code, new Set([...ownNames, ...declarations.keys()]))];
  const needed = new Set([...identifiersIn(parts[0])].filter(word => !ownNames.has(withoutSuffixes(word))));
  // A Set's iteration also visits what is added on the way.
  for (const word of needed) {
    const name = withoutSuffixes(word);
    const declaration = name === word ? undefined : declarations.get(name);
    if (declaration === undefined) continue;
    parts.push(protect(declaration));
    for (const identifier of identifiersIn(declaration)) needed.add(identifier);
  }
  return parts.join('\n');
}

/**
 * For an input that is broadcast, the stock backend's `getXByOutputIndex` counts elements, and programs pass `index * 4`.
 * The thread's own index counts vectors, so where `main` passes that as it is, it is scaled to elements here.
 */
function withThreadIndexScaled(code: string, getters: readonly string[], components: number): string {
  return code.replace(/\bfn\s+main\s*\(\s*(?:(\w+)\s*:\s*i32)?[^]*?(?=\bfn\s|$)/, (main, index?: string) => {
    const isThreadIndex = (argument: string): boolean =>
        argument === 'getGlobalIndex()' || (argument === index && !new RegExp(`\\b(let|var)\\s+${index}\\b`).test(main));
    return main.replace(/(\w+)\s*\(\s*(getGlobalIndex\(\)|\w+)(?=\s*\))/g, (call, getter: string, argument: string) =>
      getters.includes(getter) && isThreadIndex(argument) ? `${call} * ${components}` : call);
  });
}

function checkBroadcasts(
    code: string, ownNames: ReadonlySet<string>, inputs: readonly Tensor[], {outputShape, declaredSize}: Description,
    fail: (cause: string) => never): void {
  const words = identifiersIn(code);
  for (const {name, shape} of inputs) {
    const getter = ['Index', 'Coords'].map(by => `get${titleOf(name)}ByOutput${by}`).find(each => words.has(each) && !ownNames.has(each));
    const extra = outputShape.length - shape.length;
    // A histogram has a thread for each element of its input, and is passed an output of another length.
    const hasOneForEachThread = outputShape.length === 1 && sameNumbers(shape, [declaredSize]);
    const fits = hasOneForEachThread || (extra >= 0 && shape.every((size, axis) => size === 1 || size === outputShape[axis + extra]));
    if (getter !== undefined && !fits) fail(`it calls ${getter}, but [${shape.join()}] does not broadcast to [${outputShape.join()}]`);
  }
}

function checkFields(description: Description, fail: (cause: string) => never): void {
  const {variableNames, variableComponents = [], outputComponent, outputShape, workgroupSize, dispatch, loadFusion} = description;
  const badName = variableNames.find(name => typeof name !== 'string' || !/^[A-Za-z_]\w*$/.test(name));
  if (badName !== undefined) fail(`the variable name ${JSON.stringify(badName)} is not an identifier`);
  const getters = variableNames.map(titleOf);
  if (new Set(getters).size < getters.length) fail(`two of its variableNames, ${variableNames.join(', ')}, would share their accessors`);
  const reserved = variableNames.find(name => /^(result|[oO]ut)$/.test(name));
  if (reserved !== undefined) fail(`the variable name '${reserved}' belongs to the output`);
  for (const [field, counts] of Object.entries({outputShape, workgroupSize, dispatch})) {
    const isValid = Array.isArray(counts) && (field === 'outputShape' || counts.length === 3) &&
        counts.every(count => Number.isInteger(count) && count >= (field === 'workgroupSize' ? 1 : 0));
    if (!isValid) fail(`its ${field} is ${JSON.stringify(counts)}`);
  }
  const badComponents = [outputComponent, ...variableComponents].find(count => ![1, 2, 4].includes(count));
  if (badComponents !== undefined) fail(`a component count is ${badComponents}, not 1, 2 or 4`);
  if (!['any', 'views', 'none'].includes(loadFusion)) fail(`its loadFusion is ${JSON.stringify(loadFusion)}`);
}

function checkCode(code: string, {dispatchLayout, outputShape}: Description, fail: (cause: string) => never): void {
  if (mainArity(code) === null) fail('its WGSL must define fn main(), fn main(index: i32) or fn main(group: vec3<i32>, local: i32)');
  if (dispatchLayout === undefined || !identifiersIn(code).has('getOutputCoords')) return;
  const axes = [dispatchLayout.x, dispatchLayout.y ?? [], dispatchLayout.z ?? []].flat();
  if (new Set(axes).size < axes.length || axes.some(axis => outputShape[axis] === undefined)) {
    fail(`its dispatchLayout, ${JSON.stringify(dispatchLayout)}, does not fit the shape [${outputShape.join()}]`);
  }
}
