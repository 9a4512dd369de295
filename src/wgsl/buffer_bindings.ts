/** Declares a shader's storage buffers, each with the widest element type that its accesses allow. */
import {FAULT_BUFFER} from './faults';
import {type DeviceDType, type ScalarType, scalarType, unroll, vectorType, type Width} from './syntax';

interface Binding {
  readonly name: string;
  readonly type: ScalarType;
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
  private readonly updatedArrays: ArrayBinding[] = [];
  private outputArray: ArrayBinding|null = null;

  get readSlots(): number[] {
    return [...this.inputs.keys(), ...this.inputArrays.map(array => array.slot)];
  }

  get writeSlots(): number[] {
    return [...this.outputArray === null ? this.outputs.keys() : [this.outputArray.slot], ...this.updatedArrays.map(array => array.slot)];
  }

  read(slot: number, dtype: DeviceDType, width: Width, index: string): string {
    return `${access(this.inputs, 'input', slot, dtype, width)}(${index})`;
  }

  write(slot: number, dtype: DeviceDType, width: Width, index: string, value: string): string {
    return `${access(this.outputs, 'output', slot, dtype, width)}(${index}, ${value});`;
  }

  readAsArray(slot: number, name: string, element: string): void {
    this.inputArrays.push({slot, name, element});
  }

  /** Binds the only output. */
  writeAsArray(slot: number, name: string, element: string): void {
    this.outputArray = {slot, name, element};
  }

  updateAsArray(slot: number, name: string): void {
    this.updatedArrays.push({slot, name, element: 'vec4<f32>'});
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
      ...this.updatedArrays.map(writable),
      ...this.assertionSlots.length > 0 ? [FAULT_BUFFER] : [],
    ];
    return declarations.map((code, i) => `@group(0) @binding(${i + 1}) ${code}`).join('\n');
  }
}

function access(bindings: Map<number, Binding>, prefix: string, slot: number, dtype: DeviceDType, width: Width): string {
  let binding = bindings.get(slot);
  if (binding === undefined) {
    binding = {name: `${prefix}Buffer${bindings.size}`, type: scalarType(dtype), widths: new Set()};
    bindings.set(slot, binding);
  }
  binding.widths.add(width);
  return `${binding.name}x${width}`;
}

function inputCode({name, type, widths}: Binding): string {
  const wide = widths.has(4);
  const lines = [`var<storage, read> ${name}: array<${vectorType(type, wide ? 4 : 1)}>;`];
  if (wide) lines.push(`fn ${name}x4(i: i32) -> vec4<${type}> { return ${name}[u32(i) >> 2u]; }`);
  if (widths.has(1)) {
    lines.push(`fn ${name}x1(i: i32) -> ${type} { return ${name}${wide ? '[u32(i) >> 2u][i & 3]' : '[i]'}; }`);
  }
  return lines.join('\n');
}

// Writing one component of a vector may write all four, so any narrow write makes the whole buffer narrow.
function outputCode({name, type, widths}: Binding): string {
  const narrow = widths.has(1);
  const lines = [`var<storage, read_write> ${name}: array<${vectorType(type, narrow ? 1 : 4)}>;`];
  if (narrow) lines.push(`fn ${name}x1(i: i32, value: ${type}) { ${name}[i] = value; }`);
  if (widths.has(4)) {
    const body = narrow ? unroll(4, j => `${name}[i + ${j}] = value[${j}];`, ' ') : `${name}[u32(i) >> 2u] = value;`;
    lines.push(`fn ${name}x4(i: i32, value: vec4<${type}>) { ${body} }`);
  }
  return lines.join('\n');
}
