/**
 * Guesses a model's inputs before its first call, from the names and types that exporters give them. A guess only decides which
 * shaders compile early, so a wrong one costs time and changes no result.
 */
import {product, range} from '../../arithmetic';
import type {DeclaredTensor} from '../lowering/signature';
import {MOST_HOST_ELEMENTS} from '../values/host';
import type {Sample} from './symbols';

export interface Situation {
  readonly batch: number;
  /** Of the new tokens, and of those that a decoder's caches hold. */
  readonly length: number;
  readonly past: number;
  readonly image: readonly [height: number, width: number];
}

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
  if (/channel/i.test(name)) return 3;
  if (input.type.dtype === 'float32' && dims.length <= 2) return length * SAMPLES_PER_TOKEN;
  return dims.length >= 4 ? image[dims.slice(axis + 1).some(size => typeof size === 'string') ? 0 : 1] : length;
}

/** Of an input from which sizes or conditions are computed. Null if nothing is known of it. */
function elementOf({name, type}: DeclaredTensor, {length, past}: Situation): number|null {
  if (/cache/i.test(name) && type.dtype === 'bool') return Number(past > 0);
  if (/mask|logits/i.test(name) || type.dtype === 'float32') return 1;
  return /length/i.test(name) ? length : null;
}

/** Null where the model does not say enough. `steering` has the places of the inputs whose elements matter. */
export function samplesFor(inputs: readonly DeclaredTensor[], steering: readonly number[], situation: Situation): Sample[]|null {
  const named = new Map<string, number>();
  const samples: Sample[] = [];
  for (const [place, input] of inputs.entries()) {
    if (input.dims === null) return null;
    const dims = input.dims.map((size, axis) => {
      if (typeof size === 'number') return size;
      if (size === '' || !named.has(size)) named.set(size, openSize(input, axis, situation));
      return named.get(size) as number;
    });
    let entries = null;
    if (steering.includes(place) && product(dims) <= MOST_HOST_ELEMENTS) {
      const element = elementOf(input, situation);
      if (element === null) return null;
      entries = range(product(dims)).map(() => element);
    }
    samples.push({dims, dtype: input.type.dtype, order: range(dims.length), entries, fitsTensor: true});
  }
  return samples;
}
