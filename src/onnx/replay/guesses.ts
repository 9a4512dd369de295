/**
 * Guesses a model's inputs before its first call, from the names and types that exporters give them. A guess only decides which
 * shaders compile early, so a wrong one costs time and changes no result.
 */
import type {DataType} from '@tensorflow/tfjs-core';
import {product} from '../../arithmetic';
import type {DeclaredTensor} from '../lowering/signature';

export interface Situation {
  readonly batch: number;
  /** Of the new tokens, and of those that a decoder's caches hold. */
  readonly length: number;
  readonly past: number;
  readonly image: readonly [height: number, width: number];
}

/** An input whose elements are all alike, or else are given. */
export interface Guess {
  readonly shape: readonly number[];
  readonly dtype: DataType;
  readonly elements: number|readonly number[];
}

/** Every device binds a tensor of this size. */
const MOST_ELEMENTS = 2 ** 25;
const ENCODER_LENGTH = 48;
/** A length stands for this many samples of sound. */
const SAMPLES_PER_TOKEN = 400;

export function isCache({name, dims}: DeclaredTensor): boolean {
  return /^past/i.test(name) && (dims?.length ?? 0) >= 3;
}

function openSize(input: DeclaredTensor, axis: number, {batch, length, past, image}: Situation): number {
  const dims = input.dims as readonly (number|string)[];
  const name = dims[axis] as string;
  if (/batch/i.test(name) || (axis === 0 && dims.length > 1 && !/len|seq|time/i.test(name))) return batch;
  if (/encoder/i.test(input.name)) return isCache(input) && past === 0 ? 0 : ENCODER_LENGTH;
  if (isCache(input)) return past;
  if (/total|\+/i.test(name) || /attention_mask/i.test(input.name)) return past + length;
  const laterOpenAxes = dims.slice(axis + 1).filter(size => typeof size === 'string').length;
  if (/channel/i.test(name) || (dims.length === 4 && laterOpenAxes === 2)) return 3;
  if (input.type.dtype === 'float32' && dims.length <= 2) return length * SAMPLES_PER_TOKEN;
  return dims.length === 4 ? image[1 - laterOpenAxes] : length;
}

/** Null if nothing is known of it. */
function elementOf({name, type}: DeclaredTensor, {length, past}: Situation): number|null {
  if (/cache/i.test(name) && type.dtype === 'bool') return Number(past > 0);
  if (/mask|logits|scale|speed/i.test(name)) return 1;
  return /length/i.test(name) ? length : null;
}

/** Null where the model does not say enough. `steering` has the places of the inputs from which sizes or conditions are computed. */
export function guessInputs(inputs: readonly DeclaredTensor[], steering: readonly number[], situation: Situation): Guess[]|null {
  const named = new Map<string, number>();
  const isSetting = ({dims}: DeclaredTensor, place: number): boolean => steering.includes(place) && (dims?.length ?? 0) <= 1;
  if (inputs.some((input, i) => input.dims === null || (isSetting(input, i) && elementOf(input, situation) === null))) return null;
  const shapes = inputs.map(input => (input.dims as readonly (number|string)[]).map((size, axis) => {
    if (typeof size === 'number') return size;
    // A first call's caches are empty, even one that is declared as long as the encoder's output.
    if (isCache(input) && openSize(input, axis, situation) === 0) return 0;
    if (size === '' || !named.has(size)) named.set(size, openSize(input, axis, situation));
    return named.get(size) as number;
  }));
  if (shapes.some(shape => product(shape) > MOST_ELEMENTS)) return null;
  return inputs.map((input, i) => ({shape: shapes[i], dtype: input.type.dtype, elements: elementOf(input, situation) ?? 0}));
}

/** A real call's inputs with 2 for each free size of 1, or only for the batch. Null if they have no such size. */
export function withoutOnes(inputs: readonly DeclaredTensor[], real: readonly Guess[], onlyBatch: boolean): Guess[]|null {
  const grown = real.map((given, i) => {
    const {dims} = inputs[i];
    const grows = (axis: number): boolean => {
      if (dims === null) return axis === 0 && given.shape.length > 1;
      return typeof dims[axis] === 'string' && (!onlyBatch || axis === 0 || /batch/i.test(dims[axis]));
    };
    const shape = given.shape.map((size, axis) => size === 1 && grows(axis) ? 2 : size);
    return product(shape) === product(given.shape) ? given : {...given, shape, elements: [given.elements].flat()[0]};
  });
  return grown.some((each, i) => each !== real[i]) && grown.every(({shape}) => product(shape) <= MOST_ELEMENTS) ? grown : null;
}
