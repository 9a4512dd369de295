/** Lays out all the metadata of one dispatch as a single uniform struct. */
import {roundUp} from '../arithmetic';
import {now} from '../symbolic/derived';
import type {Dims} from '../symbolic/dim';
import {coordsStruct, coordsType} from './coordinates';
import {type ScalarType, vectorType} from './syntax';

/** A uniform's type and value together. Several values make a vector. */
export interface Uniform {
  readonly type: ScalarType|'u32';
  readonly values: Dims;
}

export type Uniforms = Readonly<Record<string, Uniform>>;

export function int(...values: Dims): Uniform {
  return {type: 'i32', values};
}

export function uint(...values: Dims): Uniform {
  return {type: 'u32', values};
}

export function float(...values: readonly number[]): Uniform {
  return {type: 'f32', values};
}

const floatScratch = new Float32Array(1);
const bitsScratch = new Int32Array(floatScratch.buffer);

export function floatBits(value: number): number {
  floatScratch[0] = value;
  return bitsScratch[0];
}

/** A word of the block that takes the value of a host scalar each time the dispatch runs. */
export interface ScalarPatch {
  readonly word: number;
  readonly slot: number;
}

/** A field that takes all its numbers from host scalars. Sizes and offsets count words. */
export interface PatchedField {
  readonly name: string;
  readonly type: string;
  readonly alignment: number;
  readonly words: number;
  readonly offsets: readonly number[];
}

/** A program, view or formula, split in two: what decides its WGSL, and the numbers that only fill its uniforms. */
export interface Description {
  readonly form: unknown;
  /** Asked only for those that the shader reads. */
  uniform(name: string): Uniform;
}

/** Their names and types, as a part of a form. */
export function fieldsText(uniforms: Uniforms): string {
  let text = '';
  for (const name in uniforms) {
    const {type, values} = uniforms[name];
    text += `${name} ${type} ${values.length},`;
  }
  return text;
}

/** In place of a slot, for the fields of the program itself. */
export const THE_PROGRAM = -1;

/** A field that holds the uniform `name` from the description of the operation in `slot`, and so is written for each size. */
export interface SizedField {
  readonly word: number;
  readonly slot: number;
  readonly name: string;
}

export function writeUniform(words: number[]|Int32Array, start: number, {type, values}: Uniform): void {
  for (let i = 0; i < values.length; i++) words[start + i] = type === 'f32' ? floatBits(now(values[i])) : now(values[i]) | 0;
}

export class UniformBlock {
  readonly words: number[] = [];
  readonly patches: ScalarPatch[] = [];
  readonly sizedFields: SizedField[] = [];
  private readonly fields = new Map<string, string>();
  private readonly structRanks = new Set<number>();
  private readonly scalarFields = new Map<number, string>();

  /** Adds a field unless it is there, and returns the expression that reads it. */
  declare(name: string, uniform: Uniform, source?: Omit<SizedField, 'word'>): string {
    if (!this.fields.has(name)) {
      const {type, values} = uniform;
      const count = values.length;
      const isStruct = count > 4;
      this.padTo(count > 2 ? 4 : count);
      if (source !== undefined) this.sizedFields.push({...source, word: this.words.length});
      writeUniform(this.words, this.words.length, uniform);
      if (isStruct) this.padTo(4);
      this.fields.set(
          name,
          isStruct ? `@align(16) @size(${roundUp(count, 4) * 4}) ${name}: ${this.coordsType(count)}` :
                     `${name}: ${vectorType(type, count)}`);
    }
    return `uniforms.${name}`;
  }

  /** `slots` has a host scalar for each of the field's offsets. */
  declarePatched({name, type, alignment, words, offsets}: PatchedField, slots: readonly number[]): void {
    this.padTo(alignment);
    const start = this.words.length;
    offsets.forEach((offset, i) => this.patches.push({word: start + offset, slot: slots[i]}));
    for (let i = 0; i < words; i++) this.words.push(0);
    if (/^vec[56]$/.test(type)) this.coordsType(offsets.length);
    this.fields.set(name, `@align(${alignment * 4}) @size(${words * 4}) ${name}: ${type}`);
  }

  /** Adds a field for generated code, which needs no name of its own. */
  add(uniform: Uniform, source?: Omit<SizedField, 'word'>): string {
    let number = this.fields.size;
    while (this.fields.has(`field${number}`)) number++;
    return this.declare(`field${number}`, uniform, source);
  }

  scalar(slot: number, type: ScalarType): string {
    let field = this.scalarFields.get(slot);
    if (field === undefined) {
      this.patches.push({word: this.words.length, slot});
      field = this.add({type, values: [0]});
      this.scalarFields.set(slot, field);
    }
    return field;
  }

  /** The type of coordinates of a rank, declared with the block if it is a struct. */
  coordsType(rank: number): string {
    if (rank > 4) this.structRanks.add(rank);
    return coordsType(rank);
  }

  getCode(): string {
    // WGSL has no empty struct.
    if (this.fields.size === 0) this.add(int(0));
    return `${[...this.structRanks].map(coordsStruct).join('\n')}
struct Uniforms { ${[...this.fields.values()].join(', ')} }
@group(0) @binding(0) var<uniform> uniforms: Uniforms;`;
  }

  private padTo(words: number): void {
    while (this.words.length % words !== 0) this.words.push(0);
  }
}
