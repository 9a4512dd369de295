/** Declares a shader's storage buffers, each with the widest element type that its accesses allow. */
import type {Stored} from './expression';
import {FAULT_BUFFER} from './faults';
import {opened, picked, QUAD_CODECS, type StorageFormat, storedQuadType} from './storage';
import {type ScalarType, scalarType, unroll, type Width} from './syntax';

interface Binding {
  readonly name: string;
  readonly type: ScalarType;
  readonly format: StorageFormat;
  readonly widths: Set<Width>;
}

/** A buffer that a program indexes itself. */
interface ArrayBinding {
  readonly slot: number;
  readonly name: string;
  readonly element: string;
}

export class BufferBindings {
  /** In the order of their records in the fault buffer. */
  readonly assertionSlots: number[] = [];
  private readonly inputs = new Map<number, Binding>();
  private readonly outputs = new Map<number, Binding>();
  private readonly inputArrays: ArrayBinding[] = [];
  private outputArray: ArrayBinding|null = null;

  get readSlots(): number[] {
    return [...this.inputs.keys(), ...this.inputArrays.map(array => array.slot)];
  }

  get writeSlots(): number[] {
    return this.outputArray === null ? [...this.outputs.keys()] : [this.outputArray.slot];
  }

  /** The slots that it reads other than by quads. */
  get singleReads(): number[] {
    return [...singlesAmong(this.inputs), ...this.inputArrays.map(array => array.slot)];
  }

  /** Likewise. The code is right only if those are in words. */
  get singleWrites(): number[] {
    return this.outputArray === null ? singlesAmong(this.outputs) : [this.outputArray.slot];
  }

  read(stored: Stored, width: Width, index: string): string {
    return `${access(this.inputs, 'input', stored, width).name}x${width}(${index})`;
  }

  write(stored: Stored, width: Width, index: string, value: string): string {
    return `${access(this.outputs, 'output', stored, width).name}x${width}(${index}, ${value});`;
  }

  /** A quad as it is stored. */
  fetch(stored: Stored, index: string): string {
    return storedQuad(access(this.inputs, 'input', stored, 4), index);
  }

  /** The same, from a buffer that is only written by quads. */
  fetchBack(stored: Stored, index: string): string {
    return storedQuad(access(this.outputs, 'output', stored, 4), index);
  }

  readAsArray(slot: number, name: string, element: string): void {
    this.inputArrays.push({slot, name, element});
  }

  /** Binds the only output. */
  writeAsArray(slot: number, name: string, element: string): void {
    this.outputArray = {slot, name, element};
  }

  faultRecord(assertionSlot: number): number {
    if (!this.assertionSlots.includes(assertionSlot)) this.assertionSlots.push(assertionSlot);
    return this.assertionSlots.indexOf(assertionSlot);
  }

  getCode(): string {
    const {outputArray} = this;
    const writable = ({name, element}: ArrayBinding): string => `var<storage, read_write> ${name}: array<${element}>;`;
    const declarations = [
      ...[...this.inputs.values()].map(inputCode),
      ...this.inputArrays.map(({name, element}) => `var<storage, read> ${name}: array<${element}>;`),
      ...outputArray === null ? [...this.outputs.values()].map(outputCode) : [writable(outputArray)],
      ...this.assertionSlots.length > 0 ? [FAULT_BUFFER] : [],
    ];
    return declarations.map((code, i) => `@group(0) @binding(${i + 1}) ${code}`).join('\n');
  }
}

function singlesAmong(bindings: ReadonlyMap<number, Binding>): number[] {
  return [...bindings].flatMap(([slot, {widths}]) => widths.has(1) ? slot : []);
}

function access(bindings: Map<number, Binding>, prefix: string, {slot, dtype, format}: Stored, width: Width): Binding {
  let binding = bindings.get(slot);
  if (binding === undefined) {
    binding = {name: `${prefix}Buffer${bindings.size}`, type: scalarType(dtype), format, widths: new Set()};
    bindings.set(slot, binding);
  }
  binding.widths.add(width);
  return binding;
}

function quadType({type, format}: Binding): string {
  return storedQuadType(format, type);
}

function storedQuad({name}: Binding, index: string): string {
  return `${name}[u32(${index}) >> 2u]`;
}

function inputCode(binding: Binding): string {
  const {name, type, format, widths} = binding;
  const [wide, quad] = [widths.has(4) || format !== 'word', storedQuad(binding, 'i')];
  const lines = [`var<storage, read> ${name}: array<${wide ? quadType(binding) : type}>;`];
  if (widths.has(4)) lines.push(`fn ${name}x4(i: i32) -> vec4<${type}> { return ${opened(format, quad)}; }`);
  if (widths.has(1)) lines.push(`fn ${name}x1(i: i32) -> ${type} { return ${wide ? picked(format, quad, 'i') : `${name}[i]`}; }`);
  return lines.join('\n');
}

// Writing one component of a vector may write all four, so any narrow write makes the whole buffer narrow.
function outputCode(binding: Binding): string {
  const {name, type, format, widths} = binding;
  const [narrow, codec] = [widths.has(1), QUAD_CODECS[format]];
  const lines = [`var<storage, read_write> ${name}: array<${narrow ? type : quadType(binding)}>;`];
  if (narrow) lines.push(`fn ${name}x1(i: i32, value: ${type}) { ${name}[i] = value; }`);
  if (widths.has(4)) {
    const body = narrow ? unroll(4, j => `${name}[i + ${j}] = value[${j}];`, ' ') :
                          `${name}[u32(i) >> 2u] = ${codec === null ? 'value' : `${codec.pack}(value)`};`;
    lines.push(`fn ${name}x4(i: i32, value: vec4<${type}>) { ${body} }`);
  }
  return lines.join('\n');
}
